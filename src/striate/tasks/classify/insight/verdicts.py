"""What a classifier makes of each of some labelled samples."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from striate.data.samples import SampleSet
from striate.tasks.classify.model import Classifier

type Losses = Callable[[Tensor, Tensor], Tensor]  # each sample's, from scores and targets


@dataclass(frozen=True)
class Verdicts[S: SampleSet]:
    """It keeps a few numbers a sample, and not the scores, which may be thousands."""

    samples: S
    split: str
    batch_size: int  # in which they were scored
    targets: Tensor
    answers: Tensor  # in the form of the targets
    confidence: Tensor
    suggestions: Tensor  # the likeliest answer that is not the target
    disputed: Tensor  # the class that most speaks against the target
    losses: Tensor

    @classmethod
    def of(
        cls,
        model: Classifier[S],
        samples: S,
        split: str,
        batches: Iterable[Tensor],
        losses: Losses | None = None,
    ) -> Self:
        """`batches` are the samples' scores, in order."""
        classes, targets, rows, start = model.classes, model.classes.targets(samples.labels), [], 0
        for scores in batches:
            given = targets[start : (start := start + len(scores))]
            probabilities, answers = model.calibrated(scores), classes.decide(scores)
            if classes.multi_label:
                confidence = probabilities.maximum(1 - probabilities).prod(1)
                disputed = (against := torch.where(given, -scores, scores)).argmax(1)
                suggestions = answers.scatter(1, disputed[:, None], ~given.gather(1, disputed[:, None]))
                surprise = torch.nn.functional.softplus(against / model.temperature).sum(1)
            else:
                confidence = probabilities.amax(1)
                suggestions = disputed = scores.scatter(1, given[:, None], -torch.inf).argmax(1)
                surprise = torch.nn.functional.cross_entropy(
                    scores / model.temperature, given, reduction="none"
                )
            rows.append(
                (answers, confidence, suggestions, disputed, losses(scores, given) if losses else surprise)
            )
        return cls(samples, split, len(rows[0][0]), targets, *map(torch.cat, zip(*rows, strict=True)))

    @property
    def wrong(self) -> Tensor:
        return (self.answers != self.targets).view(len(self.targets), -1).any(1)


def spelled(model: Classifier[Any], answer: Tensor) -> str:
    """A target or an answer, as a label."""
    numbers = answer.nonzero()[:, 0].tolist() if model.classes.multi_label else [int(answer)]
    return model.separator.join(sorted(model.classes.names[number] for number in numbers))
