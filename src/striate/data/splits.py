"""Setting validation data aside, and finding samples that splits share."""

import logging
from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from striate.data.samples import SampleSet

log = logging.getLogger(__name__)

VALIDATION_SHARE = 0.1
VALIDATION_MOST = 2000  # enough to calibrate on; more would only be missed in training


def split_off_validation(
    classes: NDArray[np.int64], digests: NDArray[np.uint64], seed: int
) -> NDArray[np.bool_]:
    """Mark the same share of each class for validation, keeping samples with one digest on one side.

    A class gives at least one picture, unless that would leave it none to train on.
    One whose copies alone would exceed the share comes last.
    """
    _, first, picture_of, copies = np.unique(
        digests, return_index=True, return_inverse=True, return_counts=True
    )
    share = min(VALIDATION_SHARE, VALIDATION_MOST / len(first))
    shuffled = np.random.default_rng(seed).permutation(len(first))
    is_heavy = copies > np.maximum(share * np.bincount(classes)[classes[first]], 1)
    by_class = shuffled[np.lexsort((is_heavy[shuffled], classes[first[shuffled]]))]
    counts = np.unique(classes[first], return_counts=True)[1]
    held_out = np.zeros(len(first), bool)
    for pictures in np.split(by_class, counts.cumsum()[:-1]):
        held_out[pictures[: min(max(round(share * len(pictures)), 1), len(pictures) - 1)]] = True
    # A picture filed under two classes may have taken the last sample of one of them.
    untrained = ~np.isin(classes, classes[~held_out[picture_of]])
    held_out[picture_of[untrained]] = False
    return held_out[picture_of]


def count_overlap(sets: Mapping[str, SampleSet]) -> dict[str, int]:
    """Count the held-out samples that training sees, in the splits that the user made."""
    overlap: dict[str, int] = {}
    seen = [sets["train"]]
    for name in ("validation", "test"):
        if name in sets:
            overlap[name] = count = sets[name].overlap(*seen)
            seen.append(sets[name])
            if count:
                log.warning(
                    "%d of the %s samples are also used in training, which flatters the score.", count, name
                )
    return overlap


def split_samples[S: SampleSet](samples: S, seed: int) -> tuple[S, S]:
    counts = Counter(name for names in samples.labels for name in names)
    rarest = [min(names, key=counts.__getitem__, default="") for names in samples.labels]
    held_out = split_off_validation(np.unique(rarest, return_inverse=True)[1], samples.digests, seed)
    if held_out.any():
        return samples.subset(~held_out), samples.subset(held_out)
    log.warning("No class has a sample to spare, so the validation score is that of the training samples.")
    return samples, samples
