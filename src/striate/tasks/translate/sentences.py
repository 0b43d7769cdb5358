"""Cutting a text into pieces like those that a translator learned from."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import batched, pairwise

from striate.data.subwords import Subwords

_STOPS = tuple(".!?\u061f\u0964")  # with Arabic's question mark and the danda
_WIDE_STOP = re.compile("(?<=[\u3002\uff01\uff1f])(?=\\w)")  # which needs no space after it
_ANY_STOP = re.compile(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])")
_CLOSERS = "\"')]\u2019\u201c\u201d\u00ab\u00bb"
_SHORT_FORM = re.compile(r"(\w|\d\d|(\w\.)+\w|(?![AEIOUY])[A-Z]?[b-df-hj-np-tv-xz]+)\.")  # J. 21. U.S. Mrs.
_PLAIN = {"\u2018\u2019\u201a": "'", "\u201c\u201d\u201e": '"', "\u2013\u2014": "-", "\u2026": "..."}
_MOST_PARAGRAPHS = 0.1  # as a share of the sources, for a model that knows only single sentences


def abbreviations_in(sources: Sequence[str]) -> frozenset[str] | None:
    """The words with a stop that mostly end no source. None if the sources often have several sentences."""
    split = [list(_sentences(source, ())) for source in sources]
    if sum(len(sentences) > 1 for sentences in split) > _MOST_PARAGRAPHS * len(sources):
        return None
    inner = Counter(word for source in sources for word in source.split()[:-1] if word.endswith("."))
    last = Counter(sentences[-1].split()[-1] for sentences in split if sentences)
    return frozenset(word for word, count in inner.items() if count > last[word])


class Cutter:
    """A model that has seen only single sentences would leave out all but the first of several."""

    def __init__(self, words: Subwords, longest: int, abbreviations: Collection[str] | None) -> None:
        self._words, self._longest, self._abbreviations = words, longest, abbreviations
        # A word processor's marks are typed plainly, unless training has made tokens of them.
        learned = {character for token in range(len(words)) for character in words.decode([token])}
        self._plain = {ord(mark): plain for marks, plain in _PLAIN.items() for mark in set(marks) - learned}

    def __call__(self, text: str) -> list[list[int]]:
        """What is longer than any source in training is cut at every stop, and then anywhere."""
        text, pieces = text.translate(self._plain), []
        for sentence in [text] if self._abbreviations is None else _sentences(text, self._abbreviations):
            parts = [self._words.encode(sentence)]
            if len(parts[0]) > self._longest:
                parts = list(map(self._words.encode, _ANY_STOP.split(sentence)))
            pieces += [list(piece) for part in parts for piece in batched(part, self._longest)]
        return pieces


def _sentences(text: str, abbreviations: Collection[str]) -> Iterator[str]:
    for part in _WIDE_STOP.split(text):
        words, start = part.split(), 0
        for stop, (word, following) in enumerate(pairwise(words), 1):
            if word not in abbreviations and _ends_sentence(word, following):
                yield " ".join(words[start:stop])
                start = stop
        if words:
            yield " ".join(words[start:])


def _ends_sentence(word: str, following: str) -> bool:
    """In tokenised text a stop stands alone, and the next word may be in lower case."""
    bare = word.rstrip(_CLOSERS)
    if not bare.endswith(_STOPS) or _SHORT_FORM.fullmatch(bare) or not any(map(str.isalnum, following)):
        return False
    return len(word) == 1 or not (following[0].islower() or following[0].isdigit())
