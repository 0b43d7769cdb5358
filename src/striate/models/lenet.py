"""LeNet-5 (LeCun, Bottou, Bengio and Haffner 1998), and a variant that learns its C3 table."""

from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..nn import RBF, CombinationConv2d, Conv2d, ScaledTanh, Subsample2d, TableConv2d, tables
from .architecture import Architecture, Recipe
from .parts import chain
from .prototypes import FEATURES, prototypes

RETINA = 32
BACKGROUND, INK = -0.1, 1.175


class Retina(nn.Module):
    """Centres an image smaller than 32 x 32 on the background."""

    def forward(self, x: Tensor) -> Tensor:
        margin = RETINA - x.shape[-1]
        return F.pad(x, (margin // 2, margin - margin // 2) * 2, value=BACKGROUND) if margin > 0 else x


def _dense(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.kaiming_uniform_(layer.weight, nonlinearity="linear")  # variance 1 / fan-in
    nn.init.zeros_(layer.bias)
    return layer


def lenet5(channels: int = 1, size: int = 28, classes: int = 10, learned: bool = False) -> nn.Sequential:
    """Scores are minus the RBF distances. With `learned`, C3 learns which maps to combine."""
    s4_size = ((max(size, RETINA) - 4) // 2 - 4) // 2
    return chain(
        retina=Retina(),
        C1=Conv2d(channels, 6, 5, flip=False),
        squash1=ScaledTanh(),
        S2=Subsample2d(6),
        squash2=ScaledTanh(),
        C3=(
            CombinationConv2d(6, 16, 5, flip=False, measure="sqrt", sparsity=0.15)
            if learned
            else TableConv2d(6, tables.LENET_C3, 5, flip=False)
        ),
        squash3=ScaledTanh(),
        S4=Subsample2d(16),
        squash4=ScaledTanh(),
        flatten=nn.Flatten(),
        C5=_dense(16 * s4_size**2, 120),  # its kernels are as large as its input maps
        squash5=ScaledTanh(),
        F6=_dense(120, FEATURES),
        squash6=ScaledTanh(),
        output=RBF(prototypes(classes)).to(torch.get_default_device()),
    )


_ADAM = Recipe(lr=1e-2, batch_size=128, weight_decay=0.05)
_SDLM = Recipe("sdlm", lr=4e-3, batch_size=32)

_LENET5 = Architecture(
    "LeNet-5 as published in 1998: connection table, trainable subsampling, RBF output",
    lenet5,
    channels=1,
    size=28,
    classes=10,
    mean=(-BACKGROUND / (INK - BACKGROUND),),
    std=(1 / (INK - BACKGROUND),),
    loss="map",
    recipes=(_ADAM, _SDLM),
)

ARCHITECTURES = {
    "lenet5": _LENET5,
    "lenet5-learned": replace(
        _LENET5,
        summary="LeNet-5 whose C3 learns which maps to combine",
        build=partial(lenet5, learned=True),
        recipes=(replace(_ADAM, batch_size=64), _SDLM),
    ),
}
