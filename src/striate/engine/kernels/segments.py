"""Pooling over sequences that lie end to end, and so need no padding to a common length."""

from collections.abc import Iterator

from ..codegen.kernel import Kernel
from ..codegen.scalars import Condition, Index, choose, least
from ..codegen.stage import Runtime
from ..codegen.vectors import Vector
from .activations import WHERE
from .node import Node, Point
from .pooling import Pool, Window
from .view import Shape, View


class Segments(Window):
    """Windows from each of the `starts` to the next. A cell's offset is its position."""

    inside = tiles = covers = False
    overlap = 1

    def __init__(self, starts: View, length: int) -> None:
        self.starts, self.length, self.count = starts, Runtime(length), Runtime(starts.shape.height)
        self.size = Runtime(length // self.count)  # on average
        self.halvings = Runtime((self.count - 1).bit_length())

    def first_offset(self, window: Index) -> Index:
        """After the last window, that is the end."""
        return choose(
            window < self.count, self.starts.at(0, least(window, self.count - 1)).index(), self.length
        )

    def cells(self, k: Kernel, window: Index) -> Iterator[tuple[Index, Index, Condition]]:
        for position in k.loop(self.first_offset(window + 1), 1, self.first_offset(window)):
            yield position, position, True

    def around(self, k: Kernel, position: Index) -> Iterator[tuple[Index, Index, Condition]]:
        """By bisection."""
        low, high = k.stack(1, "long"), k.stack(1, "long")
        low.put(0)
        high.put(self.count)
        for _ in k.loop(self.halvings):
            middle = (low.index() + high.index()) // 2
            begun = self.first_offset(middle) <= position
            low.put(choose(begun, middle, low.index()))
            high.put(choose(begun, high.index(), middle))
        yield low.index(), position, True


class Occupied(Node):
    """1 for each segment that has a cell, or else 0."""

    def __init__(self, segments: Segments) -> None:
        super().__init__(Shape(1, int(segments.count), 1, 1))
        self.segments = segments

    def emit(self, at: Point) -> Vector:
        start, stop = (self.segments.first_offset(at.y + step) for step in (0, 1))
        return at.k.constant(1).where(start < stop, 0.0)


def segment_maxima(x: Node, segments: Segments) -> Node:
    return WHERE(Occupied(segments), Pool(x, segments, Window.whole(1), maximum=True), 0)
