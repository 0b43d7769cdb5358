"""PyTorch's tensors while a graph is translated: a node, and the axis on which each dimension lies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ..codegen.stage import Address, Block
from ..codegen.target import Target, UnsupportedError
from ..codegen.vectors import Element
from ..kernels.layout import Input, Rearranged
from ..kernels.node import Node, Store
from ..kernels.view import C, H, N, Shape, View, W, dense_strides
from .memory import FIRST_TENSOR, slot_of
from .turns import Copies, Turns

type Axes = tuple[int, ...]
STANDARD: dict[int, Axes] = {0: (), 1: (C,), 2: (N, C), 3: (N, C, H), 4: (N, C, H, W)}
WIDENED = (torch.bfloat16, torch.bool)  # to float32, on the way in
ELEMENTS: dict[torch.dtype, Element] = {
    torch.float32: "float",
    **dict.fromkeys(WIDENED, "float"),
    torch.int64: "long",
    torch.int32: "int",
}


def require(condition: object, reason: str) -> None:
    if not condition:
        raise UnsupportedError(reason)


def standard(rank: int) -> Axes:
    require(rank in STANDARD, "more than four dimensions")
    return STANDARD[rank]


def onto(axes: Axes, values: Sequence[int], default: int) -> tuple[int, ...]:
    """One value for each of the four axes, from one for each dimension."""
    given = dict(zip(axes, values, strict=True))
    return tuple(given.get(axis, default) for axis in range(4))


def completed(partial: Sequence[int | None]) -> Axes:
    """Gives each dimension without an axis a free one: the standard one where it can."""
    axes, usual = list(partial), standard(len(partial))
    for choices in ([[axis] for axis in usual], [[H, W, N, C]] * len(axes)):
        for dimension, options in enumerate(choices):
            if axes[dimension] is None:
                axes[dimension] = next((axis for axis in options if axis not in axes), None)
    return tuple(axis for axis in axes if axis is not None)


def packed_like(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, ...]:
    """Strides without gaps or overlaps, in the order of the given ones; these themselves if they are such."""
    packed, step = [0] * len(shape), 1
    for dimension in sorted(range(len(shape)), key=lambda it: (strides[it] or math.inf, shape[it] > 1, -it)):
        packed[dimension], step = step, step * shape[dimension]
    return tuple(packed)


class Builder:
    """What a translation needs beside nodes: the call's tensors, and the machine."""

    def __init__(
        self, target: Target, threads: int, may_use_lanes: bool = False, turns: Turns | None = None
    ) -> None:
        self.target, self.threads, self.may_use_lanes = target, threads, may_use_lanes
        self.turns, self.copies = turns or {}, Copies()
        self.in_lanes: dict[Node, Node] = {}  # the same tensor with an image a lane
        self.transposed: set[Node] = set()  # on the way into or out of that layout
        self.slots = 0
        self.widened: set[Block] = set()
        self.tables: dict[int, torch.Tensor] = {}  # constants, by slot
        self.limits: dict[int, int] = {}  # what the indices in a slot must stay under
        self.updates: list[Store] = []
        self.seeds = 0
        self._seed_block = self.slot()
        self._inputs: dict[object, Input] = {}

    def slot(self) -> Block:
        """Memory whose address each call gives."""
        self.slots += 1
        return Block(0, FIRST_TENSOR + self.slots - 1)

    def tensor(
        self, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype = torch.float32
    ) -> Operand:
        require(dtype in ELEMENTS, f"{dtype} tensors")
        require(all(shape), "an empty tensor")
        turn, block = self.turns.get(self.slots, range(4)), self.slot()
        axes = tuple(turn[axis] for axis in standard(len(shape)))
        if dtype in WIDENED:
            self.widened.add(block)
        view = View(Address(block), Shape(*onto(axes, shape, 1)), onto(axes, strides, 0), ELEMENTS[dtype])
        return Operand(self, self.input(view, onto(axes, packed_like(shape, strides), 0)), axes)

    def input(self, view: View, gradient_strides: Sequence[int]) -> Input:
        """One node for each way in which a tensor is seen, so that its gradients meet in the graph."""
        return self._inputs.setdefault(
            (view.address, view.shape, view.strides), Input(view, gradient_strides)
        )

    def table(self, values: torch.Tensor) -> Input:
        """A constant with the engine's four axes."""
        self.tables[self.slots] = values
        return Input(
            View(Address(self.slot()), Shape(*values.shape), values.stride(), ELEMENTS[values.dtype])
        )

    def seed(self) -> View:
        """64 random bits, new for each call."""
        self.seeds += 1
        return View(Address(self._seed_block, 8 * (self.seeds - 1)), Shape(1, 1, 1, 1), (0, 0, 0, 0), "long")

    def update(self, buffer: Node, value: Node) -> None:
        require(
            isinstance(buffer, Input) and buffer.view.address.block not in self.widened,
            "statistics not in float32",
        )
        assert isinstance(buffer, Input)
        self.updates.append(Store(value, buffer.view))


