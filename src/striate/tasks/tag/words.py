"""From running text to words, and from words to what a tagging network takes."""

import re
import unicodedata
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from striate.data.batching import Ragged
from striate.data.tokenizer import Tokenizer, lower_case
from striate.models.collobert import SUFFIXES

TOKENS = 4  # of a word, at most


@dataclass(frozen=True)
class Splitter:
    """Splits text as the training sentences were: at spaces, and between words and their punctuation."""

    whole: frozenset[str]  # training words with punctuation at an edge, such as "U.S.", "'s" and "n't"
    by_character: bool

    @classmethod
    def of(cls, words: Sequence[str]) -> Self:
        signed = (word for word in words if len(word) > 1 and any(map(_is_sign, word[0] + word[-1])))
        whole = frozenset([*signed, *(word for word in words if word[1:2] == "'")])
        return cls(whole, sum(len(word) == 1 for word in words) > 0.95 * len(words))

    def __call__(self, text: str) -> list[str]:
        parts = text.split()
        return list("".join(parts)) if self.by_character else [w for part in parts for w in self._peel(part)]

    def _peel(self, part: str) -> list[str]:
        start, stop = 0, len(part)
        while stop - start > 1 and (stop - start > 50 or part[start:stop] not in self.whole):
            if _is_sign(part[start]):
                start += 1
            elif _is_sign(part[stop - 1]):
                stop -= 1
            else:
                break
        return [*part[:start], *self._without_clitic(part[start:stop]), *part[stop:]]

    def _without_clitic(self, word: str) -> list[str]:
        plain = word.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
        mark = 0 if plain in self.whole else plain.rfind("'")
        cuts = (cut for cut in (mark - 1, mark) if cut > 0 and plain[cut:] in self.whole)
        return next(([word[:cut], word[cut:]] for cut in cuts), [word])


def _is_sign(character: str) -> bool:
    return unicodedata.category(character)[0] in "PS"


@dataclass(frozen=True)
class Features:
    """Sentences, as numbers of their distinct words: each has a row of `tokens`, a suffix and a shape."""

    sentences: Ragged
    tokens: Tensor
    suffixes: Tensor
    shapes: Tensor

    @classmethod
    def of(cls, sentences: Sequence[Sequence[str]], tokenizer: Tokenizer) -> Self:
        numbers: dict[str, int] = {}
        rows = [[numbers.setdefault(word, len(numbers) + 1) for word in words] for words in sentences]
        tokens = tokenizer.encode(["", *numbers], TOKENS).padded(torch.arange(len(numbers) + 1), least=TOKENS)
        tokens[0] = 0
        suffixes, shapes = (torch.tensor([0, *map(feature, numbers)]) for feature in (suffix, shape))
        return cls(Ragged.of(rows), tokens, suffixes, shapes)

    def padded(self, indices: Tensor, steps: int | None = None) -> tuple[Tensor, ...]:
        words = self.sentences.padded(indices, steps)
        return self.tokens[words], self.suffixes[words], self.shapes[words]


def suffix(word: str) -> int:
    """A hash of the last three characters, in lower case and with every digit 0."""
    return 1 + zlib.crc32(re.sub(r"\d", "0", lower_case(word)[-3:]).encode()) % (SUFFIXES - 1)


def shape(word: str) -> int:
    """The paper's four kinds of capitalisation, and whether there is a digit or a hyphen."""
    capitals = 3 if word.isupper() else 2 if word[:1].isupper() else int(word != word.lower())
    return 1 + capitals + 4 * any(map(str.isdecimal, word)) + 8 * ("-" in word)
