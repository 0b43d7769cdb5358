"""A classifier's classes, and what its scores say about them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from striate.data.labels import Labels, without_point
from striate.errors import StriateError, check_range, listing

MAX_CLASSES = 50_000
_WORDNET_ID = re.compile(r"^n\d{8}_")
_TEMPERATURES = [2 ** (step / 8) for step in range(-24, 49)]


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    multi_label: bool = False  # a sample has any number of them

    def __post_init__(self) -> None:
        if len(self.names) < 2:
            found = listing(self.names) or "none"
            raise StriateError(f"At least two classes are needed, but the data has only: {found}.")
        check_range("The number of classes", len(self.names), 2, MAX_CLASSES)
        if len({name for name in self.names if isinstance(name, str)}) < len(self.names):
            raise StriateError("Class names must be distinct strings.")

    def spelled(self, labels: Sequence[Labels]) -> list[Labels]:
        """Labels as the classes spell them. One that names no class may stand for one, as 1.0 does for 1."""
        loose = Counter(map(without_point, self.names))
        alone = {without_point(name): name for name in self.names if loose[without_point(name)] == 1}
        known = {name: name for name in self.names}
        for name in (given := {name for names in labels for name in names}) - known.keys():
            # ImageNet's folders have names such as n01601694_water_ouzel.
            if own := alone.get(without_point(_WORDNET_ID.sub("", name).replace("_", " "))):
                known[name] = own
        if unknown := given - known.keys():
            raise StriateError(
                f"These classes are not in the training data: {listing(sorted(unknown))}. "
                f"Its classes are: {listing(self.names)}."
            )
        return [tuple(known[name] for name in names) for names in labels]

    def targets(self, labels: Sequence[Labels]) -> Tensor:
        """Match labels by name. Gives each sample's class number, or a row of booleans if `multi_label`."""
        numbers, labels = {name: number for number, name in enumerate(self.names)}, self.spelled(labels)
        columns = torch.tensor([numbers[name] for names in labels for name in names], dtype=torch.int64)
        if not self.multi_label:
            if any(len(names) != 1 for names in labels):
                raise StriateError(
                    "The model gives one class a sample, but some of these have none or several."
                )
            return columns
        targets = torch.zeros(len(labels), len(self.names), dtype=torch.bool)
        targets[torch.repeat_interleave(torch.tensor([len(names) for names in labels])), columns] = True
        return targets

    def number(self, name: str) -> int:
        if name not in self.names:
            raise StriateError(f"The model has no class '{name}'. Its classes are: {listing(self.names)}.")
        return self.names.index(name)

    def counts(self, targets: Tensor) -> Tensor:
        return targets.sum(0) if self.multi_label else targets.bincount(minlength=len(self.names))

    def probabilities(self, scores: Tensor) -> Tensor:
        return scores.sigmoid() if self.multi_label else scores.softmax(1)

    def decide(self, scores: Tensor) -> Tensor:
        """The answers, in the form of `targets`."""
        return scores > 0 if self.multi_label else scores.argmax(1)

    def calibrate(self, scores: Tensor, targets: Tensor) -> float:
        """Find the divisor of the scores under which the targets are likeliest (Guo et al. 2017).

        Each target is doubted by Laplace's rule, so that 20 right out of 20 do not become certainty.
        """
        doubt = 2 / (len(targets) + 2)

        def loss(temperature: float) -> float:
            if self.multi_label:
                return F.binary_cross_entropy_with_logits(
                    scores / temperature, targets * (1 - doubt) + doubt / 2
                ).item()
            return F.cross_entropy(scores / temperature, targets, label_smoothing=doubt).item()

        # The loss has one minimum, so a coarse search can be refined round its best point.
        coarse = _TEMPERATURES.index(min(_TEMPERATURES[::8], key=loss))
        return min(_TEMPERATURES[max(coarse - 7, 0) : coarse + 8], key=loss)

    def measure(self, answers: Tensor, targets: Tensor) -> dict[str, Any]:
        """Accuracy, and the figures that show imbalance. Averages are over the classes that have samples."""
        right = (answers == targets).view(len(targets), -1).all(1)
        hits = self.counts(answers & targets if self.multi_label else targets[right]).double()
        actual, answered = self.counts(targets), self.counts(answers)
        precision, recall = hits / answered.clamp(min=1), hits / actual.clamp(min=1)
        present = actual > 0
        columns = zip(self.names, precision.tolist(), recall.tolist(), actual.tolist(), strict=True)
        return {
            "accuracy": right.double().mean().item(),
            "count": len(targets),
            "balanced_accuracy": recall[present].mean().nan_to_num().item(),
            "macro_f1": (2 * hits / (actual + answered))[present].mean().nan_to_num().item(),
            "per_class": {name: {"precision": p, "recall": r, "count": n} for name, p, r, n in columns},
        }
