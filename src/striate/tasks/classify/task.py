"""Classification, as the training loop sees it."""

from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from striate.data.samples import SampleSet
from striate.nn import Objective
from striate.tasks.classify.dataset import Dataset
from striate.tasks.classify.model import Classifier, Scorer
from striate.tasks.plan import Plan
from striate.training.backend import Backend
from striate.training.task import Batch, Forward, Metrics, Task


class Classify[S: SampleSet](Task):
    def __init__(self, model: Classifier[S], plan: Plan, dataset: Dataset[S], backend: Backend) -> None:
        self.model, self.plan, self.dataset, self.backend = model, plan, dataset, backend
        self.network, self.sample_count, self.loss_name = model.network, len(dataset.train), plan.loss
        self.score_name = "val_balanced_accuracy" if plan.balanced else "val_accuracy"

        classes, count = model.classes, self.sample_count
        self.targets = classes.targets(dataset.train.labels)
        self._validation_targets = classes.targets(dataset.validation.labels)
        self.weights = torch.ones(count)
        counts = classes.counts(self.targets).clamp(min=1)
        if classes.multi_label:
            rarity = ((count - counts) / counts).clamp(min=1).to(backend.device) if plan.balanced else None
            self.objective = Objective(self.network, partial(_binary_loss, rarity=rarity))
        else:
            self.objective = Objective(self.network, plan.loss, plan.label_smoothing)
            if plan.balanced:
                self.weights = (count / len(counts) / counts)[self.targets]

    @abstractmethod
    def scorer(self, forward: Forward) -> Scorer[S]: ...

    def losses(self, forward: Forward, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        losses = self.objective.losses(forward(*batch.inputs), batch.targets)
        return losses, self.objective.penalties(batch.targets)

    def validate(self, forward: Forward) -> Metrics:
        classes, targets, device = self.model.classes, self._validation_targets, self.backend.device
        scores = torch.cat(list(self.scorer(forward).over(self.dataset.validation)))
        figures = classes.measure(classes.decide(scores), targets)
        return {
            "val_loss": self.objective.losses(scores.to(device), targets.to(device)).mean().item(),
            "val_accuracy": figures["accuracy"],
            "val_balanced_accuracy": figures["balanced_accuracy"],
            **self.objective.metrics(),
            "temperature": classes.calibrate(scores, targets),
        }

    def best_model(self, metrics: Metrics) -> Classifier[S]:
        return replace(self.model, temperature=metrics["temperature"], training=self.plan.record(metrics))

    def describe(self, metrics: Metrics) -> dict[str, Any]:
        return self.best_model(metrics).header()

    def fingerprint(self) -> str:
        return self.dataset.train.fingerprint() + self.dataset.validation.fingerprint()


def _binary_loss(scores: Tensor, targets: Tensor, rarity: Tensor | None) -> Tensor:
    return F.binary_cross_entropy_with_logits(
        scores, targets.float(), reduction="none", pos_weight=rarity
    ).sum(1)
