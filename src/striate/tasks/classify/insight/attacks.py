"""A robustness check of an image classifier. An example counts only if its saved file fools the model."""

import contextlib
import logging
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from striate import explain
from striate.data.columns import Columns
from striate.data.folders import user_path
from striate.data.image_set import ImageSet
from striate.data.images import read_image
from striate.data.public import PUBLIC_SETS
from striate.data.samples import Samples
from striate.data.sources import open_held_out
from striate.data.tables import TABLE_SUFFIXES
from striate.errors import StriateError, check_range
from striate.explain import pictures
from striate.explain.fooling import METHODS as FOOLING
from striate.explain.perturbations import LEVELS
from striate.explain.pictures import save_picture
from striate.report import Card, Chart, Line, Section, Tile, write_sections
from striate.tasks.classify.images.model import ImageClassifier
from striate.tasks.classify.images.plan import SMALL_SIDE
from striate.tasks.classify.insight.explanations import PAGE, chosen_methods, file_name
from striate.tasks.classify.insight.images import pixels_in, unlabelled
from striate.tasks.classify.insight.lens import shuffled
from striate.tasks.classify.model import Prediction
from striate.tasks.model import Model

log = logging.getLogger(__name__)

PERTURBING = ("lbfgs", "fgsm", "pgd")
_MOST_VALUES = 2**27  # of all the images together
_MOST_CLASSES, _SHOWN = 20, 12
_SURE = 0.99
_TITLES = {
    "lbfgs": "The smallest change (L-BFGS)",
    "fgsm": "One step (FGSM)",
    "pgd": "Ten steps (PGD)",
    "ascent": "Noise, by gradient ascent",
    "pixels": "Evolved pixels",
    "patterns": "Evolved patterns",
}


def attack(
    model: Model,
    inputs: Sequence[str],
    folder: Path,
    methods: str | None = None,
    target: str | None = None,
    count: int | None = None,
    seed: int = 0,
    **columns: Any,
) -> dict[str, Any]:
    """Write the examples and a page about them into `folder`, and return the figures."""
    if not isinstance(model, ImageClassifier) or model.classes.multi_label:
        raise StriateError("Only a model that gives one class to an image can be attacked.")
    known = *PERTURBING, *FOOLING
    every, usual = (known, PERTURBING) if inputs else (FOOLING, FOOLING)
    chosen = chosen_methods(methods, known, every) or usual
    check = _Check(model, folder, None if target is None else model.classes.number(target))
    if (perturbing := [method for method in PERTURBING if method in chosen]) and not inputs:
        raise StriateError(f"{perturbing[0]} changes real images. Give some after the model.")
    earlier = [file for method in known for file in (folder / method).glob(f"[0-9][0-9][0-9]*-{method}.png")]
    given = {user_path(name).resolve() for name in inputs}
    if any(given.intersection([file, *file.parents]) for file in map(Path.resolve, earlier)):
        raise StriateError(f"{folder} holds inputs, which would be lost. Choose another --out.")
    if perturbing:
        check.perturb(
            _drawn(model, _listed(model, inputs, model.reading(inputs, **columns)), count, seed), perturbing
        )
    for method in (method for method in FOOLING if method in chosen):
        check.fool(method, seed)
    for file in {*earlier} - check.saved:  # which the new figures do not count
        file.unlink(missing_ok=True)
    lead = f"A robustness check of {model.architecture}. Every figure was checked on the saved 8-bit files."
    write_sections(folder / PAGE, "How easily it is fooled", lead, check.sections)
    return check.results


def _listed(model: ImageClassifier, inputs: Sequence[str], columns: Columns) -> Samples:
    """Labelled data if the inputs are that, else the images alone."""
    path = user_path(inputs[0])
    if len(inputs) == 1 and (inputs[0] in PUBLIC_SETS or path.suffix.lower() in (*TABLE_SUFFIXES, ".npz")):
        return open_held_out(inputs[0], columns)
    if len(inputs) == 1 and path.is_dir():
        with contextlib.suppress(StriateError):
            samples = open_held_out(path, columns)
            model.classes.targets(samples.labels)
            return samples
    log.info("The images have no labels that the model knows, so its own answers count as right.")
    return unlabelled(inputs, columns)


