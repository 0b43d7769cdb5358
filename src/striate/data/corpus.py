"""Samples of several strings each: a sentence's words, or a pair of texts."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from striate.data.labels import Labels
from striate.data.samples import SampleSet
from striate.data.text_set import digests_of
from striate.errors import StriateError

type Strings = tuple[str, ...]


@dataclass(frozen=True)
class Corpus(SampleSet):
    texts: list[Strings]

    @classmethod
    def of(
        cls,
        names: list[str],
        texts: list[Strings],
        labels: Sequence[Labels] | None = None,
        identity: Callable[[Strings], str] = "\0".join,
    ) -> Self:
        """Samples with one `identity` stay on one side of a split."""
        return cls(names, list(labels or [()] * len(names)), digests_of(map(identity, texts)), texts)

    def subset(self, chosen: NDArray[np.bool_]) -> Self:
        return replace(super().subset(chosen), texts=list(compress(self.texts, chosen)))

    def column(self, index: int) -> list[str]:
        return [strings[index] for strings in self.texts]

    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps([self.texts, self.labels]).encode()).hexdigest()


def numbered(*lists: Sequence[Any]) -> list[str]:
    """Names for the samples of a user's own lists, which must be as long as one another."""
    if len({len(items) for items in lists}) > 1 or not len(lists[0]):
        lengths = " and ".join(f"{len(items):,}" for items in lists)
        raise StriateError(f"The lists must have one item for each sample, but have {lengths}.")
    return [str(number) for number in range(len(lists[0]))]


def strings(sample: Any, name: str, count: int | None = None) -> Strings:
    """Check one sample of a user's own list."""
    items = tuple(sample) if isinstance(sample, Iterable) and not isinstance(sample, str) else (None,)
    if not all(isinstance(item, str) for item in items) or count not in (None, len(items)):
        raise StriateError(f"Sample {name} is not a list of {f'{count} ' if count else ''}strings.")
    return tuple(map(str, items))
