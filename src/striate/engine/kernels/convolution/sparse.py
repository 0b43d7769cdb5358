"""The backward pass of a 1-D convolution under a maximum over time.

The maximum leaves one window a text and filter with a delta, so each gradient is a sum of scaled rows.
A text is an image, or a segment of the only image. The other axis broadcasts, so its number indexes both.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple, cast

from ...codegen.kernel import Kernel, Variable
from ...codegen.scalars import Condition, Index, choose, clip, greatest, least
from ...codegen.stage import Runtime, Stage
from ...codegen.vectors import Pointer, Vector
from ..layout import channels_last
from ..node import Computed, Gradients, Load, Node, Planner, Point
from ..pooling import Pool
from ..segments import Segments
from ..view import C, Shape, View
from .geometry import Axis

type Vectors = list[tuple[Index, int]]  # each one's first channel, and its channels
type Term = tuple[Index, Index, Vector]  # an image, a row of it, and a factor

BLOCK = 12  # vectors of channels at a time, so that the rows which all texts or all filters read stay cached
LISTED = 256  # texts or filters at a time
SHORT = 32  # windows of a text


def sparse_gradients(source: Node, weights: Node, axis: Axis, *maxima: Node) -> Gradients:
    """`maxima` are their delta, their winners and, if the texts are segments, the source's spacing."""
    by_tap = isinstance(weights, Load) and weights.view.strides[C] == 1
    rows = weights if by_tap else channels_last(weights)
    sums = SparseGradient(weights.shape, Share(SumWindows, axis, (source, *maxima)))
    return [
        SparseGradient(source.shape, Share(SpreadFilters, axis, (rows, *maxima))),
        sums if by_tap else channels_last(sums),
    ]


class Share(NamedTuple):
    """One convolution's share of a gradient. The first of its inputs has the rows that are summed."""

    stage: type[Windows]
    axis: Axis
    inputs: tuple[Node, ...]


class SparseGradient(Computed):
    """The sum of its shares, each added in place to those before it."""

    def __init__(self, shape: Shape, *shares: Share) -> None:
        super().__init__(shape, *(node for share in shares for node in share.inputs))
        self.shares = shares

    def plus_gradient(self, other: Node) -> Node:
        if isinstance(other, SparseGradient):
            return SparseGradient(self.shape, *self.shares, *other.shares)
        return self + other

    def stages(self, planner: Planner) -> list[Stage]:
        return [it.stage(it, planner.home(self), i > 0, planner) for i, it in enumerate(self.shares)]


class Lists:
    """Terms whose factor is not 0. ReLU and dropout make half of them so, and no CPU could foresee which."""

    def __init__(self, k: Kernel, count: int) -> None:
        self._k, self._count, self._sizes = k, count, k.stack(count, "long")
        self._images, self._rows = k.stack(count * LISTED, "long"), k.stack(count * LISTED, "long")
        self._factors = k.stack(count * LISTED)
        for which in k.loop(count):
            (self._sizes + which).put(0)

    def size(self, which: Index) -> Index:
        return (self._sizes + which).index()

    def add(self, which: Index, image: Index, row: Index, factor: Pointer) -> None:
        size, magnitude_bits = self.size(which), factor.of("int").index() % (1 << 31)
        end = size * self._count + which
        (self._images + end).put(image)
        (self._rows + end).put(row)
        (self._factors + end).store(factor.broadcast(), 1)
        (self._sizes + which).put(size + choose(magnitude_bits > 0, 1, 0))

    def terms(self, which: Index, down: Index) -> Iterator[Term]:
        """One list's, each so many rows further down."""
        for i in self._k.loop(self.size(which) * self._count, self._count, which):
            yield (self._images + i).index(), (self._rows + i).index() + down, (self._factors + i).broadcast()


class Windows(Stage):
    """Computes one share into `out`, or adds it if that is `begun`."""

    length: Runtime  # of the source

    def __init__(self, share: Share, out: View, begun: bool, planner: Planner) -> None:
        self.other, self.delta, self.winner, *self.spacing = map(planner.home, share.inputs)
        images, segments, _, self.filters = self.delta.shape
        self.out, self.channels, self.texts = out, out.shape.channels, Runtime(images * segments)
        # As arguments, these let one kernel serve all widths.
        self.taps, self.padding, self.begun = map(Runtime, (share.axis.taps, share.axis.padding, begun))
        self.stride, self.dilation = share.axis.stride, share.axis.dilation

    def blocks(self, k: Kernel) -> Iterator[Vectors]:
        for start, size in k.tiles(self.channels, BLOCK * k.lanes):
            yield [(start + c, min(k.lanes, size - c)) for c in range(0, size, k.lanes)]

    def pair(self, view: View, text: Index, filter: Index) -> Pointer:
        return view.at(text, text, 0, filter)

    def under(self, window: Index, tap: Index) -> Index:
        """The source's row under a tap, or a negative number for padding."""
        position = window * self.stride + tap * self.dilation
        if self.spacing:
            return self.spacing[0].at(0, position).index()
        return choose((y := position - self.padding) < self.length, y, -1)

    def add(
        self, k: Kernel, block: Vectors, image: Index, row: Index, terms: Iterable[Term], begun: Condition
    ) -> None:
        """Sum rows of `other` in registers, into one row of the gradient."""
        sums = [(Point(k, image, row, 0, *vector), Variable(k, k.constant(0))) for vector in block]
        for _ in k.when(begun):
            for at, total in sums:
                total.value = at.load(self.out)
        for n, y, factor in terms:
            for at, total in sums:
                total.value = at.moved(n, y, 0).load(self.other).fma(factor, total.value)
        for at, total in sums:
            at.store(self.out, total.value)


