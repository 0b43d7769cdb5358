"""The loop that computes lazy nodes into memory, alone or on a convolution's way out."""

from collections.abc import Callable, Iterator, Sequence

from ..codegen.kernel import Kernel
from ..codegen.scalars import Index, ceil_div, least
from ..codegen.stage import Runtime, Stage, Template
from ..codegen.target import Target
from ..codegen.vectors import Pointer
from .node import Node, Point
from .view import Shape, View
from .walk import Channels, Patch, Walk, loaded

UNROLLED = 4  # vectors of channels, under which a sweep keeps its sums in registers
BAND = 2048  # vectors
WORTH_A_THREAD = 512  # vector instructions: few, as images are best left with the core that has them

type Output = tuple[Node, View]
type Sweeper = Callable[..., None]


class Sweep(Template):
    """Writes nodes of one shape to memory, and adds others into partial sums."""

    planning_only = frozenset({"views"})

    def __init__(self, shape: Shape, stores: Sequence[Output], sums: Sequence[Output]) -> None:
        self.height, self.width, self.channels = Runtime(shape.height), shape.width, shape.channels
        self.stores, self.sums = tuple(stores), tuple(sums)
        roots, written = [node for node, _ in (*stores, *sums)], [view for _, view in stores]
        self.views, self.walk = [*loaded(roots), *written], Walk(shape, roots, written)

    def band(self, k: Kernel, n: Index, band: Index, channels: Channels) -> Iterator[Sweeper]:
        """Yields a function that sweeps rows of one band of one image."""
        first, width = channels
        unrolled = width is None and self.channels < UNROLLED * k.lanes
        homes = [view.at(n, band) + first for _, view in self.sums]
        sums: list[Pointer] = [
            k.stack(UNROLLED * k.lanes, home.element) if unrolled else home for home in homes
        ]
        for partial in sums:
            for c, _ in self.walk.vectors(k, channels):
                partial[c] = k.constant(0)

        def rows(
            top: Index,
            bottom: Index,
            fresh: Callable[[Point], Pointer] | None = None,
            swap: Node | None = None,
        ) -> None:
            """`fresh` finds a convolution's result, which `swap` then replaces."""
            patch = Patch(n, top, least(bottom, self.height) - top, 0, self.width)
            for at, c in self.walk.points(k, patch, channels, fresh):
                terms = [at[node] for node, _ in self.sums]
                values = [(at[node], view) for node, view in self.stores]
                if fresh and swap:
                    fresh(at)[0] = at[swap]
                for value, view in values:
                    at.store(view, value)
                for partial, term in zip(sums, terms, strict=True):
                    partial[c] += term

        yield rows
        if unrolled:
            for home, partial in zip(homes, sums, strict=True):
                for c, _ in self.walk.vectors(k, channels):
                    home[c] = partial[c]


def band_height(shape: Shape, target: Target) -> int:
    """Rows to a band: few enough that float sums stay accurate, and that threads can share an image."""
    bands = ceil_div(shape.height * shape.width * target.vectors(shape.channels), BAND)
    return ceil_div(shape.height, bands)


class SweepStage(Stage):
    def __init__(self, sweep: Sweep, shape: Shape, cost: int, target: Target, threads: int) -> None:
        self.sweep, self.rows = sweep, Runtime(band_height(shape, target))
        self.bands = Runtime(ceil_div(shape.height, int(self.rows)))
        self.units = Runtime(shape.images * self.bands)
        self.tasks = Runtime(
            max(1, min(threads, self.units, target.vectors(shape.size) * cost // WORTH_A_THREAD))
        )

    def emit(self, k: Kernel, task: Index) -> None:
        first, stop = self.share(task, self.units)
        for unit in k.loop(stop, 1, first):
            band = unit % self.bands
            for rows in self.sweep.band(k, unit // self.bands, band, Channels()):
                rows(band * self.rows, (band + 1) * self.rows)
