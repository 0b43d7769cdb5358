"""Operations that only move values: reshaping, slicing and concatenating, all through strided memory."""

import itertools
from collections.abc import Sequence

from ..codegen.stage import Address, Block
from .node import IDENTITY, Gradients, Load, Node, Planner, Resident, Store
from .view import Shape, View, dense_strides


class Input(Load):
    """One of the caller's tensors. Its gradient is written with `gradient_strides`."""

    def __init__(self, view: View, gradient_strides: Sequence[int] = ()) -> None:
        super().__init__(view)
        self.gradient_strides = tuple(gradient_strides)


class Assembled(Resident):
    """Memory that `Store` nodes fill from the `parents`."""

    def __init__(self, view: View, parents: Sequence[Node], places: Sequence[View]) -> None:
        super().__init__(view.shape, *map(Store, parents, places, strict=True))
        self.view, self.parents = view, parents

    def home(self, planner: Planner) -> View:
        return self.view

    def differentiable(self) -> Sequence[Node]:
        return self.parents


class Rearranged(Assembled):
    """The source, written with one set of strides and read in another shape with another."""

    def __init__(self, source: Node, written: Sequence[int], shape: Shape, read: Sequence[int]) -> None:
        address = Address(Block(4 * shape.size))
        super().__init__(View(address, shape, read), [source], [View(address, source.shape, written)])
        self.written, self.read = written, read

    def gradients(self, delta: Node, wanted: Sequence[bool]) -> Gradients:
        return [Rearranged(delta, self.read, self.parents[0].shape, self.written)]


def channels_last(source: Node) -> Node:
    """A dense copy, for kernels that read whole rows."""
    strides = dense_strides(source.shape)
    return Rearranged(source, strides, source.shape, strides)


class Concatenation(Assembled):
    def __init__(self, pieces: Sequence[Node], axis: int) -> None:
        *self.starts, length = itertools.accumulate((piece.shape[axis] for piece in pieces), initial=0)
        shape = pieces[0].shape.with_axis(axis, length)
        view = View(Address(Block(4 * shape.size)), shape, dense_strides(shape))
        places = [
            view.part(piece.shape, axis, start) for piece, start in zip(pieces, self.starts, strict=True)
        ]
        super().__init__(view, pieces, places)
        self.axis = axis

    def gradients(self, delta: Node, wanted: Sequence[bool]) -> Gradients:
        pieces = zip(self.parents, self.starts, strict=True)
        return [Slice(delta, self.axis, start, piece.shape[self.axis]) for piece, start in pieces]


class Slice(Resident):
    def __init__(self, source: Node, axis: int, start: int, length: int) -> None:
        super().__init__(source.shape.with_axis(axis, length), source)
        self.axis, self.start = axis, start

    def home(self, planner: Planner) -> View:
        return planner.home(self.inputs[0]).part(self.shape, self.axis, self.start)

    def gradients(self, delta: Node, wanted: Sequence[bool]) -> Gradients:
        after = self.inputs[0].shape[self.axis] - self.start - self.shape[self.axis]
        return [Padded(delta, self.axis, self.start, after)]


class Padded(Concatenation):
    """The source with a constant before and after it along one axis."""

    def __init__(self, source: Node, axis: int, before: int, after: int, fill: float = 0.0) -> None:
        ends = [[IDENTITY(fill, shape=source.shape.with_axis(axis, n))] if n else [] for n in (before, after)]
        super().__init__([*ends[0], source, *ends[1]], axis)
        self.source, self.before, self.after, self.fill = source, before, after, fill

    def plus_gradient(self, other: Node) -> Node:
        """The gradients of neighbouring slices, as of a gate's halves, are joined and not added."""
        if isinstance(other, Padded) and self.axis == other.axis and self.fill == other.fill == 0:
            first, second = sorted((self, other), key=lambda piece: piece.before)
            if first.before == second.after == 0 and first.source.shape[self.axis] == second.before:
                return Concatenation([first.source, second.source], self.axis)
        return self + other
