"""Hu et al. 2014, "Convolutional Neural Network Architectures for Matching Natural Language Sentences".

Each convolution is gated to zero where its window holds only padding. The paper flattens the last maps of
texts padded to one length; these networks pool them, and so take any length.
"""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .architecture import Recipe, TextArchitecture


class MatchingNetwork(nn.Module):
    """Gives scores (pairs, outputs) for two batches of padded tokens."""

    def __init__(self, vocabulary: int, dimension: int) -> None:
        super().__init__()
        self.words = nn.Embedding(vocabulary, dimension, padding_idx=0, sparse=True)
        self.words.weight.data *= 0.15

    def rate_scales(self) -> dict[nn.Parameter, float]:
        """Pairs are few for what they could teach of words, so weights that could memorise learn slowly."""
        return {self.get_parameter("words.weight"): 0.1}

    def embed(self, tokens: Tensor) -> Tensor:
        """Vectors (pairs, dimension, length + 2), so that a window of three starts at every word."""
        return F.pad(self.words(tokens).transpose(1, 2), (0, 2))


def _gates(tokens: Tensor, levels: int) -> list[Tensor]:
    """1 where a window starts within its text, as (pairs, 1, length), before and after each pooling."""
    return [(tokens[:, None, :: 2**level] > 0).float() for level in range(levels)]


def _maps_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


class ArcI(MatchingNetwork):
    """Encodes each text alone, and scores the two vectors together with an MLP."""

    def __init__(
        self,
        vocabulary: int = 100_000,
        outputs: int = 2,
        dimension: int = 50,
        maps: int = 200,
        dropout: float = 0.2,
    ) -> None:
        super().__init__(vocabulary, dimension)
        self.lower, self.upper = nn.Conv1d(dimension, maps, 3), nn.Conv1d(maps, maps, 3)
        self.hidden, self.output = nn.Linear(2 * maps, 2 * maps), nn.Linear(2 * maps, outputs)
        self.dropout = nn.Dropout(dropout)
        # Each hidden unit starts as one map's excess in one text: a random MLP is slow to learn to compare.
        diagonals = self.hidden.weight.data.zero_().view(2, maps, 2, maps).diagonal(0, 1, 3)
        diagonals.copy_(torch.tensor([[4.0, -4.0], [-4.0, 4.0]])[:, :, None])
        nn.init.zeros_(self.hidden.bias)

    def encode(self, tokens: Tensor) -> Tensor:
        lower, upper = _gates(tokens, 2)
        x = F.pad(self.lower(self.embed(tokens)).relu() * lower, (0, 1))
        x = F.max_pool2d(x[..., None], (2, 1))[..., 0]  # max_pool1d is exported for one length only
        return (self.upper(F.pad(x, (0, 2))).relu() * upper).amax(2)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        both = torch.cat([self.encode(first), self.encode(second)], 1)
        return self.output(self.dropout(self.hidden(both).relu()))


class ArcII(MatchingNetwork):
    """Convolves every window of one text joined to every window of the other, and then that map in 2-D.

    Beyond the paper, the first layer also reads the cosines between the two windows' words, and all three
    layers' maps are pooled for the MLP.
    """

    def __init__(
        self,
        vocabulary: int = 100_000,
        outputs: int = 2,
        dimension: int = 50,
        maps: int = 32,
        dropout: float = 0.2,
    ) -> None:
        super().__init__(vocabulary, dimension)
        self.rows, self.columns = (nn.Conv1d(dimension, maps, 3, bias=False) for _ in range(2))
        self.cosines = nn.Conv2d(1, maps, 3)
        self.layers = nn.ModuleList(nn.Conv2d(maps, maps, 3) for _ in range(2))
        self.hidden, self.output = nn.Linear(6 * maps, 4 * maps), nn.Linear(4 * maps, outputs)
        self.dropout = nn.Dropout(dropout)
        for layer in (self.cosines, *self.layers, self.hidden):
            nn.init.kaiming_normal_(layer.get_parameter("weight"))
        for layer in (self.rows, self.columns):
            nn.init.zeros_(layer.get_parameter("weight"))

    def rate_scales(self) -> dict[nn.Parameter, float]:
        return {self.get_parameter(f"{name}.weight"): 0.03 for name in ("words", "rows", "columns")}

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        down, across = _gates(first, 3), _gates(second, 3)
        gates = [
            rows[:, :, :, None] * columns[:, :, None] for rows, columns in zip(down, across, strict=True)
        ]
        rows, columns = ([gate.sum(2).clamp(min=1) for gate in side] for side in (down, across))
        a, b = self.embed(first), self.embed(second)
        cosines = F.normalize(a, eps=1e-6).transpose(1, 2) @ F.normalize(b, eps=1e-6)
        x = _maps_last(self.rows(self.dropout(a))[:, :, :, None])
        x = x + _maps_last(self.columns(self.dropout(b))[:, :, None])
        levels = [(self.cosines(cosines[:, None]) + x).relu() * gates[0]]
        for layer, gate in zip(self.layers, gates[1:], strict=True):
            pooled = F.max_pool2d(F.pad(levels[-1], (0, 1, 0, 1)), 2)
            levels.append(layer(F.pad(pooled, (0, 2, 0, 2))).relu() * gate)
        # How well each part of one text is matched anywhere in the other, on average.
        means = [
            maps.permute(0, 2, 3, 1).amax(axis).sum(1) / count  # PyTorch is 30 times as slow unpermuted
            for axis, counts in ((2, rows), (1, columns))
            for maps, count in zip(levels, counts, strict=True)
        ]
        return self.output(self.dropout(self.hidden(torch.cat(means, 1)).relu()))


_RECIPE = Recipe("adam", 1e-3, epochs=5, batch_size=32, weight_decay=0.05)
ARCHITECTURES = {
    "arc-i": TextArchitecture(
        "Hu's ARC-I: two texts encoded apart, then compared", "match", ArcI, (20, 20), (_RECIPE,)
    ),
    "arc-ii": TextArchitecture(
        "Hu's ARC-II: 2-D convolutions of two texts' windows",
        "match",
        ArcII,
        (20, 20),
        (replace(_RECIPE, lr=4e-3),),
    ),
}
