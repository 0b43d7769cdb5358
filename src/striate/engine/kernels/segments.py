"""Sequences that lie end to end, and so need no padding to a common length."""

from collections.abc import Iterator

from ..codegen.kernel import Kernel
from ..codegen.scalars import Condition, Index, greatest
from ..codegen.stage import Runtime, Stage
from ..codegen.vectors import Vector
from .node import Computed, Load, Node, Planner, Point
from .pooling import Window
from .view import Shape, View


class Segments(Window):
    """A window for each sequence, from its start and a `gap` longer. A cell's offset is its position."""

    inside = tiles = covers = False
    overlap = 1

    def __init__(self, bounds: View, rows: int, gap: int) -> None:
        """`bounds` are each sequence's first row, and then the end of the last."""
        self.bounds, self.gap, self.count = bounds, Runtime(gap), Runtime(bounds.shape.height - 1)
        self.length = Runtime(rows + self.count * gap)
        self.size = Runtime(self.length // self.count)  # on average

    def start(self, sequence: Index) -> Index:
        return self.bounds.at(0, sequence).index()

    def first_offset(self, window: Index) -> Index:
        return self.start(window) + window * self.gap

    def cells(self, k: Kernel, window: Index) -> Iterator[tuple[Index, Index, Condition]]:
        for position in k.loop(self.first_offset(window + 1), 1, self.first_offset(window)):
            yield position, position, True


class Spacing(Computed):
    """With a gap on either side of each sequence: the row at each position, or -1."""

    element = "long"

    def __init__(self, segments: Segments) -> None:
        super().__init__(Shape(1, segments.length + segments.gap, 1, 1))
        self.segments = segments

    def stages(self, planner: Planner) -> list[Stage]:
        return [Space(self.segments, planner.home(self))]


class Space(Stage):
    def __init__(self, segments: Segments, out: View) -> None:
        self.segments, self.out, self.tasks = segments, out, 1

    def emit(self, k: Kernel, task: Index) -> None:
        it = self.segments
        for position in k.loop(it.length + it.gap):
            self.out.at(0, position).put(-1)
        for sequence in k.loop(it.count):
            for row in k.loop(it.start(sequence + 1), 1, it.start(sequence)):
                self.out.at(0, row + (sequence + 1) * it.gap).put(row)


class Spaced(Node):
    """The source's rows at the positions of a `Spacing`, with zeros between."""

    def __init__(self, source: Node, spacing: Spacing) -> None:
        super().__init__(source.shape._replace(height=spacing.shape.height), source, spacing)

    def emit(self, at: Point) -> Vector:
        source, spacing = self.inputs
        assert isinstance(spacing, Load)
        row = spacing.view.at(0, at.y).index()
        return at.moved(0, greatest(row, 0), 0)[source].where(row >= 0, 0.0)

    def rereads(self, source: Node) -> float:
        return float("inf")
