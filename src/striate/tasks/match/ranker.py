"""A score for each pair of texts, higher for a better match: the model and its training."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Self

import numpy as np
import torch
from torch import Generator, Tensor

from striate.data.corpus import Corpus, Strings
from striate.data.pairs import PairReader
from striate.data.sources import Data, training_splits
from striate.errors import StriateError
from striate.tasks.corpus_task import CorpusTask, embedded_network
from striate.tasks.job import Job
from striate.tasks.match.matcher import Matcher, Pairs, training_tokens
from striate.tasks.match.rivals import Rivals, matches, rivals_in
from striate.tasks.model import Model, Names
from striate.tasks.verdicts import counted
from striate.training.task import Batch, Forward, Metrics

log = logging.getLogger(__name__)

RIVALS = 4  # that a match is scored against, as in the paper


@dataclass(eq=False)
class Ranker(Matcher):
    labelled = False

    def predict(self, pairs: Pairs) -> list[float]:
        """Each pair's score. Only the order of the scores means anything."""
        return [score for _, scores in self._scored(pairs) for score in scores[:, 0].tolist()]

    def _answers(self, pairs: Pairs, top: int) -> Iterator[Sequence[object]]:
        if top > 1:
            raise StriateError("--top does not apply to a model that ranks.")
        yield ["score"]
        for _, scores in self._scored(pairs):
            yield from scores.tolist()

    def evaluate(
        self, data: Data, *, text: Names = None, label: str | None = None, sheet: str | None = None
    ) -> dict[str, Any]:
        samples = self.open(data, text=text, label=label, sheet=sheet)
        return self.measure(samples, self.forward(len(samples) * (1 + RIVALS)))

    def measure(self, samples: Corpus, forward: Forward) -> dict[str, Any]:
        """How often a match outscores its rivals, and its mean reciprocal rank. Ties count against it."""
        rivals, random, texts = rivals_in(samples), Random(0), samples.texts
        contests = [[row, *rivals.draw(row, RIVALS, random)] for row in rivals.rows]
        pairs: list[Strings] = [(texts[rows[0]][0], texts[row][1]) for rows in contests for row in rows]
        scores = self.outputs(pairs, forward)[:, 0].split([len(rows) for rows in contests])
        ranks = np.array([len(each) - int((each < each[0]).sum()) for each in scores])
        return {
            "accuracy": float((ranks == 1).mean()),
            "mean_reciprocal_rank": float((1 / ranks).mean()),
            "count": len(ranks),
        }

    def verdict(self, results: Mapping[str, Any]) -> str:
        return (
            f"Of {counted(results, 'match')}, {results['accuracy']:.2%} beat up to {RIVALS} rivals; "
            f"mean reciprocal rank {results['mean_reciprocal_rank']:.3f}."
        )

    @classmethod
    def from_file(cls, header: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Self:
        return cls(*cls._parts_of(header, tensors, 1), **cls._fields_of(header))


class Rank(CorpusTask):
    """A sample is a match, and its loss max(0, 1 + s(x, rival) - s(x, y)) for a rival drawn afresh."""

    model: Ranker
    score_name, loss_name = "val_mean_reciprocal_rank", "ranking"

    def __init__(self, job: Job, splits: Mapping[str, Corpus]) -> None:
        super().__init__(job, splits)
        for samples in splits.values():
            rivals_in(samples)  # refuse them before training
        if not (Rivals(self.train).suffice and Rivals(self.validation).suffice):
            log.warning("There are too few pairs to set some aside, so validation uses those of training.")
            self.train = self.validation = splits["train"]
        self._listed, pairs, self._rivals = self.train, self.train.texts, Rivals(self.train)
        self.train = self.train.subset(np.array(matches(self.train)))
        network, embeddings = embedded_network(job.options, [text for pair in pairs for text in pair], 1)
        self.model = Ranker(*network, embeddings.tokenizer, columns=self.train.columns)
        self.rate_scales = self.model.rate_scales()
        self._tokens, self._rows = training_tokens(self.model, pairs), torch.tensor(self._rivals.rows)
        self.lengths = self._tokens.lengths[self._rows]

    def batch(self, indices: Tensor, random: Generator) -> tuple[tuple[Tensor, ...], Tensor, Tensor]:
        rows, chance = self._rows[indices], Random(int(torch.randint(2**62, (), generator=random)))
        drawn = torch.tensor([self._rivals.draw(row, 1, chance)[0] for row in rows.tolist()])
        steps = self.model.affordable(self.job.backend.steps)
        first, seconds = self._tokens.padded(rows.repeat(2), steps, torch.cat([rows, drawn]))
        return (first[: len(rows)], *seconds.chunk(2)), drawn, torch.ones(len(rows))

    def losses(self, forward: Forward, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        first, *seconds = batch.inputs
        matching, rival = forward(first.repeat(2, 1), torch.cat(seconds)).view(2, -1)
        return (1 + rival - matching).relu(), []

    def validate(self, forward: Forward) -> Metrics:
        figures = self.measure(self.validation)
        return {f"val_{name}": value for name, value in figures.items() if name != "count"}

    def measure(self, samples: Corpus) -> dict[str, Any]:
        return self.model.measure(samples, self.network)

    def fingerprint(self) -> str:
        """With the mismatches, which are no samples but decide the rivals."""
        return self._listed.fingerprint() + self.validation.fingerprint()


def train_ranker(job: Job) -> Model:
    if job.options.class_weights or job.options.corrections:
        raise StriateError("--class-weights and --corrections do not apply to ranking, which has no classes.")
    reader = PairReader(labelled=False)
    return Rank(job, training_splits(reader, job.data, job.test, job.options.columns)).fit()
