"""Collobert et al. 2011, "Natural Language Processing (Almost) from Scratch": a tag for every word."""

import math
from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .architecture import Recipe, TextArchitecture

SUFFIXES, SHAPES = 4096, 32  # values of the two features beside the word; 0 is padding
MOST_WORDS = 1024  # of a sentence


class WordFeatures(nn.Module):
    """Joins the vectors of a word, its suffix and its shape, as (sentences, `size`, length).

    `tokens` has the same number of places for each word, and a word's vector is the sum of its tokens'.
    """

    def __init__(self, vocabulary: int, dimension: int) -> None:
        super().__init__()
        self.words = nn.Embedding(vocabulary, dimension, padding_idx=0, sparse=True)
        self.suffixes = nn.Embedding(SUFFIXES, 27, padding_idx=0)
        self.shapes = nn.Embedding(SHAPES, 5, padding_idx=0)
        self.size = dimension + 32
        for table in self.parameters():
            table.data *= 0.1

    def forward(self, tokens: Tensor, suffixes: Tensor, shapes: Tensor) -> Tensor:
        words = self.words(tokens.view(*shapes.shape, -1)).sum(2)
        return torch.cat([words, self.suffixes(suffixes), self.shapes(shapes)], 2).transpose(1, 2)


class TaggingNetwork(nn.Module):
    """Gives scores (sentences, length, tags). `transitions` is for the functions of `striate.nn.chains`."""

    def __init__(self, vocabulary: int, tags: int, dimension: int, dropout: float) -> None:
        super().__init__()
        self.features, self.dropout = WordFeatures(vocabulary, dimension), nn.Dropout(dropout)
        self.transitions = nn.Parameter(torch.zeros(tags + 1, tags + 1))


class WindowNetwork(TaggingNetwork):
    """One hidden layer over the five words round each word."""

    def __init__(
        self,
        vocabulary: int = 100_000,
        tags: int = 45,
        dimension: int = 50,
        maps: int = 300,
        dropout: float = 0.35,
    ) -> None:
        super().__init__(vocabulary, tags, dimension, dropout)
        self.window = nn.Conv1d(self.features.size, maps, 5, padding=2)
        self.output = nn.Linear(maps, tags)

    def forward(self, tokens: Tensor, suffixes: Tensor, shapes: Tensor) -> Tensor:
        hidden = F.hardtanh(self.window(self.dropout(self.features(tokens, suffixes, shapes))))
        return self.output(self.dropout(hidden).transpose(1, 2))


class SentenceNetwork(TaggingNetwork):
    """For each word: a convolution of all words and their distances from it, then the maximum over time.

    The convolution is a sum of the words' part and the distances' part, so each is computed once. Distances
    stop growing at `reach`, so a running maximum covers all further words, and the cost is linear in length.
    """

    def __init__(
        self,
        vocabulary: int = 100_000,
        tags: int = 45,
        dimension: int = 50,
        maps: int = 300,
        dropout: float = 0.35,
        reach: int = 3,
    ) -> None:
        super().__init__(vocabulary, tags, dimension, dropout)
        self.reach, self.distances = reach, nn.Embedding(2 * reach + 1, 5)
        self.of_words = nn.Conv1d(self.features.size, maps, 3, padding=1)
        self.of_distances = nn.Conv1d(5, maps, 3, bias=False)
        self.hidden, self.output = nn.Linear(maps, 500), nn.Linear(500, tags)

    def forward(self, tokens: Tensor, suffixes: Tensor, shapes: Tensor) -> Tensor:
        far, length = self.reach + 1, shapes.shape[1]  # from `far` on, all of a window's distances are alike
        distances = torch.arange(-far - 1, far + 2, device=shapes.device).clamp(-self.reach, self.reach)
        offsets = self.of_distances(self.distances(distances[None] + self.reach).transpose(1, 2))[0].T
        words = self.of_words(self.dropout(self.features(tokens, suffixes, shapes))).transpose(1, 2)
        words = F.pad(words.where(shapes[:, :, None] > 0, -math.inf), (0, 0, far, far), value=-math.inf)
        before, after = _running_maximum(words), _running_maximum(words.flip(1)).flip(1)
        sources = [before, *[words] * (2 * far - 1), after]
        maxima = reduce(torch.maximum, (x[:, i : i + length] + offsets[i] for i, x in enumerate(sources)))
        return self.output(self.dropout(F.hardtanh(self.hidden(maxima))))


def _running_maximum(x: Tensor) -> Tensor:
    if not torch.compiler.is_exporting():
        return x.cummax(1).values
    for power in range(MOST_WORDS.bit_length()):  # ONNX has no such operation: double the reach instead
        x = x.maximum(x[:, (torch.arange(x.shape[1]) - 2**power).clamp(min=0)])
    return x


_RECIPES = (Recipe("adam", 4e-3, epochs=5, batch_size=32, weight_decay=0.05),)
ARCHITECTURES = {
    "collobert-window": TextArchitecture(
        "Collobert's tagger, on five words at a time", "tag", WindowNetwork, (20,) * 3, _RECIPES
    ),
    "collobert-sentence": TextArchitecture(
        "Collobert's tagger, on the whole sentence", "tag", SentenceNetwork, (20,) * 3, _RECIPES
    ),
}