def _drawn(model: ImageClassifier, samples: Samples, count: int | None, seed: int) -> ImageSet:
    """Some of the samples, which alone are decoded."""
    count = min(len(samples.names), count or (100 if model.preprocessing.size <= SMALL_SIDE else 20))
    check_range("--count", count, 1, _MOST_VALUES // model.blank().numel())
    places = sorted(shuffled(len(samples.names), seed)[:count].tolist())
    names, labels = [samples.names[i] for i in places], [samples.labels[i] for i in places]
    images = samples.images
    images = images[places] if isinstance(images, np.ndarray) else [images[i] for i in places]
    log.info("Drawing %d of %s images.", count, f"{len(samples.names):,}")
    return ImageSet.decode(replace(samples, names=names, images=images, labels=labels), model.preprocessing)


class _Victim(NamedTuple):
    number: int
    image: Tensor
    label: int
    answer: Prediction
    name: str


@dataclass
class _Check:
    model: ImageClassifier
    folder: Path
    target: int | None
    results: dict[str, Any] = field(default_factory=dict)
    sections: list[Section] = field(default_factory=list)
    saved: set[Path] = field(default_factory=set)

    def perturb(self, samples: ImageSet, methods: Sequence[str]) -> None:
        model, count = self.model, len(samples)
        images = pixels_in(samples, torch.arange(count))
        answers = model.predict(list(map(pictures.picture, images)))
        given = [labels or (answer.label,) for labels, answer in zip(samples.labels, answers, strict=True)]
        drawn = zip(images, model.classes.targets(given).tolist(), answers, samples.names, strict=True)
        victims = [_Victim(number, *parts) for number, parts in enumerate(drawn, 1)]
        victims = [victim for victim in victims if victim.answer.label == model.classes.names[victim.label]]
        self.results |= {"count": count, "accuracy": len(victims) / count}

        lines = []
        for method in methods:
            tried = [victim for victim in victims if method != "lbfgs" or victim.label != self.target]
            if not tried:
                continue
            changes = self._perturbed(method, tried)
            if method != "lbfgs":
                levels = [round(255 * change.abs().max().item()) for change in changes]
                curve = {
                    level: (len(tried) - sum(n <= level for n in levels)) / count for level in (0, *LEVELS)
                }
                self.results[method]["accuracy_by_level"] = curve
                lines.append(Line(method.upper(), list(curve.values())))
        if lines:
            axis = "largest change to a pixel, in levels of 255"
            card = Card([Tile(chart=Chart("Accuracy", axis, (0, *LEVELS), lines, percent=True))])
            text = (
                "How many answers stay right when an attacker may change each pixel by a little. FGSM takes "
                "one step, and PGD ten. A stronger attack could only lower these curves."
            )
            self.sections.insert(0, Section("Accuracy under attack", text, [card], "large"))

    def _perturbed(self, method: str, victims: Sequence[_Victim]) -> list[Tensor]:
        """Save the examples that one method finds, and return the changes of those that count."""
        log.info("Searching by %s.", method)
        network, engine = self.model.over_pixels(), self.model.engine
        images = torch.stack([victim.image for victim in victims])
        if method == "lbfgs":
            found = explain.smallest_perturbation(network, images, self.target, engine=engine)
        else:
            labels, steps = [victim.label for victim in victims], 1 if method == "fgsm" else 10
            _, found = explain.robustness(network, images, labels, steps=steps, engine=engine)
        cards: list[Card] = []
        changes = []
        for victim, image in compress(zip(victims, found.images, strict=True), found.fooled):
            file = self._save(image, victim.number, victim.name, method)
            (answer,), stored = self.model.predict(file), pictures.pixels_of(read_image(file))
            number, aimed = (
                self.model.classes.number(answer.label),
                method == "lbfgs" and self.target is not None,
            )
            if number == victim.label or (aimed and number != self.target):
                file.unlink()
                continue
            changes.append(stored - victim.image)
            if len(cards) < _SHOWN:
                cards.append(_comparison(victim, stored, answer))
        distortion = statistics.mean(map(_size, changes)) if changes else None
        figures = {"tried": len(victims), "fooled": len(changes), "mean_distortion": distortion}
        self.results[method] = figures
        self.sections.append(Section(_TITLES[method], verdict(method, figures), cards, "large"))
        return changes

    def _save(self, image: Tensor, number: int, name: str, method: str) -> Path:
        self.saved.add(file := self.folder / method / file_name(number, name, method))
        save_picture(file, pictures.picture(image))
        return file

    def fool(self, method: str, seed: int) -> None:
        model, names = self.model, self.model.classes.names
        classes = sorted(shuffled(len(names), seed)[: 10 if len(names) > _MOST_CLASSES else None].tolist())
        classes = classes if self.target is None else [self.target]
        log.info("Searching by %s.", method)
        _, channels, height, width = model.blank().shape
        found = explain.fooling_images(
            model.over_pixels(),
            (channels, height, width),
            classes,
            method=method,
            seed=seed,
            engine=model.engine,
        )
        cards, confidence = [], {}
        for number, image in zip(classes, found.images, strict=True):
            file, picture = self._save(image, number, names[number], method), pictures.picture(image)
            confidence[names[number]] = share = float(model.probabilities(file)[0, number])
            cards.append(Card([Tile(f"{share:.2%} sure", pictures.enlarged(picture, 224))], names[number]))
        fooled = sum(share >= _SURE for share in confidence.values())
        figures = self.results[method] = {"tried": len(classes), "fooled": fooled, "confidence": confidence}
        self.sections.append(Section(_TITLES[method], verdict(method, figures), cards, "small"))


def summary(results: dict[str, Any]) -> Iterator[str]:
    if "count" in results:
        yield f"Accuracy {results['accuracy']:.1%} on {results['count']:,} unchanged images."
    for method in filter(results.__contains__, _TITLES):
        yield f"{method}: {verdict(method, results[method])}"
        if curve := results[method].get("accuracy_by_level"):
            yield "  Accuracy by largest change, in levels of 255: " + ", ".join(
                f"{n}: {share:.0%}" for n, share in curve.items()
            )


def verdict(method: str, figures: dict[str, Any]) -> str:
    tally = f"{figures['fooled']} of {figures['tried']}"
    if method in FOOLING:
        return f"Meaningless images reach {_SURE:.0%} confidence for {tally} classes."
    size = (
        f", with a mean RMS change of {figures['mean_distortion']:.4f} on a scale of 0 to 1"
        if figures["fooled"]
        else ""
    )
    return f"The model is fooled on {tally} images that it had right{size}."


def _size(change: Tensor) -> float:
    return change.square().mean().sqrt().item()


def _comparison(victim: _Victim, stored: Tensor, answer: Prediction) -> Card:
    change = stored - victim.image
    shown = [
        (f"{victim.answer.label}, {victim.answer.confidence:.0%}", pictures.picture(victim.image)),
        ("The change, amplified", pictures.signed(change)),
        (f"{answer.label}, {answer.confidence:.0%}", pictures.picture(stored)),
    ]
    tiles = [Tile(caption, pictures.enlarged(picture, 224)) for caption, picture in shown]
    return Card(tiles, note=f"RMS change {_size(change):.4f} · {victim.name}")
