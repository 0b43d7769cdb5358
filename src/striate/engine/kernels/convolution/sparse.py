"""The backward pass of a 1-D convolution under a maximum over time.

The maximum leaves one position a filter with a delta, so each gradient is a sum of scaled rows.
"""

from collections.abc import Callable, Iterator

from ...codegen.kernel import Kernel, Variable
from ...codegen.scalars import Index, choose, least
from ...codegen.stage import Runtime, Stage
from ...codegen.vectors import Vector
from ..node import Computed, Node, Planner, Point
from ..view import Shape, View
from .geometry import Axis

Vectors = list[tuple[Index, int]]  # each one's first channel, and its channels

BLOCK = 12  # vectors of channels at a time, so that the rows which all texts or all filters read stay cached
LISTED = 256  # windows at a time


class SparseGradient(Computed):
    """The gradient in the weights, given the source as `other`; or in the source, given the weights."""

    def __init__(
        self, shape: Shape, delta: Node, winner: Node, other: Node, axis: Axis, of_weights: bool
    ) -> None:
        super().__init__(shape, delta, winner, other)
        self.axis, self.of_weights = axis, of_weights

    def stages(self, planner: Planner) -> list[Stage]:
        delta, winner, other, out = map(planner.home, (*self.inputs, self))
        stage, source = (SumWindows, other) if self.of_weights else (SpreadFilters, out)
        return [stage(delta, winner, other, out, self.axis, source.shape.height, planner.threads)]


class Windows(Stage):
    """Tasks share out the gradient's first axis."""

    def __init__(
        self, delta: View, winner: View, other: View, out: View, axis: Axis, length: int, threads: int
    ) -> None:
        self.delta, self.winner, self.other, self.out = delta, winner, other, out
        self.axis, self.channels = axis, out.shape.channels
        self.texts, self.filters = Runtime(delta.shape.images), delta.shape.channels
        self.length = Runtime(length)
        self.tasks = Runtime(min(threads, out.shape.images))

    def blocks(self, k: Kernel) -> Iterator[Vectors]:
        for start, size in k.tiles(self.channels, BLOCK * k.lanes):
            yield [(start + c, min(k.lanes, size - c)) for c in range(0, size, k.lanes)]

    def windows(
        self, k: Kernel, count: Index, place: Callable[[Index], tuple[Index, Index]]
    ) -> Iterator[tuple[Index, Index, Vector]]:
        """Of `count` pairs of a text and a filter, those with a delta: the number, the start and the delta.

        ReLU and dropout leave half without. They are listed first, since no CPU could foresee a branch.
        """
        chosen, found = k.stack(LISTED, "long"), k.stack(1, "long")
        for first in k.loop(count, LISTED):
            found.put(0)
            for number in k.loop(least(first + LISTED, count), 1, first):
                text, filter = place(number)
                magnitude_bits = self.delta.at(text, 0, 0, filter).of("int").index() % (1 << 31)
                (chosen + found.index()).put(number)
                found.put(found.index() + choose(magnitude_bits > 0, 1, 0))
            for entry in k.loop(found.index()):
                text, filter = place(number := (chosen + entry).index())
                start = self.winner.at(text, 0, 0, filter).index() * self.axis.stride - self.axis.padding
                yield number, start, self.delta.at(text, 0, 0, filter).broadcast()

    def row(self, k: Kernel, start: Index, tap: Index) -> Iterator[Index]:
        """The position under a tap, unless that is padding."""
        y = start + tap * self.axis.dilation
        for _ in k.when((y >= 0) & (y < self.length)):
            yield y


class SumWindows(Windows):
    """The weights' gradient, summed over the texts in registers."""

    def emit(self, k: Kernel, task: Index) -> None:
        first, stop = self.share(task, self.filters)
        for block in self.blocks(k):
            for filter in k.loop(stop, 1, first):
                for tap in k.loop(self.axis.taps):
                    self._sum(k, block, filter, tap)

    def _sum(self, k: Kernel, block: Vectors, filter: Index, tap: Index) -> None:
        sums = [Variable(k, k.constant(0)) for _ in block]
        for text, start, scale in self.windows(k, self.texts, lambda text: (text, filter)):
            for y in self.row(k, start, tap):
                for total, vector in zip(sums, block, strict=True):
                    total.value = Point(k, text, y, 0, *vector).load(self.other).fma(scale, total.value)
        for total, vector in zip(sums, block, strict=True):
            Point(k, filter, tap, 0, *vector).store(self.out, total.value)


class SpreadFilters(Windows):
    """The source's gradient."""

    def emit(self, k: Kernel, task: Index) -> None:
        first, stop = self.share(task, self.texts)
        for block in self.blocks(k):
            for text in k.loop(stop, 1, first):
                self._spread(k, block, text)

    def _spread(self, k: Kernel, block: Vectors, text: Index) -> None:
        for y in k.loop(self.length):
            for vector in block:
                Point(k, text, y, 0, *vector).store(self.out, k.constant(0))
        for filter, start, scale in self.windows(k, self.filters, lambda filter: (text, filter)):
            for tap in k.loop(self.axis.taps):
                for y in self.row(k, start, tap):
                    for vector in block:
                        weights, sums = Point(k, filter, tap, 0, *vector), Point(k, text, y, 0, *vector)
                        sums.store(self.out, weights.load(self.other).fma(scale, sums.load(self.out)))
