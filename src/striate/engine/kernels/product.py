"""The register-tiled product behind every convolution and dense layer: out = sum of left times right."""

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from ..codegen.kernel import Kernel, Variable
from ..codegen.scalars import Condition, Index, Scalar, ceil_div
from ..codegen.target import Target
from ..codegen.vectors import Pointer, lane_totals
from .lookahead import LINE, Cursor

IN_FLIGHT = 8  # independent sums that keep two multiply-add units of latency 4 busy
UNROLLED = 5  # inner steps
AHEAD = 512  # floats
LISTED = 32  # up to this many rows, a tile may span several loops


class Loop(NamedTuple):
    """A count, and the step that each of its turns takes in each operand."""

    turns: Index
    left: Index = 0
    right: Index = 0
    out: Index = 0

    def swapped(self) -> Loop:
        return Loop(self.turns, self.left, self.out, self.right)


class Operands(NamedTuple):
    left: Pointer
    right: Pointer
    out: Pointer

    def moved(self, loop: Loop, turns: Index) -> Operands:
        return Operands(
            self.left + turns * loop.left, self.right + turns * loop.right, self.out + turns * loop.out
        )

    def through(self, k: Kernel, loops: Sequence[Loop]) -> Iterator[Operands]:
        if not loops:
            yield self
            return
        for turn in k.loop(loops[0].turns):
            yield from self.moved(loops[0], turn).through(k, loops[1:])


def merged(loops: Sequence[Loop]) -> list[Loop]:
    """The same nest with loops of one turn dropped, and neighbours that continue each other joined."""
    result: list[Loop] = []
    for loop in loops:
        if loop.turns == 1:
            continue
        steps = zip(result[-1][1:], loop[1:], strict=True) if result else None
        if (
            steps
            and isinstance(loop.turns, int)
            and all(outer == loop.turns * inner for outer, inner in steps)
        ):
            loop = loop._replace(turns=result.pop().turns * loop.turns)
        result.append(loop)
    return result or [Loop(1)]


