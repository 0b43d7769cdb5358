"""A user's corrections to labels, which apply on the way into training and leave the data as it is."""

import contextlib
import logging
import operator
import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from striate.data.labels import Labels, class_name
from striate.data.samples import SampleSet
from striate.data.tables import read_table
from striate.errors import StriateError, listing
from striate.output import printable

log = logging.getLogger(__name__)

SAMPLE, GIVEN, CORRECTION, TEXT = "sample", "given_label", "correction", "text"
REMOVE, NO_LABEL = "(remove)", "(none)"
_EXCERPT = 1000  # characters


class Correction(NamedTuple):
    given: Labels
    labels: Labels | None  # None leaves the sample out
    text: str  # the sample's excerpt

    def cells(self, separator: str) -> tuple[str, str, str]:
        corrected = REMOVE if self.labels is None else separator.join(self.labels) or NO_LABEL
        return separator.join(self.given), corrected, self.text


def text_of(samples: SampleSet, place: int) -> str:
    """A sample's text, or its texts joined. An image has none."""
    if (texts := getattr(samples, "texts", None)) is None:
        return ""
    return texts[place] if isinstance(texts[place], str) else " | ".join(texts[place])


def excerpt(samples: SampleSet, place: int) -> str:
    return " ".join(text_of(samples, place)[:_EXCERPT].split())


class _Spellings:
    """Finds a name as it was written, or as a spreadsheet or a person has respelled it."""

    def __init__(self, names: Collection[str], loosened: Callable[[str], object]) -> None:
        self._keys: list[Callable[[str], object]] = [
            printable,
            lambda name: printable(name).removeprefix("'"),
            loosened,
        ]
        self._names = names
        self._tables: dict[int, dict[object, str | None]] = {}

    def find(self, written: str) -> str | None:
        for number, key in enumerate(self._keys):
            if number not in self._tables:
                table = self._tables[number] = {}
                for name in self._names:
                    table[key(name)] = None if key(name) in table else name
            if (found := self._tables[number].get(key(written))) is not None:
                return found
        return None


def _loose_label(label: str) -> object:
    with contextlib.suppress(ValueError):  # a spreadsheet saves 01 as 1
        return float(label)
    return class_name(label).casefold()


def _loose_path(name: str) -> str:
    name = unicodedata.normalize("NFC", name).replace("\\", "/")
    return os.path.abspath(name)  # noqa: PTH100  (resolving would look at every file)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", printable(text)).casefold()))


def named_apart[S: SampleSet](sets: Mapping[str, S]) -> dict[str, S]:
    """Give each sample a name of its own. Arrays number every split from 0, and a table may repeat a file."""
    seen: Counter[str] = Counter()

    def own(name: str) -> str:
        seen[name] += 1
        return name if seen[name] == 1 else f"{name} #{seen[name]}"

    order = sorted(sets, key=("train", "validation", "test").index)
    return {split: replace(sets[split], names=list(map(own, sets[split].names))) for split in order}


def read_corrections(path: Path, sets: Mapping[str, SampleSet], separator: str) -> dict[str, Correction]:
    """The rows of a table that have a correction, each checked against the data."""
    table = read_table(path, (SAMPLE, GIVEN, CORRECTION))
    sample, given, corrected, text = (table.named([name]) for name in (SAMPLE, GIVEN, CORRECTION, TEXT))
    if len(sample) != 1 or len(corrected) != 1:
        raise StriateError(
            f"{path} needs the columns {SAMPLE} and {CORRECTION}, as a run's suspects.csv has them."
        )
    places = {name: (part, place) for part in sets.values() for place, name in enumerate(part.names)}
    classes = {name for part in sets.values() for labels in part.labels for name in labels}
    sample_names, class_names = _Spellings(places, _loose_path), _Spellings(classes, _loose_label)

    def parsed(cell: str) -> Labels | None:
        if not sets["train"].multi_label:
            parts = [cell]
        else:
            parts = (
                [] if cell == NO_LABEL else [part.strip() for part in cell.split(separator) if part.strip()]
            )
        found = {class_names.find(part) for part in parts}
        return None if None in found else tuple(sorted(filter(None, found)))

    corrections: dict[str, Correction] = {}
    for row in table.rows:
        if not (cell := row.cell(corrected[0])):
            continue
        where = f"{path}, line {row.line}"
        if (name := sample_names.find(row.cell(sample[0]))) is None:
            raise StriateError(
                f"{where}: the data has no sample '{row.cell(sample[0])}'. Its samples have names such as "
                f"'{next(iter(places))}'."
            )
        remove = cell.casefold() == REMOVE
        if not remove and parsed(cell) is None:
            raise StriateError(
                f"{where}: '{cell}' is not {REMOVE} or one of the classes: {listing(sorted(classes))}."
            )
        part, place = places[name]
        correction = Correction(part.labels[place], None if remove else parsed(cell), excerpt(part, place))
        before = row.cell(given[0]) if given else ""
        if before and correction.given not in (parsed(before), correction.labels):
            raise StriateError(
                f"{where}: {name} is labelled '{separator.join(correction.given)}' in the data, not "
                f"'{before}'. Has the data changed since this file was written?"
            )
        # Texts are named by their lines, which move when a row is added above.
        if text and correction.text and not _letters(correction.text).startswith(_letters(row.cell(text[0]))):
            raise StriateError(
                f"{where}: {name} is another text in the data: '{correction.text[:60]}'. Have rows moved "
                f"since this file was written? If not, empty this row's cell under '{TEXT}'."
            )
        if corrections.setdefault(name, correction) != correction:
            raise StriateError(f"{where}: {name} has another correction above.")
    if not corrections:
        raise StriateError(
            f"{path} corrects nothing. Write the right labels, or {REMOVE}, in its column '{CORRECTION}'."
        )
    return corrections


def corrected[S: SampleSet](sets: Mapping[str, S], corrections: Mapping[str, Correction]) -> dict[str, S]:
    result = {}
    for split, samples in sets.items():
        labels = [
            corrections[name].labels if name in corrections else label
            for name, label in zip(samples.names, samples.labels, strict=True)
        ]
        kept = np.array([label is not None for label in labels])
        if not kept.any():
            raise StriateError(f"The corrections leave no {split} samples.")
        changed, gone = sum(map(operator.ne, labels, samples.labels, strict=True)), labels.count(None)
        if changed:
            log.info("Corrections to the %s data: %d relabelled, %d left out.", split, changed - gone, gone)
        result[split] = replace(samples, labels=[label or () for label in labels]).subset(kept)
    return result
