"""The samples whose labels are likeliest to be wrong.

A network learns the rule first and the exceptions last, so a wrong label has a high loss on average over
the epochs, even if it is memorised by the end. Validation samples are never learned: their loss under
the finished model stands in.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from striate.data.corrections import CORRECTION, GIVEN, NO_LABEL, SAMPLE, TEXT, Correction, excerpt
from striate.data.samples import SampleSet
from striate.output import save_csv
from striate.tasks.classify.insight.lens import lens_for
from striate.tasks.classify.insight.verdicts import Verdicts, spelled
from striate.tasks.classify.model import Classifier, Scorer

_SHARE, _LEAST = 0.1, 24  # of the samples


class Suspect(NamedTuple):
    score: float
    verdicts: Verdicts[Any]
    place: int  # in its samples


def _wanted(count: int) -> int:
    return min(count, max(round(_SHARE * count), _LEAST))


def worst(verdicts: Verdicts[Any], count: int) -> list[Suspect]:
    scores, places = verdicts.losses.sort(descending=True, stable=True)
    return [
        Suspect(score, verdicts, i)
        for score, i in zip(scores[:count].tolist(), places[:count].tolist(), strict=True)
    ]


def find_suspects[S: SampleSet](
    model: Classifier[S], scorer: Scorer[S], train: S, mean_losses: Tensor, validation: Verdicts[S] | None
) -> list[Suspect]:
    """The worst tenth, worst first. Only they are scored again, for their suggestions."""
    count = _wanted(len(train) + (len(validation.samples) if validation else 0))
    chosen = np.zeros(len(train), bool)
    chosen[mean_losses.argsort(descending=True, stable=True)[:count].numpy()] = True
    hardest = train.subset(chosen)
    verdicts = Verdicts.of(model, hardest, "training", scorer.over(hardest))
    suspects = worst(replace(verdicts, losses=mean_losses[chosen]), count) + (
        worst(validation, count) if validation else []
    )
    return sorted(suspects, key=lambda suspect: -suspect.score)[:count]


def save_suspects(
    path: Path, model: Classifier[Any], suspects: Sequence[Suspect], applied: Mapping[str, Correction]
) -> None:
    """The corrections that the run applied are filled in, so that an edited copy still has them all."""
    earlier = {name: correction.cells(model.separator) for name, correction in applied.items()}
    rows: list[Sequence[object]] = [[SAMPLE, GIVEN, "suggested_label", "score", CORRECTION, TEXT]]
    for score, verdicts, place in suspects:
        samples, name = verdicts.samples, verdicts.samples.names[place]
        uncorrected = model.separator.join(samples.labels[place]), "", excerpt(samples, place)
        given, correction, text = earlier.pop(name, uncorrected)
        suggestion = spelled(model, verdicts.suggestions[place]) or NO_LABEL
        rows.append([name, given, suggestion, score, correction, text])
    rows += ([name, given, "", "", correction, text] for name, (given, correction, text) in earlier.items())
    width = None if lens_for(model).has_text else -1
    save_csv(path, (row[:width] for row in rows), "utf-8-sig")  # the mark tells Excel the encoding
