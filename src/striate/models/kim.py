"""Kim (2014), "Convolutional Neural Networks for Sentence Classification", and the default for texts.

Zhang and Wallace (2015) vary its widths, maps, activation, dropout and norm cap, so these are arguments.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import check_choice
from .architecture import Recipe, TextArchitecture
from .tokens import token_table

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "softplus": nn.Softplus,
    "identity": nn.Identity,
}
_TABLE_VALUES = 2**22  # of responses held at once: about what a processor's cache takes


class SentenceNetwork(nn.Module):
    """Embeddings, wide convolutions of several widths, each filter's maximum over time, and a dense layer.

    The embeddings have a `tuned` channel, a `static` one that keeps its first values, or both.
    """

    def __init__(
        self,
        tokens: int = 18_766,
        classes: int = 2,
        dimension: int = 300,
        widths: Sequence[int] = (3, 4, 5),
        maps: int = 100,
        activation: str = "relu",
        dropout: float = 0.5,
        *,
        tuned: bool = True,
        static: bool = False,
    ) -> None:
        super().__init__()
        check_choice("activation", activation, ACTIVATIONS)
        self.embedding = token_table(tokens, dimension).requires_grad_(tuned)
        self.static = token_table(tokens, dimension).requires_grad_(False) if tuned and static else None
        self.convs = nn.ModuleList(nn.Conv1d(dimension, maps, w, padding=w - 1, bias=False) for w in widths)
        self.bias = nn.Parameter(torch.zeros(maps * len(widths)))
        self.activation, self.dropout = ACTIVATIONS[activation](), nn.Dropout(dropout)
        self.fc = nn.Linear(maps * len(widths), classes)
        nn.init.zeros_(self.fc.weight)

    def embed(self, tokens: Tensor) -> Tensor:
        """Both channels pass the same filters and their responses are added, so adding them does as well."""
        vectors = self.embedding(tokens)
        return vectors if self.static is None else vectors + self.static(tokens)

    def forward(self, inputs: Tensor) -> Tensor:
        """Takes token numbers (batch, length), or what `embed` makes of them."""
        x = (inputs if inputs.is_floating_point() else self.embed(inputs)).transpose(1, 2)
        # A window of padding responds with 0. With that as every text's floor, padding changes nothing.
        return self._classify([conv(x).relu().max(2).values for conv in self.convs])

    @torch.no_grad()
    def look_up(self, batches: Sequence[Tensor]) -> Tensor:
        """The scores that `forward` gives batches of token numbers, for far less arithmetic on many texts.

        Each distinct token meets each filter once. A window's response is then a sum of table rows.
        """
        used = torch.cat([batch.flatten() for batch in batches]).bincount().bool()
        used[0] = True  # padding keeps its number
        vectors, numbers = self.embed(used.nonzero()[:, 0]), used.cumsum(0, dtype=torch.int32) - 1
        renumbered = [numbers[batch] for batch in batches]
        columns = []
        for conv in self.convs:
            weights = cast(Tensor, conv.weight)
            for filters in weights.split(
                max(_TABLE_VALUES // (len(vectors) * weights.shape[2]) // 16, 1) * 16
            ):
                table = _responses(vectors, filters)
                columns.append([_strongest(table, tokens) for tokens in renumbered])
        return torch.cat([self._classify(row) for row in zip(*columns, strict=True)])

    def _classify(self, strongest: Sequence[Tensor]) -> Tensor:
        """The bias and the activation keep the responses' order, so they have waited for the maximum."""
        return self.fc(self.dropout(self.activation(torch.cat(list(strongest), 1) + self.bias)))


def _responses(vectors: Tensor, filters: Tensor) -> Tensor:
    """Of each tap of each filter to each vector, as (vectors, taps, filters).

    This is a matrix product, which PyTorch's convolution does at twice the speed on AMD's processors.
    """
    taps = filters.permute(2, 0, 1).flatten(0, 1)
    products = F.conv2d(vectors[None, None].permute(0, 3, 1, 2), taps[..., None, None])
    return products.permute(0, 2, 3, 1).reshape(len(vectors), -1, len(filters))


def _strongest(responses: Tensor, tokens: Tensor) -> Tensor:
    width = responses.shape[1]
    windows = F.pad(tokens, (width - 1, width - 1)).unfold(1, width, 1)
    rows = windows * width + torch.arange(width, dtype=tokens.dtype)
    sums = F.embedding_bag(rows.flatten(0, 1), responses.flatten(0, 1), mode="sum")
    return sums.unflatten(0, (len(tokens), -1)).amax(1).relu_()


_KIM = TextArchitecture(
    "Kim's non-static network: filters of 3, 4 and 5 tokens over pretrained vectors, which are tuned",
    "classify-text",
    SentenceNetwork,
    recipes=(Recipe(lr=2e-3, epochs=8, batch_size=50), Recipe("adadelta", 1.0, 25, 50, schedule="constant")),
    max_norm=3.0,
)

ARCHITECTURES = {
    "phrases": TextArchitecture(
        "Filters of 1 to 4 tokens over pretrained vectors, trained adversarially: the default for texts",
        "classify-text",
        partial(SentenceNetwork, dimension=384, widths=(1, 2, 3, 4), maps=256),
        recipes=(Recipe("adam-adagrad", 4e-3, epochs=6, label_smoothing=0.1),),
        adversarial=0.3,
    ),
    "kim": _KIM,
    "kim-rand": replace(_KIM, summary="The same from random vectors", embeddings="random"),
    "kim-static": replace(
        _KIM,
        summary="The same with the vectors kept as they are",
        build=partial(SentenceNetwork, tuned=False),
    ),
    "kim-multichannel": replace(
        _KIM, summary="The same with one copy tuned and one kept", build=partial(SentenceNetwork, static=True)
    ),
}