class SumWindows(Windows):
    """The weights' gradient. Tasks share out the filters."""

    def __init__(self, share: Share, out: View, begun: bool, planner: Planner) -> None:
        super().__init__(share, out, begun, planner)
        self.length, self.tasks = map(Runtime, (self.other.shape.height, min(planner.threads, self.filters)))

    def emit(self, k: Kernel, task: Index) -> None:
        first, stop = self.share(task, self.filters)
        for block in self.blocks(k):
            for filter in k.loop(stop, 1, first):
                for done in k.loop(self.texts, LISTED):
                    lists = Lists(k, 1)
                    for text in k.loop(least(done + LISTED, self.texts), 1, done):
                        window = self.pair(self.winner, text, filter).index()
                        lists.add(0, text, window, self.pair(self.delta, text, filter))
                    for tap in k.loop(self.taps):
                        self.add(k, block, filter, tap, self._terms(k, tap, lists), self.begun + done > 0)

    def _terms(self, k: Kernel, tap: Index, lists: Lists) -> Iterator[Term]:
        """Padding is a cached row times 0, which costs less than a branch that cannot be foreseen."""
        for text, window, factor in lists.terms(0, 0):
            y = self.under(window, tap)
            yield text, greatest(y, 0), factor.where(k.integers(y) >= 0, 0.0)


class SpreadFilters(Windows):
    """The source's gradient. Tasks share out the texts. In a short one, a window's filters go together."""

    def __init__(self, share: Share, out: View, begun: bool, planner: Planner) -> None:
        super().__init__(share, out, begun, planner)
        self.length, self.tasks = Runtime(out.shape.height), Runtime(min(planner.threads, self.texts))
        maxima = cast(Pool, share.inputs[2].inputs[0]).rows
        self.segments = maxima if isinstance(maxima, Segments) else None
        self.windows = Runtime(int(maxima.length))

    def emit(self, k: Kernel, task: Index) -> None:
        (first, stop), it = self.share(task, self.texts), self.segments
        for block in self.blocks(k):
            for text in k.loop(stop, 1, first):
                top, bottom = (self._border(it, text + i) for i in (0, 1)) if it else (0, self.length)
                for y in k.loop(choose(self.begun > 0, top, bottom), 1, top):
                    self.add(k, block, text, y, (), False)
                windows = (it.first_offset(text), it.first_offset(text + 1)) if it else (0, self.windows)
                self._spread(k, block, text, *windows)

    def _border(self, segments: Segments, text: Index) -> Index:
        """Rows outside all segments are cleared with the nearest."""
        return choose(text < self.texts, choose(text > 0, segments.start(text), 0), self.length)

    def _spread(self, k: Kernel, block: Vectors, text: Index, first: Index, stop: Index) -> None:
        def add_window(window: Index, terms: Callable[[Index], Iterable[Term]]) -> None:
            for tap in k.loop(self.taps):
                for _ in k.when((y := self.under(window, tap)) >= 0):
                    self.add(k, block, text, y, terms(tap), True)

        count = stop - first
        is_short = count <= SHORT
        for done in k.loop(self.filters, LISTED):
            lists = Lists(k, SHORT)  # one a window; or one for all, where few filters share a window
            for filter in k.loop(least(done + LISTED, self.filters), 1, done):
                window = self.pair(self.winner, text, filter).index()
                place = choose(is_short, clip(window - first, 0, SHORT - 1), 0)
                lists.add(place, filter, choose(is_short, 0, window), self.pair(self.delta, text, filter))
            for place in k.loop(choose(is_short, count, 0)):
                for _ in k.when(lists.size(place) > 0):
                    add_window(first + place, partial(lists.terms, place))
            for _ in k.when(count > SHORT):
                for filter, winner, factor in lists.terms(0, 0):
                    add_window(winner, lambda tap: [(filter, tap, factor)])  # noqa: B023