def tallest(wide: int, target: Target) -> int:
    """Rows of a tile, leaving registers for a row of the right operand, one of the left, and one for LLVM."""
    return min((target.registers - wide - 2) // wide, 12)


def cycles_a_step(rows: int, wide: int, target: Target) -> float:
    """For a run of rows and `wide` vectors: bound by multiply-adds, by loads or by latency."""
    tiles = ceil_div(rows, tallest(wide, target))
    return max(rows * wide, 1.15 * (rows + tiles * wide), tiles * (IN_FLIGHT + 1)) / 2


def _row_tiles(k: Kernel, at: Operands, rows: Sequence[Loop], wide: int) -> Iterator[list[Operands]]:
    """Each tile's rows. A run whose length is unknown may overshoot by less than a tile."""
    tall, (*outer, run) = tallest(wide, k.target), rows
    counts = [loop.turns for loop in rows if isinstance(loop.turns, int)]
    if 0 in counts:
        return
    if outer and len(counts) == len(rows) and (total := math.prod(counts)) <= LISTED:
        listed = [at]
        for loop, count in zip(rows, counts, strict=True):
            listed = [row.moved(loop, turn) for row in listed for turn in range(count)]
        tiles = ceil_div(total, tall)
        yield from (listed[i * total // tiles : (i + 1) * total // tiles] for i in range(tiles))
        return
    if isinstance(run.turns, Scalar):
        short = min(tall, ceil_div(IN_FLIGHT, wide))
        split = (run.turns + (tall - short - 1 if short < tall else tall - 1)) // tall * tall
    else:
        short, longer = divmod(run.turns, ceil_div(run.turns, tall))
        tall, split = short + 1, longer * (short + 1)
    for base in at.through(k, outer):
        for height, start, stop in ((tall, 0, split), (short, split, run.turns)):
            for top in k.loop(stop, height, start):
                corner = base.moved(run, top)
                yield [corner.moved(run, row) for row in range(height)]


class Product(NamedTuple):
    """For each row and each vector of columns, a sum over the depth.

    `columns` are two loops: the steps from one panel of `wide` vectors to the next, and the count and the
    steps of the vectors. Those steps tell which operand is a single number:

    - usually the left, which all columns share;
    - none, if the left steps too: that is depthwise convolution;
    - the right, which is then broadcast, or the output, which sums the lanes, if it steps by one number.
    """

    k: Kernel
    columns: Sequence[Loop]
    wide: int
    accumulate: Condition
    cursor: Cursor | None
    far: Literal[
        "right", "out", None
    ]  # the operand that is too large for the core's cache, and is fetched ahead

    def emit(self, at: Operands, rows: Sequence[Loop], depth: Sequence[Loop]) -> None:
        panel, vector = self.columns
        assert isinstance(vector.turns, int)
        k, cursor = self.k, self.cursor
        for first, vectors in k.tiles(vector.turns, self.wide):
            corner = at.moved(panel, first // self.wide)
            if self.far == "right":  # the next panel, spread over this one's tiles
                tiles = ceil_div(
                    functools.reduce(operator.mul, (loop.turns for loop in rows)), tallest(vectors, k.target)
                )
                cursor = Cursor(
                    k, [corner.right + panel.right], [panel.right], ceil_div(self.wide * k.lanes, tiles)
                )
            for tile in _row_tiles(k, corner, merged(rows), vectors):
                if cursor:
                    cursor.turn()
                if self.far == "out":
                    for offset in range(0, len(tile) * self.wide * k.lanes, LINE):
                        (tile[0].out + AHEAD + offset).prefetch()
                self._tile(tile, vectors, merged(depth), cursor)

    def _tile(
        self, tile: Sequence[Operands], vectors: int, depth: Sequence[Loop], cursor: Cursor | None
    ) -> None:
        k, (_, left_step, right_step, out_step) = self.k, self.columns[1]
        # A small tile alternates between two sets of sums, so as not to wait for its own results.
        sets = 2 if len(tile) * vectors < IN_FLIGHT - 1 else 1
        sums = [[[Variable(k, k.constant(0)) for _ in range(vectors)] for _ in tile] for _ in range(sets)]
        for _ in k.when(out_step != 1 and self.accumulate):
            for row, totals in zip(tile, sums[0], strict=True):
                for column, total in enumerate(totals):
                    total.value = row.out[column * out_step]
        for count, (to_left, to_right) in enumerate(_steps(k, depth, sets)):
            if cursor:
                cursor.advance()
            places = (tile[0].right + to_right + column * right_step for column in range(vectors))
            factors = [place.broadcast() if right_step == 1 else place[0] for place in places]
            for row, totals in zip(tile, sums[count % sets], strict=True):
                place = row.left + to_left
                shared = None if left_step else place[0] if 1 in (right_step, out_step) else place.broadcast()
                for column, (total, factor) in enumerate(zip(totals, factors, strict=True)):
                    total.value = (shared or place[column * left_step]).fma(factor, total.value)
        for row, *each_set in zip(tile, *sums, strict=True):
            results = [
                functools.reduce(operator.add, (it.value for it in cell))
                for cell in zip(*each_set, strict=True)
            ]
            if out_step == 1:
                result = Variable(k, lane_totals(results))
                for _ in k.when(self.accumulate):
                    result.value += row.out.load(vectors)
                row.out.store(result.value, vectors)
            else:
                for column, value in enumerate(results):
                    row.out[column * out_step] = value


def _steps(k: Kernel, depth: Sequence[Loop], unroll: int) -> Iterator[tuple[Index, Index]]:
    """The offsets of the left and the right operand at each step of the sum."""
    (turns, to_left, to_right, _), *inner = depth
    if inner or isinstance(turns, Scalar):
        steps = k.loop(turns)
    else:
        steps = (
            start + i
            for start, size in k.tiles(turns, UNROLLED if turns <= UNROLLED else unroll)
            for i in range(size)
        )
    for turn in steps:
        for left, right in _steps(k, inner, unroll) if inner else [(0, 0)]:
            yield turn * to_left + left, turn * to_right + right
