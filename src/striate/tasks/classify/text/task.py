"""Text classification, as the training loop sees it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import torch
from torch import Generator, Tensor, nn

from striate.data.batching import PAD, Ragged, even_batches, shuffled_batches
from striate.data.text_set import TextSet
from striate.models.dcnn import DCNN
from striate.models.kim import SentenceNetwork
from striate.models.tokens import text_totals
from striate.tasks.classify.task import Classify
from striate.tasks.classify.text.model import TextClassifier
from striate.tasks.classify.text.scorer import TextScorer
from striate.tasks.plan import Plan
from striate.training.task import Batch, Forward, Metrics
from striate.training.team import Team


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
        return self.shares(size, random, Team())

    def shares(self, size: int, random: Generator, team: Team) -> Iterator[Batch]:
        device = self.backend.device
        for indices, inputs in self._inputs(size, random, team):
            targets, weights = self.targets[indices].to(device), (self.weights[indices] / size).to(device)
            yield Batch(indices, tuple(part.to(device) for part in inputs), targets, weights)

    def _inputs(
        self, size: int, random: Generator, team: Team
    ) -> Iterator[tuple[Tensor, tuple[Tensor, ...]]]:
        """Packed texts spare the work on padding, but PyTorch loses more than that on their maxima."""
        if isinstance(self.network, SentenceNetwork) and self.backend.engine == "striate":
            for indices in map(team.share, even_batches(self.tokens.lengths, size, random)):
                yield indices, self.tokens.packed(indices, self.network.gap)
        else:
            for indices in map(team.share, shuffled_batches(self.tokens.lengths, size, random)):
                yield indices, (self.tokens.padded(indices),)

    def losses(self, forward: Forward, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        self._cap_norms()
        if not isinstance(self.network, SentenceNetwork | DCNN):
            return super().losses(forward, batch)
        (tokens, *starts), embedded = batch.inputs, self.network.embed(*batch.inputs)

        def losses_at(vectors: Tensor) -> Tensor:
            return self.objective.losses(forward(tokens, vectors, *starts), batch.targets)

        if not self.plan.adversarial:
            return losses_at(embedded), []
        # Each text is learned again with its vectors moved the way that hurts most (Miyato and others 2017).
        losses = losses_at(clean := embedded.detach().requires_grad_())
        losses.dot(batch.weights).backward()
        slope, is_token = cast(Tensor, clean.grad), tokens != PAD
        squares = text_totals(torch.linalg.vector_norm(slope, dim=2).square() * is_token, *starts)
        steps = is_token * self.plan.adversarial / squares.sqrt().clamp(min=1e-20)
        moved = embedded.addcmul(slope, steps[..., None])
        if embedded.requires_grad:
            moved.register_hook(slope.add_)  # the embeddings take both gradients in one pass
        return losses.detach(), [losses_at(moved).dot(batch.weights)]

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
