"""Sums and maxima over windows, and their backward passes. Enlarging is the backward pass of a sum."""

from collections.abc import Iterator, Sequence

from ..codegen.kernel import Kernel, Variable
from ..codegen.scalars import Condition, Index, ceil_div, choose, clip, greatest, least
from ..codegen.stage import Runtime, Template
from ..codegen.vectors import Vector
from .activations import RELU
from .node import ADD, Apply, Gradients, Node, Point
from .view import Shape

UNROLLED = 3  # longer windows are loops


class Window(Template):
    """`count` windows along an axis that is `length` long."""

    def __init__(self, size: int, stride: int, padding: int, length: int, count: int) -> None:
        self.inside = padding == 0 and (count - 1) * stride + size <= length
        self.tiles = self.inside and size == stride
        self.covers = self.tiles and count * size == length
        self.overlap = ceil_div(size, stride)
        self.size, self.stride, self.padding = size, stride, padding
        self.length, self.count = Runtime(length), Runtime(count)

    @classmethod
    def whole(cls, length: int) -> Window:
        """One window over everything, which compiles alike for all lengths."""
        size = Runtime(length) if length > 1 else 1
        return cls(size, size, 0, length, 1)

    def cells(self, k: Kernel, window: Index) -> Iterator[tuple[Index, Index, Condition]]:
        """Each cell's position, its offset in the window, and whether it counts: padding repeats a cell."""
        start = window * self.stride - self.padding
        if not (isinstance(self.size, int) and self.size <= UNROLLED):
            for position in k.loop(least(start + self.size, self.length), 1, greatest(start, 0)):
                yield position, position - start, True
            return
        for offset in range(self.size):
            if self.inside:
                yield start + offset, offset, True
            else:
                position = clip(start + offset, 0, self.length - 1)
                yield position, position - start, (start + offset >= 0) & (start + offset < self.length)

    def first_offset(self, window: Index) -> Index:
        return 0 if self.inside else greatest(self.padding - window * self.stride, 0)

    def around(self, k: Kernel, position: Index) -> Iterator[tuple[Index, Index, Condition]]:
        """The windows that may hold a position, its offset in each, and whether each does hold it."""
        last, offset = (position + self.padding) // self.stride, (position + self.padding) % self.stride
        if self.covers:
            yield last, offset, True
            return
        for back in range(self.overlap) if self.overlap <= UNROLLED else k.loop(self.overlap):
            window, within = last - back, offset + back * self.stride
            yield (
                clip(window, 0, self.count - 1),
                within,
                (window >= 0) & (window < self.count) & (within < self.size),
            )


class Windowed(Node):
    def __init__(self, shape: Shape, rows: Window, columns: Window, *inputs: Node) -> None:
        super().__init__(shape, *inputs)
        self.rows, self.columns = rows, columns
        self.cost = 3 * rows.overlap * columns.overlap


class Pool(Windowed):
    """The sum or the maximum of each window."""

    def __init__(self, source: Node, rows: Window, columns: Window, maximum: bool) -> None:
        shape = source.shape._replace(height=int(rows.count), width=int(columns.count))
        super().__init__(shape, rows, columns, source)
        self.maximum = maximum
        self.computed_once = maximum or rows.size * columns.size > 1

    def scan(self, at: Point) -> tuple[Vector, Vector]:
        """The result, and the maximum's offset: as in PyTorch, the first of equals or the last NaN."""
        k, width = at.k, self.columns.size
        result = Variable(k, k.constant(-float("inf") if self.maximum else 0))
        winner = Variable(
            k, k.integers(self.rows.first_offset(at.y) * width + self.columns.first_offset(at.x))
        )
        for y, row, row_counts in self.rows.cells(k, at.y):
            for x, column, column_counts in self.columns.cells(k, at.x):
                value = at.moved(at.n, y, x)[self.inputs[0]]
                if self.maximum:
                    wins = (value > result.value) | value.is_nan()
                    winner.value = k.integers(row * width + column).where(wins, winner.value)
                    result.value = value.where(wins, result.value)
                else:
                    result.value += value.where(row_counts & column_counts, 0.0)
        return result.value, winner.value

    def emit(self, at: Point) -> Vector:
        result, at.known[self, "winner"] = self.scan(at)
        return result

    def rereads(self, source: Node) -> float:
        return max(1, self.rows.size * self.columns.size * self.shape.size / source.shape.size)

    def gradients(self, delta: Node, wanted: Sequence[bool]) -> Gradients:
        return [Unpool(delta, self.rows, self.columns, *([Winner(self)] if self.maximum else []))]


class Winner(Node):
    """Where in its window each maximum lay. The pool's own scan finds it, in the forward pass."""

    computed_once = True
    element = "int"

    def __init__(self, pool: Pool) -> None:
        super().__init__(pool.shape, pool)

    def is_pointwise(self, source: Node) -> bool:
        return True

    def emit(self, at: Point) -> Vector:
        at[self.inputs[0]]
        return at.known[self.inputs[0], "winner"]


class Unpool(Windowed):
    """Gives each window's value to all its cells, or to its winner alone. Overlaps add up."""

    def __init__(self, source: Node, rows: Window, columns: Window, *winner: Winner) -> None:
        shape = source.shape._replace(height=int(rows.length), width=int(columns.length))
        super().__init__(shape, rows, columns, source, *winner)

    def emit(self, at: Point) -> Vector:
        k, (source, *winner) = at.k, self.inputs
        result = Variable(k, k.constant(-0.0))  # which, unlike 0, LLVM knows to add nothing
        for y, row, row_holds in self.rows.around(k, at.y):
            for x, column, column_holds in self.columns.around(k, at.x):
                window, holds = at.moved(at.n, y, x), row_holds & column_holds
                if winner:
                    holds = window[winner[0]].equals(
                        k.integers(choose(holds, row * self.columns.size + column, -1))
                    )
                result.value += window[source].where(holds, 0.0)
        return result.value

    def gradients(self, delta: Node, wanted: Sequence[bool]) -> Gradients:
        return [Pool(delta, self.rows, self.columns, maximum=False)]


def max_pool(x: Node, rows: Window, columns: Window) -> Node:
    """A ReLU or a bias keeps the order of a window's values, so it is applied afterwards, to fewer."""
    if isinstance(x, Apply) and x.function in (RELU, ADD):
        inner, *biases = x.inputs
        if inner.shape == x.shape and all(bias.shape.height == bias.shape.width == 1 for bias in biases):
            return x.function(max_pool(inner, rows, columns), *biases)
    return Pool(x, rows, columns, maximum=True)
