"""A plan, compiled: two tables of stages that one native call each runs."""

import itertools
import time
from array import array
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import cast

import torch

from ..codegen.stage import Address, Stage, words
from ..codegen.target import Target
from ..graph.memory import FIRST_TENSOR, place
from ..graph.operand import Operand
from ..graph.plan import Layout, Plan
from .cache import function_addresses
from .pool import POOL
from .threads import driver, parallel_for

# If set, stages run one by one, and it is told each one's label and seconds.
observer: list[Callable[[str, float], None]] = []
_address = torch.Tensor.data_ptr


class Pass:
    def __init__(self, name: str, stages: Sequence[Stage]) -> None:
        self.name, self.stages = name, stages
        self.parts = [stage.separate() for stage in stages]
        self.blocks = [
            [it.block for it in arguments if isinstance(it, Address)] for _, arguments in self.parts
        ]

    def link(self, functions: Mapping[Hashable, int], target: Target) -> None:
        records = [
            [functions[key], cast(int, stage.tasks), *itertools.chain(*map(words, arguments))]
            for stage, (key, arguments) in zip(self.stages, self.parts, strict=True)
        ]
        starts = itertools.accumulate(map(len, records[:-1]), initial=len(records))
        self._table = array("q", itertools.chain(starts, *records))
        self._header, self._driver = [parallel_for(), self._table.buffer_info()[0]], driver(target)
        self.labels = [f"{self.name} {stage.label}" for stage in self.stages]
        del self.stages, self.parts, self.blocks

    def run(self, saved: int, scratch: int, tensors: list[int]) -> None:
        """Takes the saved arena's address, the bytes of scratch needed, and the tensors' addresses."""
        memory = POOL.take(scratch)
        context = array("q", [*self._header, saved, memory.address, *tensors])
        try:
            if not observer:
                self._driver(0, len(self.labels), context.buffer_info()[0])
                return
            for i, label in enumerate(self.labels):
                start = time.perf_counter()
                self._driver(i, i + 1, context.buffer_info()[0])
                observer[-1](label, time.perf_counter() - start)
        finally:
            POOL.give_back(memory)


def compile_passes(passes: Sequence[Pass], target: Target) -> None:
    """Together, so that all their kernels can be assembled at once."""
    emitters = {
        key: stage.module for it in passes for stage, (key, _) in zip(it.stages, it.parts, strict=True)
    }
    functions = function_addresses(emitters, target)
    for it in passes:
        it.link(functions, target)


class Program:
    def __init__(self, plan: Plan) -> None:
        builder = plan.builder
        self._forward, self._backward = Pass("forward", plan.forward), Pass("backward", plan.backward)
        self.kernels = frozenset(key for it in (self._forward, self._backward) for key, _ in it.parts)
        saved, self._scratch = place(self._forward.blocks, self._backward.blocks)
        self._saved = Layout((saved // 4 + 16,), (1,))
        self._seeds, self._limits, self._tables = builder.seeds, builder.limits, list(builder.tables.values())
        self.outputs, self.reach, self.gradients = plan.outputs, plan.reach, plan.gradients
        self.numbers = [None if isinstance(it, Operand) else it for it in plan.results]
        self._given = builder.slots - 2 * len(self.outputs) - len(self.gradients)
        read_again = {block.base - FIRST_TENSOR for blocks in self._backward.blocks for block in blocks}
        self._kept = [slot for slot in range(self._given) if slot in read_again]

    def compile(self, target: Target) -> None:
        compile_passes([self._forward, self._backward], target)

    def forward(self, inputs: Sequence[torch.Tensor]) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        """The outputs, and what `backward` will need."""
        for slot, limit in self._limits.items():
            low, high = torch.aminmax(inputs[slot - 1])
            if low.item() < 0 or high.item() >= limit:
                raise IndexError(f"index out of range: {low} to {high} are not all under {limit}")
        saved = POOL.tensor(*self._saved)
        seeds = torch.empty(self._seeds, dtype=torch.int64, device="cpu").random_() if self._seeds else saved
        given, outputs = [seeds, *inputs, *self._tables], [POOL.tensor(*layout) for layout in self.outputs]
        self._forward.run(saved.data_ptr(), self._scratch, [*map(_address, given + outputs)])
        return outputs, [saved, *(given[slot] for slot in self._kept)]

    def backward(
        self, kept: Sequence[torch.Tensor], deltas: Sequence[torch.Tensor | None]
    ) -> list[torch.Tensor]:
        """One tensor for each of `gradients`."""
        given = [0] * (self._given + len(self.outputs))
        for slot, tensor in zip(self._kept, kept[1:], strict=True):
            given[slot] = tensor.data_ptr()
        laid_out = list(map(_conform, deltas, self.outputs, strict=True))
        gradients = [POOL.tensor(*layout) for _, layout in self.gradients]
        self._backward.run(kept[0].data_ptr(), self._scratch, [*given, *map(_address, laid_out + gradients)])
        return gradients


def _conform(delta: torch.Tensor | None, layout: Layout) -> torch.Tensor:
    if delta is None:
        return POOL.tensor(*layout).zero_()
    if not torch._C._has_storage(delta):
        raise RuntimeError(
            "Striate's engine has no batched gradients (is_grads_batched=True, vectorize=True). "
            "Call the model itself, not its compiled form, where you need them."
        )
    plain = delta.stride() == layout.strides and not delta.is_neg() and not delta._is_zerotensor()
    return delta if plain else POOL.tensor(*layout).copy_(delta)
