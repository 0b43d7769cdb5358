"""A class for each pair of texts: the model and its training."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from striate.data.batching import shuffled_batches
from striate.data.corpus import Corpus
from striate.data.pairs import PairReader
from striate.data.sources import Data, training_splits
from striate.models import TEXT_ARCHITECTURES
from striate.tasks.classify.dataset import Dataset
from striate.tasks.classify.fit import fit
from striate.tasks.classify.model import Classifier, Prediction
from striate.tasks.classify.task import Classify
from striate.tasks.corpus_model import Output
from striate.tasks.corpus_task import embedded_network
from striate.tasks.job import Job
from striate.tasks.match.matcher import Matcher, Pairs, training_tokens
from striate.tasks.model import Model, Names
from striate.tasks.plan import Plan
from striate.training.backend import Backend
from striate.training.task import Batch, Forward

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PairScorer:
    model: Matcher
    forward: Forward

    def over(self, samples: Corpus) -> Iterator[Tensor]:
        yield self.model.outputs(samples.texts, self.forward)


@dataclass(eq=False)
class PairClassifier(Matcher, Classifier[Corpus]):
    """Its inputs are pairs of texts. A prediction's `input` is the two, with a tab between them."""

    labelled = True

    def stream(self, inputs: Pairs, top: int = 1) -> Iterator[Prediction]:
        for pairs, scores in self._scored(inputs):
            yield from self._predictions(map("\t".join, pairs), scores, top)

    def probabilities(self, inputs: Pairs) -> NDArray[Any]:
        rows = [self.calibrated(scores) for _, scores in self._scored(inputs)]
        return torch.cat([torch.empty(0, len(self.classes.names)), *rows]).numpy()

    def _answers(self, pairs: Pairs, top: int) -> Iterator[Sequence[object]]:
        return (row[1:] for row in self._table(self.stream(pairs, top), top))

    def evaluate(
        self, data: Data, *, text: Names = None, label: str | None = None, sheet: str | None = None
    ) -> dict[str, Any]:
        return self.measure(self.open(data, text=text, label=label, sheet=sheet))

    def inputs(self, samples: Corpus, indices: Tensor) -> tuple[Tensor, ...]:
        tokens = self.encode([samples.texts[index] for index in indices.tolist()])
        return tokens.padded(torch.arange(len(indices)))

    def scorer(self, count: int) -> PairScorer:
        return PairScorer(self, self.forward(count))

    @classmethod
    def from_file(cls, header: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Self:
        fields = cls._fields_of(header)
        return cls(*cls._parts_of(header, tensors, len(fields["classes"].names)), **fields)

    def _outputs(self) -> dict[str, Output]:
        return {"probabilities": self.calibrated, **super()._outputs()}


class ClassifyPairs(Classify[Corpus]):
    model: PairClassifier

    def __init__(self, model: PairClassifier, plan: Plan, dataset: Dataset[Corpus], backend: Backend) -> None:
        super().__init__(model, plan, dataset, backend)
        self._tokens = training_tokens(model, dataset.train.texts)
        self.rate_scales = model.rate_scales()

    def batches(self, size: int, random: Generator) -> Iterator[Batch]:
        steps = self.model.affordable(self.backend.steps)
        for indices in shuffled_batches(self._tokens.lengths, size, random):
            parts = *self._tokens.padded(indices, steps), self.targets[indices], self.weights[indices] / size
            first, second, targets, weights = (part.to(self.backend.device) for part in parts)
            yield Batch(indices, (first, second), targets, weights)

    def scorer(self, forward: Forward) -> PairScorer:
        """Held-out pairs are too few to repay compiling for each of their lengths."""
        return PairScorer(self.model, self.network)


def train_classifier(job: Job) -> Model:
    options, reader = job.options, PairReader(labelled=True)
    dataset = Dataset.split(training_splits(reader, job.data, job.test, options.columns), options)
    log.info("Pairs: %s.", dataset)
    texts = [text for pair in dataset.train.texts for text in pair]
    network, embeddings = embedded_network(options, texts, len(dataset.classes.names))
    model = PairClassifier(
        *network,
        embeddings.tokenizer,
        columns=dataset.train.columns,
        classes=dataset.classes,
        device=job.backend.device,
    )
    recipe = TEXT_ARCHITECTURES[model.architecture].recipe(options.optimizer)
    settings = options.settings(recipe, len(dataset.train))
    plan = Plan(settings, "cross-entropy", recipe.label_smoothing, options.class_weights == "balanced")
    log.info("Training %s: %s.", model.architecture, plan)
    return fit(ClassifyPairs(model, plan, dataset, job.backend), job)
