"""All that a convolution's kernels are compiled for, and the layouts in memory that follow from it."""

from dataclasses import dataclass
from functools import cached_property

from ...codegen.scalars import Index, ceil_div
from ...codegen.target import Target
from ..lookahead import LINE
from ..product import tallest
from .scheme import Scheme
from .side import Side, skewed


@dataclass(frozen=True)
class Algorithm:
    """Output channels are computed a slice at a time, and within a slice a panel of `wide` vectors at a time.

    Columns are tiled only if rows are. With a `chunk`, the whole batch is one block, and each task
    transforms its own weights as it goes, for so many inputs at a time, so that they never leave the cache.
    """

    target: Target
    rows: Scheme
    columns: Scheme
    inputs: int
    outputs: int
    groups: int
    width: int  # of the result
    slice: int
    wide: int = 1
    chunk: int = 0
    in_lanes: bool = False

    def __str__(self) -> str:
        axes = " x ".join(str(it) for it in (self.rows, self.columns) if it.axis.taps > 1)
        name = "depthwise" if self.depthwise else f"Winograd {axes}" if self.rows.tile else "direct"
        return f"{name}, an image a lane" if self.in_lanes else name

    @property
    def depthwise(self) -> bool:
        return self.inputs == self.outputs == self.groups > 1

    @property
    def planes(self) -> int:
        return self.rows.planes * self.columns.planes

    @property
    def can_be_cut(self) -> bool:
        """Into slices and chunks."""
        return self.groups == 1 and not self.in_lanes

    @property
    def blocks(self) -> int:
        """Groups that are separate products."""
        return 1 if self.depthwise else self.groups

    @property
    def depth(self) -> int:
        """Input channels that an output sums."""
        return self.inputs // self.groups

    @property
    def held(self) -> int:
        """Input channels whose transformed weights are in memory together."""
        return self.chunk or self.depth

    @property
    def slices(self) -> int:
        return ceil_div(self.outputs, self.slice)

    @property
    def vectors(self) -> int:
        """In a slice of one group."""
        return self.outputs if self.in_lanes else self.target.vectors(self.slice // self.blocks)

    @property
    def panel(self) -> int:
        """Outputs whose weights lie together."""
        return self.slice if self.in_lanes else self.wide * self.target.lanes

    def _side(self, is_source: bool, channels: int) -> Side:
        lanes, pitch = self.target.lanes, self.target.padded(channels)
        if self.in_lanes:
            pitch = channels * lanes
        elif is_source and not self.columns.tile and not self.depthwise and channels < 4 * lanes:
            pitch = channels  # then a kernel's row is one run of numbers
        if pitch % (8 * LINE) == 0:
            pitch += lanes  # or pixels would compete for a few cache sets
        return Side(self.rows, self.columns, is_source, self.columns.periods(self.width), pitch, lanes)

    @cached_property
    def source(self) -> Side:
        return self._side(True, self.inputs)

    @cached_property
    def result(self) -> Side:
        return self._side(False, self.outputs if self.in_lanes else self.slice)

    @property
    def period_rows(self) -> int:
        """Rows of the product that one period of the image's rows brings."""
        return self.source.periods * self.rows.fold * self.columns.fold

    @property
    def has_far_weights(self) -> bool:
        """Whether they are well beyond a core's own cache."""
        return not self.chunk and self.slices * self.weight_steps["slice"] > 2 * self.target.cache

    @property
    def is_continuous(self) -> bool:
        """Whether a block's images follow on without a gap, so that one loop takes all their rows."""
        return bool(self.rows.tile) or self.rows.span == self.rows.advance

    def result_rows[Count: (int, Index)](self, periods: Count) -> Count:
        """From one image's result to the next, with room for the product's last tile to overshoot."""
        spare = 0 if self.is_continuous else ceil_div(tallest(1, self.target), self.source.periods)
        return self.rows.result_positions(periods + spare)

    def period_floats(self, side: Side) -> int:
        """Memory that one period of rows takes on one side of the product."""
        if self.rows.tile:
            return self.planes * self.rows.fold * side.plane_row
        return (self.rows.advance if side.is_source else self.rows.outputs) * side.row

    @cached_property
    def period_size(self) -> int:
        return self.period_floats(self.source) + self.period_floats(self.result)

    @cached_property
    def weight_steps(self) -> dict[str, int]:
        """A slice's transformed weights, in the order in which the product reads them."""
        counts = {"rows": self.rows.slots, "columns": self.columns.slots}
        tiled = [name for name in counts if getattr(self, name).tile]
        counts |= {
            "group": self.blocks,
            "panel": ceil_div(self.slice // self.blocks, self.panel),
            "input": self.held,
        }
        order = [
            *tiled,
            "group",
            "panel",
            *(name for name in ("rows", "columns") if name not in tiled),
            "input",
        ]
        steps, size = {}, self.panel
        for name in reversed(order):
            steps[name] = size = skewed(size) if tiled and name == tiled[-1] else size
            size *= counts[name]
        return steps | {"slice": skewed(size)}