@dataclass(frozen=True)
class Operand:
    builder: Builder
    node: Node
    axes: Axes

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.node.shape[axis] for axis in self.axes)

    @property
    def rank(self) -> int:
        return len(self.axes)

    def like(self, node: Node, axes: Axes | None = None) -> Operand:
        return Operand(self.builder, node, self.axes if axes is None else axes)

    def on(self, axes: Axes) -> Node:
        """The node with its dimensions on these axes. Only a computed tensor has to be copied for that."""
        require(len(axes) == self.rank, "an input without a batch dimension")
        if all(
            old == new or length == 1 for old, new, length in zip(self.axes, axes, self.shape, strict=True)
        ):
            return self.node
        node, shape = self.node, Shape(*onto(axes, self.shape, 1))
        if isinstance(node, Input):
            strides, gradient = (
                onto(axes, [it[axis] for axis in self.axes], 0)
                for it in (node.view.strides, node.gradient_strides)
            )
            return self.builder.input(View(node.view.address, shape, strides, node.element), gradient)
        read = dense_strides(shape)
        copy = Rearranged(node, onto(self.axes, [read[axis] for axis in axes], 0), shape, read)
        self.builder.copies.note(copy, self.axes, axes)
        return copy

    def indices(self, axes: Axes, limit: int) -> View:
        """The memory of integers, which each call checks to be under the limit."""
        node, limits = self.on(axes), self.builder.limits
        assert isinstance(node, Input)  # no rule computes integers
        limits[slot_of(node.view)] = min(limit, limits.get(slot_of(node.view), limit))
        return node.view

    def permuted(self, order: Sequence[int]) -> Operand:
        return self.like(self.node, tuple(self.axes[dimension] for dimension in order))

    def reshaped(self, shape: Sequence[int], axes: Axes | None = None) -> Operand:
        require(math.prod(shape) == self.node.shape.size, "a reshape to another size")
        long = [(length, axis) for length, axis in zip(self.shape, self.axes, strict=True) if length > 1]
        if [length for length, _ in long] == [length for length in shape if length > 1]:
            remaining = (axis for _, axis in long)
            return self.like(
                self.node, completed([next(remaining) if length > 1 else None for length in shape])
            )
        axes = axes or standard(len(shape))
        node, written = self.node, onto(self.axes, dense_strides(self.shape), 0)
        new, read = Shape(*onto(axes, shape, 1)), onto(axes, dense_strides(shape), 0)
        if isinstance(node, Input | Rearranged) and all(
            node.view.strides[axis] == written[axis] for _, axis in long
        ):
            if isinstance(node, Input):  # the memory is in order already
                return self.like(
                    self.builder.input(View(node.view.address, new, read, node.element), read), axes
                )
            return self.like(Rearranged(node.parents[0], node.written, new, read), axes)
        return self.like(Rearranged(node, written, new, read), axes)


def aligned(*operands: Operand) -> tuple[list[Node], Axes]:
    """Nodes that broadcast as the tensors do. The largest of the least movable keeps its layout."""
    rank = max(operand.rank for operand in operands)
    loose = operands[0].builder.copies.loose
    lead = max(
        operands, key=lambda it: (loose(it.node) is None, not isinstance(it.node, Input), it.node.shape.size)
    )
    kept = [axis if length > 1 else None for axis, length in zip(lead.axes, lead.shape, strict=True)]
    axes = completed([None] * (rank - lead.rank) + kept)
    return [operand.on(axes[rank - operand.rank :]) for operand in operands], axes
