"""Labelled texts."""

import hashlib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import NDArray

from striate.data.labels import Labels
from striate.data.samples import SampleSet


@dataclass(frozen=True)
class TextSet(SampleSet):
    texts: list[str]

    @classmethod
    def of(
        cls,
        names: list[str],
        texts: list[str],
        labels: list[Labels],
        multi_label: bool = False,
        unreadable: int = 0,
    ) -> Self:
        return cls(names, labels, digests_of(texts), texts, multi_label=multi_label, unreadable=unreadable)

    def subset(self, chosen: NDArray[np.bool_]) -> Self:
        return replace(super().subset(chosen), texts=list(compress(self.texts, chosen)))


def digests_of(texts: Iterable[str]) -> NDArray[np.uint64]:
    """Texts that differ only in letter case, spacing or Unicode form get one digest."""
    plain = (" ".join(unicodedata.normalize("NFKC", text).casefold().split()) for text in texts)
    digests = (hashlib.sha256(text.encode(errors="replace")).digest()[:8] for text in plain)
    return np.frombuffer(b"".join(digests), "<u8")
