"""Tagging, as the training loop sees it."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from striate.data.batching import Ragged
from striate.data.corpus import Corpus
from striate.data.sources import training_splits
from striate.data.tagged import open_tagged
from striate.data.tokenizer import UNKNOWN
from striate.errors import check_choice
from striate.nn.chains import path_loss
from striate.tasks.corpus_task import CorpusTask, embedded_network
from striate.tasks.job import Job
from striate.tasks.model import Model
from striate.tasks.tag.model import Tagger
from striate.tasks.tag.tags import Tags
from striate.tasks.tag.words import Features, Splitter
from striate.training.task import Batch, Forward, Metrics

_PRETRAINED_RATE = 0.1  # at the full rate, the words of training drift away from all the others


def train(job: Job) -> Model:
    check_choice("loss", job.options.loss or "sentence", ("sentence", "word"))
    return Tag(job, training_splits(open_tagged, job.data, job.test, job.options.columns)).fit()


class Tag(CorpusTask):
    model: Tagger

    def __init__(self, job: Job, splits: Mapping[str, Corpus]) -> None:
        super().__init__(job, splits)
        sentences, tags = self.train.texts, Tags.of(splits["train"].labels)
        for samples in splits.values():
            tags.check(samples.labels)
        network, embeddings = embedded_network(job.options, list(map(" ".join, sentences)), len(tags.names))
        tokenizer = embeddings.tokenizer
        splitter = Splitter.of([word for words in sentences for word in words])
        self.model = Tagger(*network, tokenizer, splitter, tags, columns=self.train.columns)
        if embeddings.vectors is not None:
            self.rate_scales = {self.model.network.get_parameter("features.words.weight"): _PRETRAINED_RATE}
        self.loss_name = job.options.loss or "sentence"
        self.model.network.get_parameter("transitions").requires_grad_(self.loss_name == "sentence")
        self.score_name = "val_f1" if tags.prefixes else "val_accuracy"

        self._features = Features.of(sentences, tokenizer)
        self._targets = Ragged.of(tags.numbers(self.train.labels))
        self.lengths = self._targets.lengths
        self._weights = self.lengths / self.lengths.float().mean()
        # Rare words sometimes stand in for the unknown one, which training would otherwise never show.
        self._unknown = tokenizer.vocabulary.get(UNKNOWN, 0)
        uses = self._features.tokens[self._features.sentences.values].flatten().bincount()
        self._forgetting = bool(self._unknown) / (1 + uses)
        self._forgetting[0] = 0

    def batch(self, indices: Tensor, random: Generator) -> tuple[tuple[Tensor, ...], Tensor, Tensor]:
        tokens, *features = self._features.padded(indices, self.job.backend.steps)
        forgotten = torch.rand(tokens.shape, generator=random) < self._forgetting[tokens]
        inputs = tokens.masked_fill(forgotten, self._unknown), *features
        return inputs, self._targets.padded(indices, least=tokens.shape[1]), self._weights[indices]

    def losses(self, forward: Forward, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        scores, tags, present = forward(*batch.inputs), batch.targets, batch.inputs[-1] > 0
        if self.loss_name == "word":
            each = F.cross_entropy(scores.flatten(0, 1), tags.flatten(), reduction="none")
            losses = (each.view(tags.shape) * present).sum(1)
        else:
            losses = path_loss(scores, self.network.get_parameter("transitions"), tags, present)
        return losses / present.sum(1), []

    def validate(self, forward: Forward) -> Metrics:
        figures = self.measure(self.validation)
        return {f"val_{name}": figures[name] for name in ("accuracy", "f1") if name in figures}

    def measure(self, samples: Corpus) -> dict[str, Any]:
        return self.model.measure(samples, self.network)
