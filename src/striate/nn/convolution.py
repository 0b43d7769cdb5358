"""Convolution layers: fully connected between maps, or through a connection table."""

import math
from collections.abc import Sequence
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import check_choice
from ._sizes import Size, per_axis
from .tables import Table, check_table

MODES = ("narrow", "wide", "equal")


class Convolution(nn.Module):
    """What all the convolutions share. They differ in how `weight` makes the kernels.

    For an input of length n and a kernel of length m, the output has length n - m + 1 in `mode`
    "narrow", n + m - 1 in "wide" and n in "equal". `flip=True` is true convolution; `flip=False` is
    correlation, which `torch.nn.Conv2d` computes.
    """

    axes: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        fan_in: Sequence[int] | int,
        kernels: Sequence[int],
        mode: str,
        flip: bool,
        bias: bool,
    ) -> None:
        """`weight` holds an array of kernels shaped `kernels`; the outputs of each sum `fan_in` maps."""
        super().__init__()
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size = per_axis("kernel_size", kernel_size, self.axes)
        check_choice("mode", mode, MODES)
        self.mode, self.flip = mode, flip
        if mode == "equal" and any(length % 2 == 0 for length in self.kernel_size):
            raise ValueError(f"Equal-length convolution needs odd kernel sizes, not {self.kernel_size}.")
        self.padding = tuple({"narrow": 0, "wide": m - 1, "equal": m // 2}[mode] for m in self.kernel_size)

        # Uniform with variance 1 / fan-in, so that a unit's input starts with variance 1.
        bound = (3 / (torch.tensor(fan_in, device="cpu") * math.prod(self.kernel_size))).sqrt()
        self.weight = nn.Parameter(torch.empty(*kernels, *self.kernel_size).uniform_(-1, 1))
        self.weight.data.mul_(bound.view(-1, *[1] * self.axes).to(self.weight.device))
        self.bias = nn.Parameter(torch.zeros(out_channels)) if bias else None

    def kernels(self) -> Tensor:
        """A kernel for every pair of maps, shaped (outputs, inputs, *kernel_size)."""
        return self.weight

    def links(self) -> int:
        """How many pairs of an input and an output map are connected."""
        return self.in_channels * self.out_channels

    def convolve(self, x: Tensor, kernels: Tensor, bias: Tensor | None) -> Tensor:
        """This layer's kind of convolution, with any kernels."""
        if self.flip:
            kernels = kernels.flip(list(range(-self.axes, 0)))
        correlate = F.conv1d if self.axes == 1 else F.conv2d
        return correlate(x, kernels, bias, padding=self.padding)

    def forward(self, x: Tensor) -> Tensor:
        return self.convolve(x, self.kernels(), self.bias)

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, "
            f"mode={self.mode!r}, flip={self.flip}"
        )


class _Conv(Convolution):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        *,
        mode: str = "narrow",
        flip: bool = True,
        bias: bool = True,
    ) -> None:
        kernels = (out_channels, in_channels)
        super().__init__(in_channels, out_channels, kernel_size, in_channels, kernels, mode, flip, bias)


class Conv1d(_Conv):
    """Narrow, wide or equal-length convolution of (batch, maps, length). See `Convolution`."""

    axes = 1


class Conv2d(_Conv):
    """Narrow, wide or equal-length convolution of (batch, maps, height, width). See `Convolution`."""

    axes = 2


class TableConvolution(Convolution):
    """A convolution in which output map j reads only the input maps `table[j]`.

    `weight` holds the connected kernels alone: kernel k leads from map `sources[k]` to `targets[k]`.
    """

    sources: Tensor
    targets: Tensor

    def __init__(
        self,
        in_channels: int,
        table: Table,
        kernel_size: Size,
        *,
        mode: str = "narrow",
        flip: bool = True,
        bias: bool = True,
    ) -> None:
        check_table(table, in_channels)
        targets = [target for target, row in enumerate(table) for _ in row]
        fan_in = [len(table[target]) for target in targets]
        super().__init__(in_channels, len(table), kernel_size, fan_in, [len(targets)], mode, flip, bias)
        self.register_buffer("sources", torch.tensor([source for row in table for source in row]))
        self.register_buffer("targets", torch.tensor(targets))

    def table(self) -> Table:
        """For each output map, the input maps that it reads."""
        return tuple(tuple(self.sources[self.targets == j].tolist()) for j in range(self.out_channels))

    def kernels(self) -> Tensor:
        blank = self.weight.new_zeros(self.out_channels, self.in_channels, *self.kernel_size)
        return blank.index_put((self.targets, self.sources), self.weight)

    def links(self) -> int:
        return len(self.weight)


class TableConv1d(TableConvolution):
    """`TableConvolution` of (batch, maps, length)."""

    axes = 1


class TableConv2d(TableConvolution):
    """`TableConvolution` of (batch, maps, height, width)."""

    axes = 2
