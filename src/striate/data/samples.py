"""Labelled samples, as a source lists them and as training takes them."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from striate.data.columns import NO_COLUMNS, Columns
from striate.data.labels import Labels

# What people call each split, in folder, file and array names.
SPLITS = ("train", "validation", "test")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "t10k"), "test"),
}


@dataclass(frozen=True)
class Samples:
    """Images, before any is decoded."""

    names: Sequence[str]
    images: Sequence[Path] | NDArray[Any]  # files, or an array (count, height, width, channels)
    labels: Sequence[Labels]
    multi_label: bool = False
    mirror_safe: bool = False  # known to keep their labels when mirrored
    columns: Columns = NO_COLUMNS  # that they were read from


type Splits = dict[str, Samples]  # under "train", "validation" and "test"


@dataclass(frozen=True)
class SampleSet:
    names: list[str]
    labels: list[Labels]
    digests: NDArray[np.uint64]  # of each sample's content
    _: KW_ONLY
    multi_label: bool = False
    unreadable: int = 0
    columns: Columns = NO_COLUMNS  # that they were read from

    def __len__(self) -> int:
        return len(self.names)

    def subset(self, chosen: NDArray[np.bool_]) -> Self:
        names, labels = list(compress(self.names, chosen)), list(compress(self.labels, chosen))
        return replace(self, names=names, labels=labels, digests=self.digests[chosen])

    def overlap(self, *others: SampleSet) -> int:
        """Count the samples whose content is also in one of the other sets."""
        return int(np.isin(self.digests, np.concatenate([other.digests for other in others])).sum())

    def fingerprint(self) -> str:
        return hashlib.sha256(self.digests.tobytes() + json.dumps(self.labels).encode()).hexdigest()


def in_natural_order(names: Iterable[str]) -> list[str]:
    """Sort so that 2 comes before 10."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda run: run[0].zfill(20), name), name))
