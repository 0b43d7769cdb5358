"""From one run of calls and the real shapes of its inputs to the stages of both passes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import fx

from ..codegen.stage import Address
from ..codegen.target import Target
from ..kernels.layout import Input
from ..kernels.node import Constant, Node, Store, labelled
from ..kernels.view import View
from .fusion import Fusion
from .gradient import backward, depending
from .lanes import lanes_pay
from .memory import slot_of
from .operand import Builder, Operand, onto, packed_like
from .schedule import Schedule
from .translate import translate


class Signature(NamedTuple):
    """All of an input tensor that a plan depends on."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    requires_grad: bool


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Plan:
    """A call's slots hold, in order: seeds, input tensors, constant tables, outputs, deltas, gradients."""

    def __init__(
        self,
        graph: fx.Graph,
        inputs: Sequence[Any],
        strides: Sequence[Sequence[int]],
        target: Target,
        threads: int,
    ) -> None:
        """`strides` are those that PyTorch gave each output tensor, at any size: their order is kept."""
        tensors = [it for it in inputs if isinstance(it, Signature)]
        outputs = self._translate(graph, inputs, Builder(target, threads, True))
        if turns := self.builder.copies.turns:  # as for sequences that come as (batch, length, features)
            outputs = self._translate(graph, inputs, Builder(target, threads, True, turns))
        if not lanes_pay(self.builder, [*(output.node for output in outputs), *self.builder.updates]):
            outputs = self._translate(graph, inputs, Builder(target, threads, False, turns))
        builder = self.builder
        self.outputs = [
            Layout(it.shape, packed_like(it.shape, order)) for it, order in zip(outputs, strides, strict=True)
        ]
        stores = builder.updates + [
            self._store(it.node, self._view(it, layout))
            for it, layout in zip(outputs, self.outputs, strict=True)
        ]

        def is_variable(node: Node) -> bool:
            return (
                isinstance(node, Input)
                and 0 < slot_of(node.view) <= len(tensors)
                and tensors[slot_of(node.view) - 1].requires_grad
            )

        # For each output, the input tensors that its gradient reaches.
        self.reach = [
            {slot_of(it.view) - 1 for it in depending([output.node], is_variable) if isinstance(it, Input)}
            for output in outputs
        ]
        turn = Constant(0).order
        deltas = [
            (it.node, Input(self._view(it, layout))) for it, layout in zip(outputs, self.outputs, strict=True)
        ]
        path = depending((output.node for output in outputs), is_variable)
        self.gradients: list[tuple[int, Layout]] = []  # which input, and how it is laid out
        gradient_stores = []
        for node, gradient in backward(
            [pair for pair, reach in zip(deltas, self.reach, strict=True) if reach], path
        ).items():
            assert isinstance(node, Input)
            shape, given, *_ = tensors[slot_of(node.view) - 1]
            self.gradients.append((slot_of(node.view) - 1, Layout(shape, packed_like(shape, given))))
            gradient_stores.append(
                self._store(gradient, View(Address(builder.slot()), node.shape, node.gradient_strides))
            )
        schedule = Schedule(Fusion(stores, gradient_stores, turn), target, threads)
        self.forward, self.backward = schedule.forward, schedule.backward

    def _translate(self, graph: fx.Graph, inputs: Sequence[Any], builder: Builder) -> list[Operand]:
        operands = [builder.tensor(*it[:3]) if isinstance(it, Signature) else it for it in inputs]
        self.builder, self.results = builder, translate(graph, operands)
        return [result for result in self.results if isinstance(result, Operand)]

    def _view(self, operand: Operand, layout: Layout) -> View:
        return View(Address(self.builder.slot()), operand.node.shape, onto(operand.axes, layout.strides, 0))

    @staticmethod
    def _store(node: Node, view: View) -> Store:
        with labelled(node.label):
            return Store(node, view)
