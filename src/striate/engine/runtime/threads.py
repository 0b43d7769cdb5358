"""Runs a pass as one native call, on PyTorch's own threads: a second pool would fight them."""

import ctypes
import functools
from collections.abc import Callable
from pathlib import Path

import torch
from llvmlite import ir

from ..codegen.kernel import TASK_FUNCTION, Kernel
from ..codegen.scalars import I64
from ..codegen.target import Target, UnsupportedError
from ..codegen.vectors import I32, POINTER
from .cache import function_addresses

PARALLEL_FOR = ir.FunctionType(I32, [I64, I64, I64, POINTER, POINTER])


@functools.cache
def parallel_for() -> int:
    """The address of `torch_parallel_for`, which is part of PyTorch's stable C interface."""
    for library in (Path(torch.__file__).parent / "lib").glob("*torch_cpu.*"):
        if library.suffix != ".lib" and (
            function := getattr(ctypes.CDLL(str(library)), "torch_parallel_for", None)
        ):
            return ctypes.cast(function, ctypes.c_void_p).value or 0
    raise UnsupportedError("this build of PyTorch does not share its threads")


def _emit_driver(name: str, target: Target) -> ir.Module:
    """Runs a range of stages. The context holds `parallel_for`, the table of records, then the bases."""
    k = Kernel(name, target)
    builder, context = k.builder, k.stack(2, "long")
    builder.store((k.context + 2).raw, (context + 1).raw)
    for stage in k.loop(k.end, 1, k.first):
        table = k.follow(k.context + 1)
        record = table + (table + stage).index()
        builder.store(record.raw, context.raw)
        function, tasks = k.follow(record).raw, (record + 1).index()
        for _ in k.when(tasks <= 1):
            builder.call(
                builder.inttoptr(record.index().raw, TASK_FUNCTION.as_pointer()),
                [I64(0), tasks.raw, context.raw],
            )
        for _ in k.when(tasks > 1):
            spread = builder.inttoptr(k.context.index().raw, PARALLEL_FOR.as_pointer())
            builder.call(spread, [I64(0), tasks.raw, I64(1), function, context.raw])
    builder.ret_void()
    return k.module


@functools.cache
def driver(target: Target) -> Callable[[int, int, int], None]:
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
    return signature(function_addresses({"driver": _emit_driver}, target)["driver"])
