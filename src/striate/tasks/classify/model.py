"""A trained classifier, of whatever samples: prediction, evaluation and its part of the model file."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Protocol

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from striate.data.columns import Columns
from striate.data.samples import SampleSet
from striate.data.sources import Data
from striate.errors import StriateError, check_range
from striate.notices import showing_notices
from striate.tasks.classify.classes import Classes
from striate.tasks.model import Model, Names

if TYPE_CHECKING:
    from striate.tasks.classify.insight.explanations import Explanations


class Scorer[Scored: SampleSet](Protocol):
    def over(self, samples: Scored) -> Iterator[Tensor]:
        """The network's scores for all the samples, in order, some rows at a time."""


@dataclass(frozen=True)
class Prediction:
    """One input's answer. Where it has several labels, `label` joins them and `confidence` is the set's."""

    input: str
    label: str
    confidence: float
    top: tuple[tuple[str, float], ...] = ()  # the likeliest classes, with their probabilities
    error: str | None = None  # why an unreadable input has no answer


@dataclass(eq=False)
class Classifier[S: SampleSet](Model):
    _: KW_ONLY
    classes: Classes = field(repr=False)
    temperature: float = 1.0
    label_separator: str | None = None

    @abstractmethod
    def stream(self, inputs: Any, top: int = 1) -> Iterator[Prediction]:
        """Like `predict`, but in bounded memory, and going on past unreadable files."""

    @abstractmethod
    def probabilities(self, inputs: Any) -> NDArray[Any]:
        """Calibrated probabilities, a row an input and a column for each of `classes.names`."""

    @abstractmethod
    def open(self, data: Data) -> S:
        """The labelled samples that `evaluate` scores."""

    @abstractmethod
    def inputs(self, samples: S, indices: Tensor) -> tuple[Tensor, ...]:
        """What `network` takes for some of the samples."""

    @abstractmethod
    def scorer(self, count: int) -> Scorer[S]:
        """A scorer that suits so many samples."""

    def predict(self, inputs: Any, top: int = 1) -> list[Prediction]:
        """One answer an input, in order."""
        predictions = []
        for prediction in self.stream(inputs, top):
            if prediction.error:
                raise StriateError(prediction.error)
            predictions.append(prediction)
        return predictions

    def predict_set(self, samples: S, top: int = 1) -> Iterator[Prediction]:
        names = iter(samples.names)
        for scores in self.scorer(len(samples)).over(samples):
            yield from self._predictions(islice(names, len(scores)), scores, top)

    def explain(
        self,
        inputs: Any,
        methods: str | Sequence[str] | None = None,
        *,
        target: str | None = None,
        layer: str | None = None,
        channel: int | None = None,
    ) -> "Explanations":  # noqa: UP037 (unquoted, it would fail `inspect.signature`)
        """The evidence for each input's answer, or for the class `target`. The result can `save` a page."""
        from striate.tasks.classify.insight.explanations import explain_inputs

        with showing_notices():
            return explain_inputs(self, inputs, methods, target, layer, channel)

    @property
    def separator(self) -> str:
        """What joins a sample's labels."""
        return self.label_separator or ";"

    def reading(self, inputs: Iterable[object] = (), text: Names = None, **choices: Any) -> Columns:
        several = self.classes.multi_label and not any(self.separator in name for name in self.classes.names)
        separator = self.separator if several else None
        return super().reading(inputs, text, **choices, label_separator=separator, classes=self.classes.names)

    def measure(self, samples: S, scorer: Scorer[S] | None = None) -> dict[str, Any]:
        targets, scorer = self.classes.targets(samples.labels), scorer or self.scorer(len(samples))
        answers = torch.cat([self.classes.decide(scores) for scores in scorer.over(samples)])
        return self.classes.measure(answers, targets)

    def verdict(self, results: Mapping[str, Any]) -> str:
        samples = f"{results['split']} samples" if "split" in results else "samples"
        return (
            f"Accuracy {results['accuracy']:.2%} on {results['count']:,} {samples}; "
            f"balanced accuracy {results['balanced_accuracy']:.2%}."
        )

    def header(self) -> dict[str, Any]:
        return super().header() | {
            "classes": self.classes.names,
            "multi_label": self.classes.multi_label,
            "label_separator": self.label_separator,
            "temperature": self.temperature,
        }

    @staticmethod
    def _fields_of(header: Mapping[str, Any]) -> dict[str, Any]:
        check_range("The temperature", header["temperature"], 0.001, 1000)
        return Model._fields_of(header) | {
            "classes": Classes(tuple(header["classes"]), bool(header["multi_label"])),
            "temperature": header["temperature"],
            "label_separator": str(header["label_separator"] or "") or None,
        }

    def calibrated(self, scores: Tensor) -> Tensor:
        return self.classes.probabilities(scores / self.temperature)

    def _predictions(self, inputs: Iterable[str], scores: Tensor, top: int) -> Iterator[Prediction]:
        check_range("--top", top, 1)
        names, probabilities = self.classes.names, self.calibrated(scores)
        values, numbers = probabilities.topk(min(top, len(names)))
        for row, (name, *ranking) in enumerate(zip(inputs, numbers.tolist(), values.tolist(), strict=True)):
            likeliest = tuple((names[number], value) for number, value in zip(*ranking, strict=True))
            if self.classes.multi_label:
                each = probabilities[row]
                label = self.separator.join(names[n] for n in (each > 0.5).nonzero()[:, 0])
                yield Prediction(name, label, each.maximum(1 - each).prod().item(), likeliest)
            else:
                yield Prediction(name, *likeliest[0], likeliest)

    def _table(self, predictions: Iterable[Prediction], top: int) -> Iterator[Sequence[object]]:
        # With several labels to a sample the answer is a set, so the ranking begins at the first class.
        first = 1 if self.classes.multi_label and top > 1 else 2
        ranks, pair = range(first, min(top, len(self.classes.names)) + 1), ("label", "confidence")
        yield ["input", *pair, *(f"{name}_{rank}" for rank in ranks for name in pair)]
        for answer in predictions:
            if answer.error:
                yield [answer.input, *[""] * (2 + 2 * len(ranks))]
            else:
                runners_up = chain.from_iterable(answer.top[rank - 1] for rank in ranks)
                yield [answer.input, answer.label, answer.confidence, *runners_up]


class Exported(nn.Module):
    """From a classifier's input to its calibrated probabilities and raw scores."""

    OUTPUTS = ("probabilities", "scores")

    def __init__(self, model: Classifier[Any], prepare: Callable[[Tensor], Tensor] = torch.clone) -> None:
        super().__init__()
        self.network, self.model, self.prepare = model.network, model, prepare

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.network(self.prepare(batch))
        return self.model.calibrated(scores), scores
