"""A run of calls as one node of autograd, planned and compiled for each set of real shapes that it meets."""

import functools
import logging
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.autograd import forward_ad

from ..codegen.target import Target, UnsupportedError
from ..graph.examples import concrete, example
from ..graph.operand import WIDENED, require
from ..graph.plan import Plan, Signature
from .program import Program

MOST_PROGRAMS = 256  # shapes that a region remembers
MOST_COMPILATIONS = 64  # shapes for which it compiles new kernels


@functools.cache
def notice(reason: str) -> None:
    """Says once that PyTorch does the engine's work."""
    logging.getLogger("striate.engine").warning("Striate's engine leaves this to PyTorch: %s.", reason)


class Region:
    def __init__(self, module: fx.GraphModule, tensors: int, target: Target) -> None:
        self.__name__ = "striate_region"  # for the code that FX writes
        self.module, self._tensors, self.target = module, tensors, target
        examples = [
            it
            for node in module.graph.output_node().all_input_nodes
            if isinstance(it := example(node), Tensor)
        ]
        self._strides = [[concrete(stride) for stride in it.stride()] for it in examples]
        self._dtypes = [it.dtype for it in examples]
        self._kernels: set[Hashable] = set()
        self._compilations = 0
        self._program = functools.lru_cache(MOST_PROGRAMS)(self._build)

    def __call__(self, *args: Any) -> list[Any]:
        """Takes the tensors first, and then any numbers."""
        tensors = [it.float() if it.dtype in WIDENED else it for it in args[: self._tensors]]
        learning = torch.is_grad_enabled()
        signatures = tuple(
            [(it.shape, it.stride(), it.dtype, learning and it.requires_grad) for it in tensors]
        )
        transformed = torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0
        program = (
            None if transformed else self._program(signatures, args[self._tensors :], torch.get_num_threads())
        )
        if program is None:
            return self.module(*args)
        outputs = Native.apply(program, *tensors) if program.gradients else program.forward(tensors)[0]
        results = (
            it if dtype is torch.float32 else it.to(dtype)
            for it, dtype in zip(outputs, self._dtypes, strict=True)
        )
        return [next(results) if number is None else number for number in program.numbers]

    def _build(self, signatures: tuple[Any, ...], numbers: tuple[Any, ...], threads: int) -> Program | None:
        inputs = [*(Signature(tuple(shape), *rest) for shape, *rest in signatures), *numbers]
        try:
            program = Program(Plan(self.module.graph, inputs, self._strides, self.target, threads))
            if not program.kernels <= self._kernels:
                require(self._compilations < MOST_COMPILATIONS, "input shapes that keep changing")
                self._compilations += 1
                self._kernels |= program.kernels
        except (UnsupportedError, RecursionError) as error:
            notice(str(error))
            return None
        program.compile(self.target)
        return program


@functools.cache
def hide_backward_from_dynamo() -> None:
    """Compiled code may call `backward`. A decorator would import Dynamo for those who never use it."""
    Native.backward = staticmethod(torch.compiler.disable(Native.backward))  # type: ignore[method-assign]


def _layouts(tensors: Sequence[Tensor]) -> list[object]:
    return [(it.shape, it.stride(), it.dtype) for it in tensors]


class Native(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, program: Program, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs, kept = program.forward(inputs)
        ctx.program, ctx.inputs, ctx.layouts = program, len(inputs), _layouts(kept)
        ctx.save_for_backward(*kept)
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(
            *(it for it, reach in zip(outputs, program.reach, strict=True) if not reach)
        )
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *deltas: Tensor | None) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError(
                "Striate's engine has no second derivatives (create_graph=True). "
                "Call the model itself, not its compiled form, where you need them."
            )
        program: Program = ctx.program
        if _layouts(kept := ctx.saved_tensors) != ctx.layouts:
            raise RuntimeError(
                "A tensor saved for the backward pass has changed its shape, strides or dtype."
            )
        reached = set().union(
            *(reach for reach, it in zip(program.reach, deltas, strict=True) if it is not None)
        )
        totals: list[Tensor | None] = [None] * ctx.inputs
        for (i, _), gradient in zip(program.gradients, program.backward(kept, deltas), strict=True):
            if i in reached:
                totals[i] = gradient if (earlier := totals[i]) is None else earlier.add_(gradient)
        return None, *totals
