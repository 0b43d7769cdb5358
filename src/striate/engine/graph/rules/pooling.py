"""Pooling, enlarging, and reductions over whole dimensions."""

import functools
from collections.abc import Sequence

import torch
import torch.nn.functional as F

from ...kernels.k_max import KMax
from ...kernels.node import Derived, Function, Gradients, Node
from ...kernels.pooling import Pool, Window, max_pool
from ...kernels.reduction import total
from ...kernels.view import H, Shape, W
from ..operand import Operand, completed, onto, require, standard
from .registry import Size, pair, rule
from .resampling import resample

_EQUAL = Function("equal", lambda a, b: a.like(1).where(a.equals(b), 0.0))


def _window(size: int, stride: int, padding: int, length: int, ceil_mode: bool) -> Window:
    if size == length and not padding:
        return Window.whole(length)
    count = (length + 2 * padding - size + (stride - 1) * ceil_mode) // stride + 1
    count -= (count - 1) * stride >= length + padding  # a window must start inside
    require(count > 0, "a window larger than its input")
    return Window(size, stride, padding, length, count)


def _windows(
    x: Node, rank: int, size: Size, stride: Size | None, padding: Size, ceil_mode: bool
) -> list[Window]:
    settings = zip(
        pair(size, rank, 1),
        pair(stride or size, rank, 1),
        pair(padding, rank, 0),
        x.shape[H : W + 1],
        strict=True,
    )
    return [_window(*setting, ceil_mode) for setting in settings]


def _max_pool(
    rank: int,
    input: Operand,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Operand:
    require(pair(dilation, rank, 1) == (1, 1) and not return_indices, "dilation or indices")
    x = input.on(standard(rank))
    return input.like(
        max_pool(x, *_windows(x, rank, kernel_size, stride, padding, ceil_mode)), standard(rank)
    )


def _avg_pool(
    rank: int,
    input: Operand,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Operand:
    x = input.on(standard(rank))
    rows, columns = _windows(x, rank, kernel_size, stride, padding, ceil_mode)
    whole = rows.size == rows.length and columns.size == columns.length and rows.inside and columns.inside
    sums = total(x, x.shape._replace(height=1, width=1)) if whole else Pool(x, rows, columns, maximum=False)
    down, across = (
        [_cells(window, i, count_include_pad) for i in range(window.count)] for window in (rows, columns)
    )
    if divisor_override or len({*down}) == len({*across}) == 1:
        divisor = divisor_override or down[0] * across[0]
        return input.like(sums if divisor == 1 else sums / divisor, standard(rank))
    shares = torch.tensor(
        [[[[1 / (y * x)] for x in across] for y in down]], dtype=torch.float32, device="cpu"
    )
    return input.like(sums * input.builder.table(shares), standard(rank))


def _cells(window: Window, index: int, with_padding: bool) -> int:
    start, margin = index * window.stride - window.padding, window.padding * with_padding
    return min(start + window.size, window.length + margin) - max(start, -margin)


def _adaptive(
    maximum: bool, rank: int, input: Operand, output_size: Size, return_indices: bool = False
) -> Operand:
    require(input.rank == rank and not return_indices, "indices, or no batch dimension")
    lengths = input.shape[2:]
    counts = [count or length for count, length in zip(pair(output_size, rank, 1), lengths, strict=False)]
    if any(length % count for length, count in zip(lengths, counts, strict=True)):
        require(not maximum, "uneven windows")
        return resample(
            input, [functools.partial(F.adaptive_avg_pool1d, output_size=count) for count in counts]
        )
    sizes = [length // count for length, count in zip(lengths, counts, strict=True)]
    return input if max(sizes) == 1 else (_max_pool if maximum else _avg_pool)(rank, input, sizes)


for _rank, _suffix in ((3, "pool1d"), (4, "pool2d")):
    rule(f"max_{_suffix}", "heavy")(functools.partial(_max_pool, _rank))
    rule(f"avg_{_suffix}", "heavy")(functools.partial(_avg_pool, _rank))
    rule(f"adaptive_max_{_suffix}", "heavy", functional_only=True)(functools.partial(_adaptive, True, _rank))
    rule(f"adaptive_avg_{_suffix}", "heavy")(functools.partial(_adaptive, False, _rank))


def _dimensions(input: Operand, dim: Size | None) -> list[int]:
    require(input.rank and not isinstance(dim, Operand), "a scalar, or the maximum of two tensors")
    dims = [dim] if isinstance(dim, int) else dim or range(input.rank)
    return [it % input.rank for it in dims]


def _reduced(input: Operand, node: Node, dims: Sequence[int], keepdim: bool) -> Operand:
    return input.like(node, tuple(axis for i, axis in enumerate(input.axes) if keepdim or i not in dims))


@rule("sum")
def summed(input: Operand, dim: Size | None = None, keepdim: bool = False) -> Operand:
    dims = _dimensions(input, dim)
    shape = Shape(*onto(input.axes, [1 if i in dims else length for i, length in enumerate(input.shape)], 1))
    return _reduced(input, total(input.node, shape), dims, keepdim)


@rule("mean")
def mean(input: Operand, dim: Size | None = None, keepdim: bool = False) -> Operand:
    sums = summed(input, dim, keepdim)
    return sums.like(sums.node / (input.node.shape.size / sums.node.shape.size))


def _largest(input: Operand, dims: Sequence[int]) -> tuple[Operand, list[Window]]:
    """The input with these dimensions as its rows or columns, and the windows that cover them."""
    require(len(dims) <= 2, "a maximum over more than two dimensions")
    if not {input.axes[dim] for dim in dims} <= {H, W}:
        moved = dict(zip(dims, (H, W), strict=False))
        axes = completed([moved.get(i) for i in range(input.rank)])
        input = input.like(input.on(axes), axes)
    covered, shape = [input.axes[dim] for dim in dims], input.node.shape
    return input, [
        Window.whole(shape[it]) if it in covered else Window(1, 1, 0, shape[it], shape[it]) for it in (H, W)
    ]


@rule("max")
def maximum(input: Operand, dim: int, keepdim: bool = False) -> tuple[Operand, None]:
    """Gives no positions: a graph that uses them keeps this in PyTorch."""
    input, windows = _largest(input, dims := _dimensions(input, dim))
    return _reduced(input, max_pool(input.node, *windows), dims, keepdim), None


@rule("k_max", "heavy")
def k_max(input: Operand, k: int, dim: int) -> Operand:
    (dim,) = _dimensions(input, dim)
    require(0 < k <= input.shape[dim], "an empty tensor")
    axes = (
        input.axes
        if input.axes[dim] == H
        else completed([H if i == dim else None for i in range(input.rank)])
    )
    return input.like(KMax(input.on(axes), k), axes)


@rule("amax")
def amax(input: Operand, dim: Size | None = None, keepdim: bool = False) -> Operand:
    input, (rows, columns) = _largest(input, dims := _dimensions(input, dim))
    x = input.node
    largest = Pool(x, rows, columns, maximum=True)

    def shared_by_equals(delta: Node) -> Gradients:
        winners = _EQUAL(x, largest)
        return [winners * (delta / total(winners, largest.shape))]

    return _reduced(input, Derived(largest, [x], shared_by_equals), dims, keepdim)
