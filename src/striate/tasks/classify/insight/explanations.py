"""Why a classifier answers as it does, for any inputs."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from striate.data.folders import user_path
from striate.errors import StriateError, check_choice
from striate.explain.pictures import save_picture
from striate.report import Card, Section, write_sections
from striate.tasks.classify.insight.lens import Explanation, Focus, Lens, lens_for
from striate.tasks.classify.model import Classifier

PAGE = "index.html"


class Explanations(list[Explanation]):
    """One for each input. `sections` holds what the methods for the whole network have found."""

    def __init__(self, lens: Lens[Any], each: Sequence[Explanation], sections: Sequence[Section]) -> None:
        super().__init__(each)
        self.sections, self._lens = sections, lens

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write a page with everything, and each input's pictures as PNG files. Returns the page."""
        lens, page = self._lens, user_path(folder) / PAGE
        cards = [Card(lens.tiles(one), _headline(one), _footnote(lens, one)) for one in self]
        answers = (
            [Section("The answers", lens.evidence_is + lens.methods_are, cards, "full")] if cards else []
        )
        lead = f"What {lens.model.architecture} sees. This page holds the inputs."
        write_sections(page, "Why these answers", lead, [*answers, *self.sections])
        for number, explanation in enumerate(self, 1):
            for method, picture in explanation.pictures.items():
                save_picture(page.with_name(file_name(number, explanation.prediction.input, method)), picture)
        return page

    def table(self) -> Iterator[Sequence[object]]:
        """What the command prints. The evidence is the deciding words, or the files of the pictures."""
        yield ["input", "label", "confidence", "explained", "evidence"]
        for number, one in enumerate(self, 1):
            answer = one.prediction
            words = [
                word for word, weight in one.words[:5] if weight >= one.words[0][1] / 10 and not one.empty
            ]
            drawn = [method for method in one.maps if method in one.pictures and method not in one.empty]
            evidence = [*words, *(file_name(number, answer.input, method) for method in drawn)]
            evidence += (f"({method}: empty)" for method in one.empty)
            yield [answer.input, answer.label, answer.confidence, one.explained, " ".join(evidence)]


def chosen_methods(
    methods: str | Sequence[str] | None, known: Sequence[str], every: Sequence[str]
) -> Sequence[str]:
    """From a list, or names joined by commas, in which "all" stands for `every`."""
    asked = [
        name.strip().lower() for name in (methods.split(",") if isinstance(methods, str) else methods or ())
    ]
    for method in asked:
        check_choice("method", method, [*known, "all"])
    return every if "all" in asked else asked


def file_name(number: int, source: str, kind: str) -> str:
    """Numbered, because inputs in several folders may share a name."""
    name = re.sub(r"[^\w-]+", "_", Path(source).stem)[:48]  # a character may take 4 of a name's 255 bytes
    return f"{number:03}-{name}-{kind}.png"


def explain_inputs(
    model: Classifier[Any],
    inputs: Any,
    methods: str | Sequence[str] | None,
    label: str | None,
    layer: str | None,
    channel: int | None,
) -> Explanations:
    lens = lens_for(model)
    if not (known := [*lens.each_methods, *lens.whole_methods]):
        raise StriateError("Only classifiers of images or of single texts can be explained.")
    if label is not None:
        model.classes.number(label)
    chosen = chosen_methods(methods, known, lens.possible_methods()) or lens.default_methods(brief=False)
    each, whole = (
        [name for name in names if name in chosen] for names in (lens.each_methods, lens.whole_methods)
    )

    samples = lens.gather(inputs, lens.most_inputs if each else None)
    predictions = list(model.predict_set(samples, top=3))
    focus, explanations = Focus(layer, channel), []
    for place, prediction in enumerate(predictions if each else ()):
        begun = Explanation(prediction, label or prediction.top[0][0])
        explanations.append(lens.explain(samples, place, begun, each, focus))
    answered = replace(samples, labels=[(prediction.label,) for prediction in predictions])
    sections = lens.inside(answered, whole, focus) if whole else []
    if not explanations and not sections:
        raise StriateError(f"This network has nothing to show for: {', '.join(whole)}.")
    return Explanations(lens, explanations, sections)


def _headline(explanation: Explanation) -> str:
    answer = explanation.prediction
    other = f". The evidence shown is for {explanation.explained}." * (explanation.explained != answer.label)
    return f"{answer.label or 'No label'}, {answer.confidence:.0%} sure{other}"


def _footnote(lens: Lens[Any], explanation: Explanation) -> str:
    runners_up = ", ".join(f"{name} ({share:.1%})" for name, share in explanation.prediction.top[1:])
    return f"{explanation.prediction.input} · " * (not lens.has_text) + f"Next: {runners_up}"
