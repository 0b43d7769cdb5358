"""What tagging, ranking and translation share: their splits, and the way from a task to a scored model."""

import logging
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Generator, Tensor

from striate.data.batching import shuffled_batches
from striate.data.corpus import Corpus
from striate.data.embeddings import Embeddings, choose_embeddings
from striate.data.splits import count_overlap, split_samples
from striate.errors import StriateError
from striate.models import TEXT_ARCHITECTURES
from striate.tasks.corpus_model import Built
from striate.tasks.job import Job
from striate.tasks.model import Model
from striate.tasks.options import Options
from striate.tasks.plan import Plan
from striate.training.loop import Loop
from striate.training.optimizers import sparse_tables
from striate.training.task import Batch, Metrics, Task

log = logging.getLogger(__name__)


class CorpusTask(Task):
    """A subclass builds its model from `train` alone, and sets the attributes below."""

    model: Model
    lengths: Tensor  # by which training samples are batched

    def __init__(self, job: Job, splits: Mapping[str, Corpus]) -> None:
        self.job, self.name, self.overlap = job, str(job.options.model), count_overlap(splits)
        self.train, self.test = splits["train"], splits.get("test")
        if "validation" in splits:
            self.validation = splits["validation"]
        else:
            self.train, self.validation = split_samples(self.train, job.options.seed or 0)
        self.recipe = TEXT_ARCHITECTURES[self.name].recipe(job.options.optimizer)

    @abstractmethod
    def batch(self, indices: Tensor, random: Generator) -> tuple[tuple[Tensor, ...], Tensor, Tensor]:
        """These training samples' inputs, their targets, and their weights, which average 1."""

    @abstractmethod
    def measure(self, samples: Corpus) -> dict[str, Any]:
        """The figures to report, from the plain network: held-out samples are too few to repay compiling."""

    def batches(self, size: int, random: Generator) -> Iterator[Batch]:
        device = self.job.backend.device
        for indices in shuffled_batches(self.lengths, size, random):
            inputs, targets, weights = self.batch(indices, random)
            placed = tuple(part.to(device) for part in inputs)
            yield Batch(indices, placed, targets.to(device), weights.to(device) / size)

    def describe(self, metrics: Metrics) -> dict[str, Any]:
        self.model.training = self.plan.record(metrics)
        return self.model.header()

    def fingerprint(self) -> str:
        return self.train.fingerprint() + self.validation.fingerprint()

    def fit(self) -> Model:
        job, model = self.job, self.model
        self.network, self.sample_count, model.device = model.network, len(self.train), job.backend.device
        settings = job.options.settings(self.recipe, self.sample_count)
        self.plan = Plan(settings, self.loss_name, self.recipe.label_smoothing, balanced=False)
        sets = {"training": self.train, "validation": self.validation, "test": self.test}
        log.info("Samples: %s.", ", ".join(f"{len(some):,} {name}" for name, some in sets.items() if some))
        log.info("Training %s: %s.", self.name, self.plan)
        Loop(self, settings, job.backend, job.run).fit()

        self.describe(job.run.checkpoint.best_metrics)
        model.results = {
            **self.measure(self.test or self.validation),
            "split": "test" if self.test else "validation",
            **model.summary(),
            **job.summary(),
            "overlap": self.overlap,
        }
        return model


def new_network(options: Options, sizes: Mapping[str, int | None], *counts: int) -> Built:
    """The run's network, for so many tokens or tags. A size that is None is left at its default."""
    name, chosen = str(options.model), {key: size for key, size in sizes.items() if size}
    dropout = {} if options.dropout is None else {"dropout": options.dropout}
    torch.manual_seed(options.seed or 0)
    return TEXT_ARCHITECTURES[name].build(*counts, **chosen, **dropout), name, chosen


def embedded_network(options: Options, texts: Sequence[str], outputs: int) -> tuple[Built, Embeddings]:
    """The run's network, with a tokeniser and first word vectors that suit the texts."""
    embeddings = choose_embeddings(options.embedding_source, texts)
    tokens, vectors, dimension = embeddings.tokenizer.size, embeddings.vectors, options.dimension
    if vectors is not None:
        if dimension:
            raise StriateError("--dimension is for --embeddings random. Pretrained vectors have their own.")
        dimension = vectors.shape[1]
    log.info("Embeddings: %s.", embeddings.name)
    built = new_network(options, {"dimension": dimension, "maps": options.maps}, tokens, outputs)
    if vectors is not None:
        (table,) = sparse_tables(built[0])
        table.weight.data.copy_(vectors)
    return built, embeddings
