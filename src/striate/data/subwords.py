"""Byte-pair encoding (Sennrich et al. 2016): any text to tokens and back, with no unknown word."""

import heapq
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Self

from striate.errors import StriateError

type Pair = tuple[int, int]

_FIRST_BYTE = 3  # after padding, start and end
_FIRST_MERGE = _FIRST_BYTE + 256
_LONGEST_WORD = 32  # characters; scripts without spaces are cut here
_LEAST_COUNT = 5  # a rarer pair would be a token that nothing is learned of
# A run of letters, or one digit or ASCII sign, with the space before it.
_WORD = re.compile(rf" ?(?:[^ -@\[-`{{-~]{{1,{_LONGEST_WORD}}}|\S)")


class Subwords:
    """Tokens are the 256 bytes, and then each of `merges`: a pair of earlier tokens."""

    def __init__(self, merges: Iterable[Sequence[int]]) -> None:
        self.merges = [(int(left), int(right)) for left, right in merges]
        self._pieces = [b""] * _FIRST_BYTE + [bytes([byte]) for byte in range(256)]
        for left, right in self.merges:
            if not all(_FIRST_BYTE <= token < len(self) for token in (left, right)):
                raise StriateError("a subword is made of tokens that do not exist")
            self._pieces.append(self._pieces[left] + self._pieces[right])
            if len(self._pieces[-1]) > 4 * _LONGEST_WORD + 1:
                raise StriateError("a subword is longer than any word")
        self._merged = {pair: token for token, pair in enumerate(self.merges, _FIRST_MERGE)}
        self._encode_word = lru_cache(2**16)(self._split)

    def __reduce__(self) -> tuple[type[Self], tuple[list[Pair]]]:
        return type(self), (self.merges,)  # without the cache, which cannot be pickled

    @classmethod
    def learn(cls, texts: Iterable[str], size: int) -> Self:
        """Merge the commonest pair of neighbours, until there are `size` tokens or no pair is common."""
        frequencies = Counter(word for text in texts for word in _words(text))
        words = {word: _bytes(word) for word in frequencies}
        counts: Counter[Pair] = Counter()
        holders: dict[Pair, set[str]] = defaultdict(set)

        def tally(word: str, sign: int) -> None:
            for pair in pairwise(words[word]):
                counts[pair] += sign * frequencies[word]
                holders[pair].add(word)

        for word in words:
            tally(word, 1)
        queue = sorted((-count, pair) for pair, count in counts.items())
        merges: list[Pair] = []
        while queue and (token := _FIRST_MERGE + len(merges)) < size:
            queued, best = heapq.heappop(queue)
            if counts[best] < _LEAST_COUNT:
                continue
            if counts[best] < -queued:  # it has lost places to other merges since
                heapq.heappush(queue, (-counts[best], best))
                continue
            merges.append(best)
            new: set[Pair] = set()
            for word in list(holders[best]):
                tally(word, -1)
                words[word] = _merge(words[word], best, token)
                tally(word, 1)
                new.update(pair for pair in pairwise(words[word]) if token in pair)
            for pair in new:
                heapq.heappush(queue, (-counts[pair], pair))
        return cls(merges)

    def __len__(self) -> int:
        return len(self._pieces)

    def encode(self, text: str) -> list[int]:
        return [token for word in _words(text) for token in self._encode_word(word)]

    def decode(self, tokens: Iterable[int]) -> str:
        """The text, composed and with single spaces. Bytes that spell no character are left out."""
        return " ".join(b"".join(self._pieces[token] for token in tokens).decode(errors="ignore").split())

    def _split(self, word: str) -> list[int]:
        tokens = _bytes(word)
        while known := [pair for pair in pairwise(tokens) if pair in self._merged]:
            first = min(known, key=self._merged.__getitem__)
            tokens = _merge(tokens, first, self._merged[first])
        return tokens


def _words(text: str) -> list[str]:
    return _WORD.findall(" " + " ".join(unicodedata.normalize("NFC", text).split()))


def _bytes(word: str) -> list[int]:
    return [_FIRST_BYTE + byte for byte in word.encode(errors="replace")]


def _merge(tokens: list[int], pair: Pair, merged: int) -> list[int]:
    result: list[int] = []
    for token in tokens:
        if result and (result[-1], token) == pair:
            result[-1] = merged
        else:
            result.append(token)
    return result
