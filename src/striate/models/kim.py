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
from ..nn.packed import packed_maxima
from .architecture import Recipe, TextArchitecture
from .lookups import Added, strongest_responses
from .tokens import places_in, token_table

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "softplus": nn.Softplus,
    "identity": nn.Identity,
}


class SentenceNetwork(nn.Module):
    """Embeddings, wide convolutions of several widths, each filter's maximum over time, and a dense layer.

    The embeddings have a `tuned` channel, a `static` one that keeps its first values, or both.
    With `places`, learned vectors are added to them that tell the filters where in the text they are.
    Given their `bounds`, it takes packed texts.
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
        places: bool = False,
        gain: float = 1.0,  # of the filters' first values
    ) -> None:
        super().__init__()
        check_choice("activation", activation, ACTIVATIONS)
        self.embedding = token_table(tokens, dimension).requires_grad_(tuned)
        self.static = token_table(tokens, dimension).requires_grad_(False) if tuned and static else None
        self.convs = nn.ModuleList(nn.Conv1d(dimension, maps, w, padding=w - 1, bias=False) for w in widths)
        self.bias = nn.Parameter(torch.zeros(maps * len(widths)))
        self.activation, self.dropout = ACTIVATIONS[activation](), nn.Dropout(dropout)
        self.fc = nn.Linear(maps * len(widths), classes)
        self.places = nn.Parameter(torch.zeros(3, dimension)) if places else None
        for weights in self.convs.parameters():  # a tap's weights lie together, as a token's values do
            weights.data = weights.data.mul_(gain).mT.contiguous().mT
        nn.init.zeros_(self.fc.weight)

    def embed(self, tokens: Tensor, places: Tensor | None = None) -> Tensor:
        """Packed texts come with their `places`."""
        vectors = self._vectors(tokens, packed=places is not None)
        if self.places is None:
            return vectors
        return vectors + (places_in(tokens) if places is None else places) @ self.places

    def forward(self, tokens: Tensor, vectors: Tensor | None = None, bounds: Tensor | None = None) -> Tensor:
        """`vectors` take the place of what `embed` makes of the tokens."""
        if vectors is None:
            vectors = self.embed(tokens, None if bounds is None else places_in(tokens, bounds))
        x = vectors.transpose(1, 2)
        return self._classify(torch.cat([_strongest(conv, x, bounds) for conv in self.convs], 1))

    @torch.no_grad()
    def look_up(self, batches: Sequence[Tensor]) -> Tensor:
        """The scores that `forward` gives the batches, for far less arithmetic where tokens recur."""
        added = None if self.places is None else Added([*map(places_in, batches)], self.places)
        strongest = strongest_responses(batches, self._vectors, [*self.convs.parameters()], added)
        return torch.cat([self._classify(rows) for rows in strongest.split(1024)])

    def _vectors(self, tokens: Tensor, packed: bool = False) -> Tensor:
        """Both channels pass the same filters and their responses are added, so adding them does as well."""
        table = self.embedding  # padding after packed texts has no gradient, so none needs sifting out
        vectors = F.embedding(tokens, table.weight, sparse=True) if packed else table(tokens)
        return vectors if self.static is None else vectors + self.static(tokens)

    def _classify(self, strongest: Tensor) -> Tensor:
        """The bias and the activation keep the responses' order, so they have waited for the maximum."""
        return self.fc(self.dropout(self.activation(strongest + self.bias)))


def _strongest(conv: nn.Module, x: Tensor, bounds: Tensor | None) -> Tensor:
    """A window of padding responds with 0. With that as every text's floor, padding changes nothing."""
    if bounds is None:
        return conv(x).relu().max(2).values
    return packed_maxima(x, cast(Tensor, conv.weight), bounds)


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
        partial(
            SentenceNetwork, dimension=384, widths=(1, 2, 3, 4), maps=256, dropout=0.3, places=True, gain=0.3
        ),
        recipes=(Recipe("adam-adagrad", 1.5e-3, epochs=6, label_smoothing=0.1),),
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
