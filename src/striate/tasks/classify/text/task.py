"""Text classification, as the training loop sees it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import torch
from torch import Generator, Tensor, nn

from striate.data.batching import PAD, Ragged, shuffled_batches
from striate.data.text_set import TextSet
from striate.models.dcnn import DCNN
from striate.models.kim import SentenceNetwork
from striate.tasks.classify.task import Classify
from striate.tasks.classify.text.model import TextClassifier
from striate.tasks.classify.text.scorer import TextScorer
from striate.tasks.plan import Plan
from striate.training.task import Batch, Forward, Metrics


@dataclass(frozen=True)
class TextPlan(Plan):
    embeddings: str
    max_norm: float
    adversarial: float


class ClassifyTexts(Classify[TextSet]):
    model: TextClassifier
    plan: TextPlan

    @cached_property
    def tokens(self) -> Ragged:
        return self.model.encode(self.dataset.train.texts)

    def batches(self, size: int, random: Generator) -> Iterator[Batch]:
        device = self.backend.device
        for indices in shuffled_batches(self.tokens.lengths, size, random):
            tokens = self.tokens.padded(indices).to(device)
            targets, weights = self.targets[indices].to(device), (self.weights[indices] / size).to(device)
            yield Batch(indices, (tokens,), targets, weights)

    def losses(self, forward: Forward, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        self._cap_norms()
        if self.plan.adversarial:
            return self._adversarial_losses(forward, batch)
        return super().losses(forward, batch)

    def _adversarial_losses(self, forward: Forward, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        """Learn each text again with its vectors moved the way that hurts most (Miyato and others 2017)."""

        def losses_at(vectors: Tensor) -> Tensor:
            losses = self.objective.losses(forward(tokens, vectors), batch.targets)
            losses.backward(batch.weights)
            return losses.detach()

        (tokens,) = batch.inputs
        embedded = cast(SentenceNetwork | DCNN, self.network).embed(tokens)
        losses = losses_at(clean := embedded.detach().requires_grad_())
        slope = cast(Tensor, clean.grad).masked_fill_((tokens == PAD)[..., None], 0)
        steepness = torch.linalg.vector_norm(slope, dim=(1, 2), keepdim=True).clamp(min=1e-20)
        moved = torch.addcdiv(clean.detach(), slope, steepness, value=self.plan.adversarial).requires_grad_()
        losses_at(moved)
        if embedded.requires_grad:
            embedded.backward(slope.add_(cast(Tensor, moved.grad)))
        return losses.requires_grad_(), []  # a leaf: the gradients are in place already

    def scorer(self, forward: Forward) -> TextScorer:
        size, classes = self.plan.settings.batch_size, len(self.model.classes.names)
        return TextScorer(self.network, forward, self.backend, self.model.encode, size, classes)

    def validate(self, forward: Forward) -> Metrics:
        self._cap_norms()
        return super().validate(forward)

    @torch.no_grad()
    def _cap_norms(self) -> None:
        if self.plan.max_norm:
            last = [layer for layer in self.network.modules() if isinstance(layer, nn.Linear)][-1]
            last.weight.renorm_(2, 0, self.plan.max_norm)
