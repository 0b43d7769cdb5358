"""Zhang, Zhao and LeCun (2015), "Character-level Convolutional Networks for Text Classification"."""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import check_range
from .architecture import Recipe, TextArchitecture
from .parts import chain
from .tokens import lengths_of, token_table

ALPHABET = 70  # characters that are given one-hot
FRAMES = 1014
_SHRINKAGE, _STRIDE = 96, 27  # the convolutions leave (frames - 96) / 27 columns
_LAYERS = ((7, True), (7, True), (3, False), (3, False), (3, False), (3, True))  # width, and whether it pools
_EMBEDDED = 64


def frames_for(length: int) -> int:
    """The fewest frames that hold so many characters, all of which the poolings reach."""
    return _SHRINKAGE + _STRIDE * max(1, -((_SHRINKAGE - length) // _STRIDE))


class OneHot(nn.Module):
    """Padding and the unknown character, numbers 0 and 1, are all zeros."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: Tensor
        self.register_buffer(
            "rows", torch.from_numpy(np.eye(ALPHABET + 2, ALPHABET, -2, "f4")), persistent=False
        )

    def forward(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens, self.rows)


class CharacterNetwork(nn.Module):
    """Reads a fixed number of frames, last character first.

    An alphabet of over 70 characters, such as Chinese has, is embedded and not one-hot.
    """

    def __init__(
        self,
        tokens: int = ALPHABET + 2,
        classes: int = 4,
        frames: int = FRAMES,
        maps: int = 256,
        hidden: int = 1024,
        deviation: float = 0.05,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        check_range("The number of frames", frames, frames_for(1))
        one_hot = tokens <= ALPHABET + 2
        self.frames, self.embedding = frames, OneHot() if one_hot else token_table(tokens, _EMBEDDED)
        layers: dict[str, nn.Module] = {}
        inputs = ALPHABET if one_hot else _EMBEDDED
        for number, (width, pools) in enumerate(_LAYERS, 1):
            layers[f"conv{number}"] = chain(conv=nn.Conv1d(inputs, maps, width), relu=nn.ReLU())
            layers |= {f"pool{number}": nn.MaxPool1d(3)} if pools else {}
            inputs = maps
        layers["flatten"], inputs = nn.Flatten(), maps * ((frames - _SHRINKAGE) // _STRIDE)
        for name in ("fc7", "fc8"):
            layers[name] = chain(dense=nn.Linear(inputs, hidden), relu=nn.ReLU(), dropout=nn.Dropout(dropout))
            inputs = hidden
        self.layers = chain(**layers, fc9=nn.Linear(hidden, classes))
        for name, parameter in self.layers.named_parameters():
            nn.init.normal_(parameter, 0, deviation if name.endswith("weight") else 0)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = F.pad(tokens, (1, self.frames))[:, : self.frames + 1]  # place 0 is padding
        backwards = (lengths_of(tokens) - 1 - torch.arange(self.frames, device=tokens.device)).clamp(min=0)
        return self.layers(self.embedding(tokens.gather(1, backwards)).transpose(1, 2))


_RECIPES = (
    Recipe(lr=5e-4, epochs=6, label_smoothing=0.1),
    Recipe("sgd", 0.01, epochs=30, batch_size=128, schedule="steps"),
)

ARCHITECTURES = {
    name: TextArchitecture(summary, "classify-text", build, (FRAMES,), _RECIPES, embeddings="characters")
    for name, summary, build in (
        (
            "char-small",
            "Zhang, Zhao and LeCun's nine layers over characters, with 256 maps",
            CharacterNetwork,
        ),
        (
            "char-large",
            "The same with 1,024 maps",
            partial(CharacterNetwork, maps=1024, hidden=2048, deviation=0.02),
        ),
    )
}
