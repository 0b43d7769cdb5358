"""A classifier's part of the report. Each step is bounded in time, and in what it adds to the page."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor

from striate import explain
from striate.data.samples import SampleSet
from striate.report import Card, Confusion, Review, Sample, Section, Tile
from striate.tasks.classify.insight.duplicates import find_copies
from striate.tasks.classify.insight.lens import Explanation, Focus, lens_for, within
from striate.tasks.classify.insight.survey import survey
from striate.tasks.classify.insight.suspects import Suspect
from striate.tasks.classify.insight.verdicts import Verdicts, spelled
from striate.tasks.classify.model import Classifier, Prediction
from striate.tasks.options import CUSTOM

log = logging.getLogger(__name__)

_MATRIX_CLASSES = 20
_CELL_SAMPLES, _ALL_CELL_SAMPLES = 30, 1200
_MISTAKES, _SUSPECTS, _UNITS = 12, 96, 12
_COPY_GROUPS, _COPIES = 12, 4
_SEARCHED = 2000  # texts, for phrases
_MARKED_PIECES = 400


class Reviewer[S: SampleSet]:
    """Reviews the samples of `verdicts`, which are one of the `sets`, in well under `seconds`."""

    def __init__(
        self,
        model: Classifier[S],
        verdicts: Verdicts[S],
        sets: Mapping[str, S],
        seconds: float,
        holds_samples: bool,
    ) -> None:
        self.model, self.verdicts, self.sets, self.seconds = model, verdicts, sets, seconds
        self.lens, self.holds_samples = lens_for(model), holds_samples
        self.notes: list[str] = []

    def review(self, results: Mapping[str, Any], suspects: Sequence[Suspect]) -> Review:
        model, lens = self.model, self.lens
        review = Review(lens.noun, results, model.classes.names, model.classes.multi_label, notes=self.notes)
        self._add_confusions(review)
        self._add_duplicates(review)
        if self.holds_samples:
            review.suspects = [
                replace(self._sample(of.samples, of.split, i), answer=spelled(model, of.suggestions[i]))
                for _, of, i in suspects[:_SUSPECTS]
            ]
            with self._optional("The most confident mistakes"):
                review.mistakes = self._mistakes()
        if lens.each_methods:
            with self._optional("The pictures of the network's insides"):
                withheld = ("patches",) if self.holds_samples else ("patches", "phrases")
                methods = [name for name in lens.whole_methods if name not in withheld]
                focus = Focus(most_units=_UNITS, most_samples=_SEARCHED, seconds=0.15 * self.seconds)
                review.inside = lens.inside(next(iter(self.sets.values())), methods, focus) if methods else []
            with self._optional("The map"):
                self._add_map_and_patches(review)
        return review

    @contextmanager
    def _optional(self, part: str) -> Iterator[None]:
        """A user's own module may not bear being looked into, and that must not cost them the run."""
        try:
            yield
        except Exception as error:
            if self.model.architecture != CUSTOM:
                raise
            self.notes.append(f"{part} could not be made for this network.")
            log.warning("%s could not be made for the report: %s", part, error)

    def _sample(self, samples: S, split: str, place: int) -> Sample:
        label = self.model.separator.join(samples.labels[place])
        if not self.holds_samples:
            return Sample(f"Sample {place + 1}", split, label)
        return Sample(samples.names[place], split, label, content=partial(self.lens.content, samples, place))

    def _judged(self, verdicts: Verdicts[S], place: int) -> Sample:
        sample, answer = self._sample(verdicts.samples, verdicts.split, place), verdicts.answers[place]
        return replace(
            sample, answer=spelled(self.model, answer), confidence=verdicts.confidence[place].item()
        )

    def _add_confusions(self, review: Review) -> None:
        verdicts = self.verdicts
        surest = verdicts.confidence.argsort(descending=True, stable=True)
        targets, answers = verdicts.targets[surest], verdicts.answers[surest]
        cells: dict[tuple[int | None, int | None], list[int]] = defaultdict(list)
        if review.multi_label:
            for number, (has, gets) in enumerate(zip(targets.T, answers.T, strict=True)):
                for key, chosen in (((number, None), has & ~gets), ((None, number), gets & ~has)):
                    if chosen.any():
                        cells[key] = surest[chosen].tolist()
        else:
            review.matrix_classes = _most_confused(targets, answers, len(review.classes))
            shown = set(review.matrix_classes)
            for place, given, answer in zip(surest.tolist(), targets.tolist(), answers.tolist(), strict=True):
                if {given, answer} <= shown:
                    cells[given, answer].append(place)
                if given != answer:
                    cells[given, None].append(place)
                    cells[None, answer].append(place)

        # Every cell gets its first sample before any gets a second: the matrix first, and large cells first.
        queues = sorted(cells, key=lambda key: (None in key, -len(cells[key])))
        turns = (
            cells[key][rank] for rank in range(_CELL_SAMPLES) for key in queues if rank < len(cells[key])
        )
        held = islice(dict.fromkeys(turns), _ALL_CELL_SAMPLES * self.holds_samples)
        samples = {place: self._judged(verdicts, place) for place in held}
        review.confusions = [
            Confusion(
                *key, len(places), [samples[place] for place in places if place in samples][:_CELL_SAMPLES]
            )
            for key, places in cells.items()
        ]

    def _add_duplicates(self, review: Review) -> None:
        sketches = self.lens.sketches(self.sets.values(), 0.1 * self.seconds)
        if sketches is not None and len(sketches) < sum(map(len, self.sets.values())):
            self.notes.append(
                f"There was time to compare only {len(sketches):,} {self.lens.noun} for near copies."
            )
        copies = find_copies(self.sets, sketches)
        review.duplicate_counts = {
            "groups": len(copies),
            "conflicting": sum(group.conflicting for group in copies),
            "leaking": sum(group.leaking for group in copies),
        }
        review.duplicates = [
            [self._sample(self.sets[split], split, place) for split, place in group.members[:_COPIES]]
            for group in copies[: _COPY_GROUPS * self.holds_samples]
        ]

    def _mistakes(self) -> Section | None:
        lens, verdicts, cards = self.lens, self.verdicts, []
        wrong = verdicts.wrong.nonzero()[:, 0]
        surest = wrong[verdicts.confidence[wrong].argsort(descending=True, stable=True)][:_MISTAKES].tolist()
        methods = lens.default_methods(brief=True)
        affordable = within(0.15 * self.seconds, surest if methods else ())
        explained = {place: self._explained(place, methods) for place in affordable}
        for place in surest:
            sample = self._judged(verdicts, place)
            disputed = self.model.classes.names[verdicts.disputed[place]]
            tiles = explained.get(place) or [_plain(lens.content(verdicts.samples, place))]
            title = f"Labelled {sample.label or 'nothing'}, taken for {sample.answer or 'nothing'}"
            about = f" · evidence for {disputed}" * (self.model.classes.multi_label and place in explained)
            cards.append(Card(tiles, title, f"{sample.confidence:.0%} sure{about} · {_brief(sample.name)}"))
        text = (
            f"If the model is sure, and disagrees with the label, one of the two is wrong. {lens.evidence_is}"
        )
        if methods and len(explained) < len(surest):
            text += f" There was time to explain only the first {len(explained)}."
        return Section("The most confident mistakes", text, cards) if cards else None

    def _explained(self, place: int, methods: Sequence[str]) -> list[Tile]:
        disputed = self.model.classes.names[self.verdicts.disputed[place]]
        begun = Explanation(Prediction("", "", 0), disputed)
        found = self.lens.explain(self.verdicts.samples, place, begun, methods, Focus())
        return self.lens.tiles(replace(found, marked=found.marked[:_MARKED_PIECES]), brief=True)

    def _add_map_and_patches(self, review: Review) -> None:
        model, lens, focus = self.model, self.lens, Focus(most_units=_UNITS)
        sets = {self.verdicts.split: self.verdicts.samples} | dict(self.sets)
        layers = lens.patch_layers(focus) if self.holds_samples else []
        seen = survey(lens, sets, layers, self.verdicts.batch_size, 0.35 * self.seconds)
        samples = [self._sample(sets[split], split, place) for split, place in seen.places]
        kinds = _colours(model.classes.targets([sets[split].labels[place] for split, place in seen.places]))
        points = explain.tsne(seen.features, steps=250).tolist()
        review.points = [
            (x, y, kind, replace(sample, answer=spelled(model, answer)))
            for (x, y), kind, sample, answer in zip(points, kinds, samples, seen.answers, strict=True)
        ]
        sources = [(sets[split], place) for split, place in seen.places]
        review.inside += [lens.patches(layer, found, sources, focus) for layer, found in seen.patches.items()]


def _brief(name: str) -> str:
    """A file's folder and name."""
    return "/".join(re.split(r"[\\/]", name)[-2:])


def _plain(content: Image | str) -> Tile:
    if isinstance(content, str):
        return Tile(texts=[[(content[:_MARKED_PIECES] + "…" * (len(content) > _MARKED_PIECES), 0)]])
    content.thumbnail((224, 224))
    return Tile(picture=explain.pictures.enlarged(content, 224))


def _colours(targets: Tensor) -> list[int]:
    """Of several labels, the first. -1 is none."""
    return (
        targets if targets.dim() == 1 else torch.where(targets.any(1), targets.byte().argmax(1), -1)
    ).tolist()


def _most_confused(targets: Tensor, answers: Tensor, count: int) -> list[int]:
    if count <= _MATRIX_CLASSES:
        return list(range(count))
    pairs, counts = np.unique((targets * count + answers)[targets != answers].numpy(), return_counts=True)
    commonest = pairs[np.argsort(-counts, kind="stable")[: _MATRIX_CLASSES**2]].tolist()
    return sorted(
        islice(dict.fromkeys(n for pair in commonest for n in divmod(pair, count)), _MATRIX_CLASSES)
    )
