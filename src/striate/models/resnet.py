"""Residual networks for CIFAR and for ImageNet (He, Zhang, Ren and Sun 2016)."""

from collections.abc import Callable, Sequence
from functools import partial

import torch.nn.functional as F
from torch import Tensor, nn

from ..nn import Residual
from .architecture import ADAM_WITH_BATCH_NORM, SGD_WITH_BATCH_NORM, Architecture, imagenet_network
from .parts import GlobalMean, chain, conv, he_initialised

type Maker = Callable[[int, int, int], nn.Module]  # (inputs, outputs, stride)

_FEW_BLOCKS = 9
_IMAGENET_BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}


class ZeroPadShortcut(nn.Module):
    """The shortcut with no parameters: it subsamples, and appends maps of zeros."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.extra, self.stride = outputs - inputs, stride

    def forward(self, x: Tensor) -> Tensor:
        return F.pad(x[:, :, :: self.stride, :: self.stride], (0, 0, 0, 0, 0, self.extra))


def _projection(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    return nn.Sequential(conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))


def _basic(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    return chain(
        conv1=conv(inputs, outputs, 3, stride),
        bn1=nn.BatchNorm2d(outputs),
        relu1=nn.ReLU(),
        conv2=conv(outputs, outputs, 3),
        bn2=nn.BatchNorm2d(outputs),
    )


def _bottleneck(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    """The stride is on the 3 x 3 convolution, where the pretrained weights have it, not on the first."""
    width = outputs // 4
    return chain(
        conv1=conv(inputs, width, 1),
        bn1=nn.BatchNorm2d(width),
        relu1=nn.ReLU(),
        conv2=conv(width, width, 3, stride),
        bn2=nn.BatchNorm2d(width),
        relu2=nn.ReLU(),
        conv3=conv(width, outputs, 1),
        bn3=nn.BatchNorm2d(outputs),
    )


class Block(Residual):
    """A residual sum, then a ReLU."""

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(super().forward(x))


def _stages(
    channels: int,
    width: int,
    blocks: Sequence[int],
    branch: Maker,
    shortcut: Maker,
) -> dict[str, nn.Module]:
    """Stages of blocks. Each stage after the first halves the maps' size and doubles their number."""
    stages: dict[str, nn.Module] = {}
    for stage, count in enumerate(blocks, 1):
        stride = 1 if stage == 1 else 2
        first = Block(
            branch(channels, width, stride), shortcut(channels, width, stride) if channels != width else None
        )
        stages[f"layer{stage}"] = nn.Sequential(
            first, *(Block(branch(width, width, 1)) for _ in range(count - 1))
        )
        channels, width = width, 2 * width
    if sum(blocks) > _FEW_BLOCKS:
        # Faint branches start each block near the identity, so a deep network bears a high rate at once.
        for block in nn.ModuleDict(stages).modules():
            if isinstance(block, Block):
                *_, last_norm = block.branch.children()
                nn.init.constant_(last_norm.get_parameter("weight"), 0.2)
    return stages


def cifar_resnet(depth: int, channels: int = 3, size: int = 32, classes: int = 10) -> nn.Sequential:
    """`depth` is 6n + 2, for n blocks in each of three stages."""
    return he_initialised(
        chain(
            conv1=conv(channels, 16, 3),
            bn1=nn.BatchNorm2d(16),
            relu=nn.ReLU(),
            **_stages(16, 16, [(depth - 2) // 6] * 3, _basic, ZeroPadShortcut),
            pool=GlobalMean(),
            fc=nn.Linear(64, classes),
        )
    )


def imagenet_resnet(depth: int, channels: int = 3, size: int = 224, classes: int = 1000) -> nn.Sequential:
    """`depth` is 18, 34 or 50."""
    branch, width = (_bottleneck, 256) if depth >= 50 else (_basic, 64)
    return he_initialised(
        chain(
            conv1=conv(channels, 64, 7, stride=2),
            bn1=nn.BatchNorm2d(64),
            relu=nn.ReLU(),
            maxpool=nn.MaxPool2d(3, 2, 1),
            **_stages(64, width, _IMAGENET_BLOCKS[depth], branch, _projection),
            pool=GlobalMean(),
            fc=nn.Linear(8 * width, classes),
        )
    )


ARCHITECTURES = {
    f"resnet{depth}": Architecture(
        f"ResNet with {depth} layers, for small images",
        partial(cifar_resnet, depth),
        channels=3,
        size=32,
        classes=10,
        recipes=(SGD_WITH_BATCH_NORM, ADAM_WITH_BATCH_NORM),
    )
    for depth in (20, 32, 44, 56, 110)
} | {
    f"resnet{depth}": imagenet_network(
        f"ResNet with {depth} layers, for photos", partial(imagenet_resnet, depth), weights
    )
    for depth, weights in [(18, "timm/resnet18.a1_in1k"), (34, None), (50, "timm/resnet50.a1_in1k")]
}
