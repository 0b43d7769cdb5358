"""How one axis of a convolution is computed: directly, or by Winograd's method in tiles."""

import functools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...codegen.scalars import Index, ceil_div
from .geometry import Axis
from .winograd import Matrices, minimal_filter


@dataclass(frozen=True)
class Scheme:
    """The axis is cut into periods that all compute alike. `tile` is Winograd's m, or 0 for none."""

    axis: Axis
    tile: int = 0

    def __str__(self) -> str:
        return f"F({self.tile},{self.axis.taps})" if self.tile else "direct"

    @cached_property
    def fold(self) -> int:
        """Interleaved tiles in a period: a dilated axis is so many plain ones."""
        return self.axis.dilation if self.tile else 1

    @cached_property
    def outputs(self) -> int:
        return (self.tile or 1) * self.fold * self.axis.spread

    @cached_property
    def advance(self) -> int:
        """Source positions from one period to the next."""
        return (self.tile or 1) * self.fold * self.axis.stride

    @cached_property
    def first(self) -> int:
        """The first source position that the first period reads."""
        return min(position for phase in self.axis.phases() for _, position in phase)

    @cached_property
    def span(self) -> int:
        """Source positions that a period reads."""
        last = max(position for phase in self.axis.phases() for _, position in phase)
        return last - self.first + (self.advance - self.fold * self.axis.stride) + self.fold

    @cached_property
    def planes(self) -> int:
        """Separate products: one for each of Winograd's points."""
        return len(self.matrices.source) if self.tile else 1

    @cached_property
    def slots(self) -> int:
        """Weights, once transformed."""
        return self.planes if self.tile else self.axis.taps

    def periods(self, outputs: int) -> int:
        return ceil_div(outputs, self.outputs)

    def extent[Count: (int, Index)](self, periods: Count) -> Count:
        return (periods - 1) * self.advance + self.span

    def source_positions[Count: (int, Index)](self, periods: Count) -> Count:
        """Length of the source as the product reads it."""
        return periods * self.fold if self.tile else self.extent(periods)

    def result_positions[Count: (int, Index)](self, periods: Count) -> Count:
        return periods * (self.fold if self.tile else self.outputs)

    @cached_property
    def matrices(self) -> Matrices:
        """A stride or a spread splits the filter into plain ones, whose matrices lie side by side."""
        axis, blocks = self.axis, []
        for output, phase in enumerate(axis.phases()):
            for remainder in range(axis.stride):
                offsets = {tap: (position - self.first) // self.fold for tap, position in phase}
                if taps := [tap for tap, offset in offsets.items() if offset % axis.stride == remainder]:
                    plain = minimal_filter(self.tile, len(taps))
                    count = len(plain.source)
                    source, weights = np.zeros((count, self.span // self.fold)), np.zeros((count, axis.taps))
                    outputs = np.zeros((count, self.tile * axis.spread))
                    source[:, offsets[taps[0]] + axis.stride * np.arange(count)] = plain.source
                    weights[:, taps] = plain.weights
                    outputs[:, output :: axis.spread] = plain.output.T
                    blocks.append((source, weights, outputs))
        source, weights, outputs = map(np.vstack, zip(*blocks, strict=True))
        return Matrices(source, weights, outputs.T)

    @cached_property
    def error_growth(self) -> float:
        return self.matrices.error_growth() if self.tile else 1.0


@dataclass(frozen=True)
class WholeScheme(Scheme):
    """One tile for a whole source of length `tile`, which spends nothing on the zeros round it.

    It is F(tile, taps) with source and output exchanged, and so multiplies two polynomials. That suits the
    backward pass of an unpadded convolution on small maps.
    """

    @cached_property
    def outputs(self) -> int:
        return self.tile + self.axis.padding

    @cached_property
    def first(self) -> int:
        return 0

    @cached_property
    def span(self) -> int:
        return self.tile

    @cached_property
    def matrices(self) -> Matrices:
        source, weights, output = minimal_filter(self.tile, self.axis.taps)
        return Matrices(output.T, weights[:, ::-1], source.T[self.axis.reach - self.axis.padding :])


MOST_POINTS = 16


@functools.lru_cache(maxsize=1024)
def tiled_schemes(axis: Axis, source: int, outputs: int) -> list[Scheme]:
    """The Winograd schemes that multiply less than the direct sum, for these lengths (0 if not known).

    For one tap there is just a copy, which lets the other axis be tiled.
    """
    if axis.taps == 1:
        return [Scheme(axis, 1)] if axis.dilation == 1 else []
    if axis.taps >= MOST_POINTS or (axis.dilation > 1 and axis.stride * axis.spread > 1):
        return []
    schemes = [Scheme(axis, tile) for tile in range(2, 11)]
    is_plain = axis == Axis(axis.taps, padding=axis.padding) and 0 <= axis.padding <= axis.reach
    if is_plain and 1 < source < outputs <= min(source + axis.padding, MOST_POINTS):
        schemes.append(WholeScheme(axis, source))
    direct = Scheme(axis).periods(outputs) * axis.taps
    return [
        it
        for it in schemes
        if it.planes <= MOST_POINTS and it.periods(outputs) * it.planes * it.fold < direct
    ]
