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
from striate.models.tokens import places_in
from striate.nn.packed import owners_of
from striate.tasks.classify.task import Classify
from striate.tasks.classify.text.model import TextClassifier
from striate.tasks.classify.text.scorer import TextScorer, padded_for
from striate.tasks.plan import Plan
from striate.training.task import Batch, Forward, Metrics
from striate.training.team import Team

_BURST = 32  # batches made in a row: between steps, the same small operations take three times as long
_TINY = 1e-37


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
            for burst in even_batches(self.tokens.lengths, size, random).split(_BURST):
                yield from [(indices, self._packed(indices)) for indices in map(team.share, burst)]
        else:
            for indices in map(team.share, shuffled_batches(self.tokens.lengths, size, random)):
                yield indices, (padded_for(self.network, self.backend, self.tokens, indices),)

    def _packed(self, indices: Tensor) -> tuple[Tensor, ...]:
        """Padded texts are only their tokens. `embed` also takes the places, and `forward` the bounds."""
        tokens, bounds = self.tokens.packed(indices)
        return tokens, places_in(tokens, bounds), owners_of(tokens.shape[1], bounds), bounds

    def losses(self, forward: Forward, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        self._cap_norms()
        if not isinstance(self.network, SentenceNetwork | DCNN):
            return super().losses(forward, batch)
        embedded = self.network.embed(*batch.inputs[:2])

        def losses_at(vectors: Tensor) -> Tensor:
            return self.objective.losses(forward(batch.inputs[0], vectors, *batch.inputs[3:]), batch.targets)

        if not self.plan.adversarial:
            return losses_at(embedded), []
        # Each text is learned again with its vectors moved the way that hurts most (Miyato and others 2017).
        losses = losses_at(clean := embedded.detach().requires_grad_())
        losses.dot(batch.weights).backward()
        slope = cast(Tensor, clean.grad)
        moved = embedded.addcmul(slope, _unit_scales(slope, *batch.inputs), value=self.plan.adversarial)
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


def _unit_scales(slope: Tensor, tokens: Tensor, *packing: Tensor) -> Tensor:
    """For each token, the factor that gives its whole text's slope a length of 1. Padding stays as it is."""
    squares = torch.linalg.vector_norm(slope, dim=2).square()
    if packing:
        owners = packing[1]
        return owners.bincount(squares[0]).clamp(min=_TINY).rsqrt()[owners, None]
    is_token = tokens != PAD
    return (is_token * (squares * is_token).sum(1, keepdim=True).clamp(min=_TINY).rsqrt())[..., None]
