"""Interpolation, padding and other linear maps along rows and columns. PyTorch supplies each matrix."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from ...kernels.layout import Padded
from ...kernels.pooling import Unpool, Window
from ...kernels.resampling import Resample, Taps
from ...kernels.view import H, W
from ..operand import Builder, Operand, require, standard
from .registry import Size, rule

LONGEST = 2048  # the matrix is first found as a dense one
type AlongLast = Callable[[torch.Tensor], torch.Tensor]


def _taps(builder: Builder, matrix: torch.Tensor) -> Taps:
    count = max(1, int(matrix.count_nonzero(1).max()))
    positions = matrix.abs().topk(count).indices
    return Taps(
        *(builder.table(it[None, :, :, None]).view for it in (positions, matrix.gather(1, positions)))
    )


def resample(input: Operand, maps: Sequence[AlongLast]) -> Operand:
    """Takes a map for the rows and one for the columns, each a function of a (1, channels, length) tensor."""
    x, builder = input.on(axes := standard(input.rank)), input.builder
    for axis, function in reversed(list(zip((H, W), maps, strict=False))):
        require(x.shape[axis] <= LONGEST, f"resampling more than {LONGEST} positions")
        with torch.autocast("cpu", enabled=False):
            transposed = function(torch.eye(x.shape[axis], dtype=torch.float32, device="cpu")[None])[0]
            x = Resample(x, axis, _taps(builder, transposed.T), _taps(builder, transposed))
    return input.like(x, axes)


def _each(setting: float | Sequence[float] | None, input: Operand) -> list[Any]:
    return list(setting) if isinstance(setting, Sequence) else [setting] * (input.rank - 2)


@rule("interpolate")
def interpolate(
    input: Operand,
    size: Size | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Operand:
    settings = list(zip(_each(size, input), _each(scale_factor, input), strict=True))
    require(all(isinstance(new or scale, int | float) for new, scale in settings), "a tensor as a size")
    factors = [scale or new / old for (new, scale), old in zip(settings, input.shape[2:], strict=True)]
    if mode.startswith("nearest") and all(factor == int(factor) for factor in factors):
        x = input.on(axes := standard(input.rank))
        repeats = zip(map(int, [*factors, 1]), x.shape[H : W + 1], strict=False)
        rows, columns = (Window(by, by, 0, by * length, length) for by, length in repeats)
        return input.like(Unpool(x, rows, columns), axes)

    def along(new: int | None, scale: float | None, x: torch.Tensor) -> torch.Tensor:
        # In 2-D the other axis is a single row, which stays one.
        row = [1] * (input.rank - 3)
        sizes, scales = [*row, new] if new else None, [*row, scale] if scale else None
        lines = x[:, :, None] if input.rank == 4 else x
        return F.interpolate(
            lines, sizes, scales, mode, align_corners, recompute_scale_factor, antialias
        ).flatten(2)

    return resample(input, [partial(along, *setting) for setting in settings])


@rule("pad")
def pad(input: Operand, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Operand:
    pairs = list(zip(pad[::2], pad[1::2], strict=True))
    if mode != "constant":
        require(len(pairs) == input.rank - 2, "an input without a batch dimension")
        return resample(input, [partial(F.pad, pad=pair, mode=mode) for pair in reversed(pairs)])
    require(min(pad, default=0) >= 0, "negative padding")
    node = input.node
    for axis, (before, after) in zip(reversed(input.axes), pairs, strict=False):
        node = Padded(node, axis, before, after, value or 0) if before or after else node
    return input.like(node)
