"""A network that learns CIFAR-10 in few epochs.

After Jordan (2024), "94% on CIFAR-10 in 3.29 seconds on a single GPU". Two of the paper's training
methods are built into the layers here, so that an ordinary loop and optimiser get their benefit:
the whitening of 2 x 2 patches, and the high learning rate of the batch-norm biases.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from .architecture import Architecture, Recipe
from .parts import chain, conv

_MOMENTUM = 0.4  # of the running statistics, which must keep up with a short run


def _cosine_basis(length: int) -> NDArray[np.float64]:
    """The orthonormal discrete cosine transform, a frequency a row."""
    waves = np.cos(np.pi / length * np.outer(steps := np.arange(length), steps + 0.5))
    return waves / np.linalg.norm(waves, axis=1, keepdims=True)


class PatchSpectrum(nn.Module):
    """The cosine transform of each 2 x 2 patch, across space and colour, and its negative.

    In photos these components are nearly uncorrelated, so a batch norm after them whitens the
    patches. The paper uses the training set's principal components to the same end.
    """

    kernels: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        space, colour = _cosine_basis(2), _cosine_basis(channels)
        basis = np.einsum("ai,bj,ck->abcijk", colour, space, space).reshape(-1, channels, 2, 2)
        self.register_buffer("kernels", torch.tensor(np.concatenate([basis, -basis]), dtype=torch.float32))

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.kernels)


class ShiftNorm(nn.BatchNorm2d):
    """Batch norm with no gain. Its bias is multiplied by `boost`, so SGD moves it boost^2 times as fast."""

    def __init__(self, channels: int, boost: float = 8.0, eps: float = 1e-5) -> None:
        super().__init__(channels, eps, momentum=_MOMENTUM, affine=False)
        self.shift, self.boost = nn.Parameter(torch.zeros(channels)), boost

    def forward(self, x: Tensor) -> Tensor:
        bias = self.boost * self.shift
        return F.batch_norm(
            x, self.running_mean, self.running_var, None, bias, self.training, _MOMENTUM, self.eps
        )


class Scale(nn.Module):
    """Multiplies by a constant."""

    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, x: Tensor) -> Tensor:
        return x * self.factor


def _near_identity(inputs: int, outputs: int) -> nn.Conv2d:
    """A convolution whose first outputs start as copies of its inputs."""
    layer = conv(inputs, outputs, 3)
    nn.init.dirac_(layer.weight[:inputs])
    return layer


def _stage(inputs: int, outputs: int) -> nn.Sequential:
    return chain(
        conv1=_near_identity(inputs, outputs),
        pool=nn.MaxPool2d(2),
        norm1=ShiftNorm(outputs),
        gelu1=nn.GELU(),
        conv2=_near_identity(outputs, outputs),
        norm2=ShiftNorm(outputs),
        gelu2=nn.GELU(),
    )


def airbench(
    channels: int = 3, size: int = 32, classes: int = 10, widths: Sequence[int] = (64, 256, 256)
) -> nn.Sequential:
    return chain(
        spectrum=PatchSpectrum(channels),
        whiten=ShiftNorm(8 * channels, boost=1.0, eps=5e-4),
        gelu=nn.GELU(),
        stages=nn.Sequential(*map(_stage, (8 * channels, *widths[:-1]), widths, strict=True)),
        pool=nn.MaxPool2d((size - 1) // 8),  # over the whole map
        flatten=nn.Flatten(),
        fc=nn.Linear(widths[-1], classes, bias=False),
        scale=Scale(1 / 9),
    )


_MUON = Recipe(
    "muon",
    0.4,
    epochs=10,
    batch_size=512,
    weight_decay=1.3e-3,
    label_smoothing=0.2,
    augment="crop",
    schedule="linear",
)

_AIRBENCH = Architecture(
    "A wide, shallow network that learns small photos in few epochs",
    airbench,
    channels=3,
    size=32,
    classes=10,
    min_size=9,
    recipes=(_MUON, replace(_MUON, optimizer="sgd", lr=0.26, batch_size=256)),
)

ARCHITECTURES = {
    "airbench": _AIRBENCH,
    "airbench-wide": replace(
        _AIRBENCH,
        summary="The same with more maps: the recipe for CIFAR-10",
        build=partial(airbench, widths=(128, 320, 320)),
    ),
}
