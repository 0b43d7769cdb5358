"""A run's samples: checked and split before training starts."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from striate.data.corrections import Correction, corrected, named_apart, read_corrections
from striate.data.labels import Labels, without_point
from striate.data.samples import SampleSet, in_natural_order
from striate.data.splits import count_overlap, split_samples
from striate.errors import listing
from striate.tasks.classify.classes import Classes
from striate.tasks.options import Options

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset[S: SampleSet]:
    classes: Classes
    train: S
    validation: S
    test: S | None
    unreadable: int
    overlap: dict[str, int]
    corrections: Mapping[str, Correction]  # that have been applied, by sample

    @classmethod
    def split(cls, sets: Mapping[str, S], options: Options) -> Self:
        """Find the classes, and set validation samples aside if `sets` has none."""
        corrections: Mapping[str, Correction] = {}
        sets = named_apart(sets)
        if options.corrections:
            file = Path(options.corrections).expanduser()
            corrections = read_corrections(file, sets, options.label_separator or ";")
            sets = corrected(sets, corrections)
        classes = classes_of(sets["train"].labels, sets["train"].multi_label)
        sets = {split: replace(some, labels=classes.spelled(some.labels)) for split, some in sets.items()}
        for samples in sets.values():
            classes.targets(samples.labels)  # refuse several labels to a sample before training
        train, validation = sets["train"], sets.get("validation")
        _warn_about_classes(train.labels, options)
        if validation is None:
            train, validation = split_samples(train, options.seed or 0)
        unreadable = sum(samples.unreadable for samples in sets.values())
        return cls(classes, train, validation, sets.get("test"), unreadable, count_overlap(sets), corrections)

    def __str__(self) -> str:
        test = f", {len(self.test):,} test" if self.test else ""
        sizes = f"{len(self.train):,} training, {len(self.validation):,} validation{test}"
        return f"{sizes}, in {len(self.classes.names):,} classes"


def classes_of(labels: Sequence[Labels], multi_label: bool) -> Classes:
    return Classes(tuple(in_natural_order({name for names in labels for name in names})), multi_label)


def _warn_about_classes(labels: Sequence[Labels], options: Options) -> None:
    counts = Counter(name for names in labels for name in names)
    plain = {
        name: unicodedata.normalize("NFKC", without_point(name)).casefold().rstrip(".") for name in counts
    }
    spellings = Counter(plain.values())
    if alike := [name for name in counts if spellings[plain[name]] > 1]:
        log.warning("These labels look alike, but are kept as separate classes: %s", listing(alike))
    (common, most), *_, (rare, least) = counts.most_common()
    if most >= 5 * least and options.class_weights is None:
        log.warning(
            "The classes are uneven: %s has %d samples and %s has %d. Judge by the balanced accuracy, or add "
            "--class-weights balanced.", common, most, rare, least,
        )  # fmt: skip
