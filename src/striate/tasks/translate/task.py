"""Translation, as the training loop sees it."""

import logging
import math
from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np
from torch import Generator, Tensor

from striate.data.corpus import Corpus
from striate.data.parallel import ParallelReader
from striate.data.sources import training_splits
from striate.data.subwords import Subwords
from striate.errors import StriateError, listing
from striate.models.convs2s import POSITIONS
from striate.nn.decoding import PAD, text_losses
from striate.tasks.corpus_task import CorpusTask, new_network
from striate.tasks.job import Job
from striate.tasks.model import Model
from striate.tasks.translate.model import MOST_TOKENS, Translator, perplexity
from striate.tasks.translate.sentences import abbreviations_in
from striate.training.task import Batch, Forward, Metrics

log = logging.getLogger(__name__)


def train(job: Job) -> Model:
    reader = ParallelReader(job.options.source, job.options.target)
    return Translate(job, training_splits(reader, job.data, job.test, job.options.columns)).fit()


class Translate(CorpusTask):
    model: Translator
    score_name = "val_log_likelihood"

    def __init__(self, job: Job, splits: Mapping[str, Corpus]) -> None:
        super().__init__(job, splits)
        size = min(max(24 * math.isqrt(len(self.train)), 512), 16_384)  # more text can teach more tokens
        coders = source, target = [Subwords.learn(self.train.column(side), size) for side in range(2)]
        lengths = np.array(
            [[len(c.encode(t)) for c, t in zip(coders, p, strict=True)] for p in self.train.texts]
        )
        fits = (lengths.min(1) > 0) & (lengths.max(1) <= MOST_TOKENS)
        if not fits.any():
            raise StriateError(f"No pair has texts of 1 to {MOST_TOKENS} tokens. Give one sentence a line.")
        if odd := list(compress(self.train.names, ~fits)):
            log.warning(
                "Pairs with a text of no tokens or over %d are left out (%d): %s",
                MOST_TOKENS,
                len(odd),
                listing(odd),
            )
        self.train, lengths = self.train.subset(fits), lengths[fits]

        sizes = {"width": job.options.dimension}
        self.model = Translator(
            *new_network(job.options, sizes, len(source), len(target)),
            source,
            target,
            columns=self.train.columns,
            longest=int(lengths[:, 0].max()),
            stretch=float(lengths[:, 1].sum() / lengths[:, 0].sum()),
            abbreviations=abbreviations_in(self.train.column(0)),
        )
        self._sources, self._targets = self.model.encode(self.train)
        self._held_out = self.model.encode(self.validation)
        longer = self._sources.lengths.maximum(self._targets.lengths)
        self.lengths = longer * POSITIONS + self._targets.lengths  # this order pads the two sides least
        self._weights = (self._targets.lengths - 1) / (self._targets.lengths - 1).float().mean()

    def batch(self, indices: Tensor, random: Generator) -> tuple[tuple[Tensor, ...], Tensor, Tensor]:
        source, target = (
            side.padded(indices, self.job.backend.steps) for side in (self._sources, self._targets)
        )
        return (source, target[:, :-1].contiguous()), target[:, 1:], self._weights[indices]

    def losses(self, forward: Forward, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        losses = text_losses(forward(*batch.inputs), batch.targets, self.recipe.label_smoothing)
        return losses / (batch.targets != PAD).sum(1), []

    def validate(self, forward: Forward) -> Metrics:
        mean, _ = self.model.foresight(*self._held_out)
        return {"val_log_likelihood": mean, "val_perplexity": perplexity(mean)}

    def measure(self, samples: Corpus) -> dict[str, Any]:
        return self.model.measure(samples)
