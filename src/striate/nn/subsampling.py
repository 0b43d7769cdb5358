"""Pooling with a trainable gain and bias."""

import math
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import check_choice
from ._sizes import Size, per_axis

REDUCTIONS = ("sum", "mean", "max")


class Subsampling(nn.Module):
    """gain * down(x) + bias, with a gain and a bias for each map.

    `down` is the sum, mean or maximum of each window. Windows overlap if `stride` is below `window`.
    The gain starts at 1, or at 1 / area for sums, which keeps the maps' scale.
    """

    axes: ClassVar[int]

    def __init__(
        self, channels: int, window: Size = 2, stride: Size | None = None, reduce: str = "sum"
    ) -> None:
        super().__init__()
        self.window = per_axis("window", window, self.axes)
        self.stride = self.window if stride is None else per_axis("stride", stride, self.axes)
        check_choice("reduction", reduce, REDUCTIONS)
        self.reduce = reduce
        self.area = math.prod(self.window)
        shape = (channels, *[1] * self.axes)
        self.gain = nn.Parameter(torch.full(shape, 1 / self.area if reduce == "sum" else 1.0))
        self.bias = nn.Parameter(torch.zeros(shape))

    def down(self, x: Tensor) -> Tensor:
        """Reduce each window to one value."""
        maximum, mean = (F.max_pool1d, F.avg_pool1d) if self.axes == 1 else (F.max_pool2d, F.avg_pool2d)
        pooled = (maximum if self.reduce == "max" else mean)(x, self.window, self.stride)
        return pooled * self.area if self.reduce == "sum" else pooled  # ONNX would ignore `divisor_override`

    def forward(self, x: Tensor) -> Tensor:
        return self.down(x) * self.gain + self.bias

    def extra_repr(self) -> str:
        return f"{len(self.gain)}, window={self.window}, stride={self.stride}, reduce={self.reduce!r}"


class Subsample1d(Subsampling):
    """`Subsampling` of (batch, maps, length)."""

    axes = 1


class Subsample2d(Subsampling):
    """`Subsampling` of (batch, maps, height, width)."""

    axes = 2
