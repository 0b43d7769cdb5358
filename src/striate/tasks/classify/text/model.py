"""A trained text classifier: prediction, evaluation, saving and export."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from striate.data.annotation import save_annotated
from striate.data.batching import Ragged
from striate.data.sources import Data, held_out
from striate.data.tables import Row
from striate.data.text_inputs import TextTable, is_table, read_inputs
from striate.data.text_set import TextSet
from striate.data.text_sources import open_text_splits
from striate.data.tokenizer import MAX_LENGTH, Tokenizer
from striate.errors import StriateError, check_range
from striate.models import TEXT_ARCHITECTURES
from striate.models.kim import SentenceNetwork
from striate.notices import showing_notices
from striate.tasks.classify.model import Classifier, Exported, Prediction
from striate.tasks.classify.text.scorer import TextScorer, chunks
from striate.tasks.export import write_onnx
from striate.tasks.model import Names
from striate.training import model_file

type Texts = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_BATCH_SIZE = 128
_MANY = 8000  # texts that repay the engine's start


@dataclass(eq=False)
class TextClassifier(Classifier[TextSet]):
    """Its inputs are texts. A `Path` among them stands for the texts in that file or folder."""

    task = "classify-text"

    tokenizer: Tokenizer = field(repr=False)
    settings: dict[str, Any]  # the keywords that the network was built with
    max_length: int

    def encode(self, texts: Sequence[str]) -> Ragged:
        return self.tokenizer.encode(texts, self.max_length)

    def stream(self, inputs: Texts, top: int = 1) -> Iterator[Prediction]:
        for texts, scores in self._scored(inputs):
            yield from self._predictions(texts, scores, top)

    def probabilities(self, inputs: Texts) -> NDArray[Any]:
        rows = [self.calibrated(scores) for _, scores in self._scored(inputs)]
        return torch.cat([torch.empty(0, len(self.classes.names)), *rows]).numpy()

    def answers(
        self, inputs: Sequence[str], *, top: int = 1, text: Names = None, sheet: str | None = None
    ) -> Iterator[Sequence[object]]:
        texts = read_inputs(inputs, self.reading(inputs, text, sheet=sheet))
        return self._table(self.stream(texts, top), top)

    def _save_answers(self, inputs: Sequence[str], path: Path, /, **options: Any) -> None:
        top = options.get("top", 1)
        columns = self.reading(inputs, options.get("text"), sheet=options.get("sheet"))
        if len(inputs) != 1 or not is_table(os.fspath(inputs[0]), columns):
            return super()._save_answers(inputs, path, **options)
        table = TextTable.open(Path(inputs[0]).expanduser(), columns)

        def answering(rows: Iterable[Row]) -> Iterator[Sequence[object]]:
            return (cells[1:] for cells in self._table(self.stream(map(table.text, rows), top), top))

        save_annotated(table, answering, path)

    def open(
        self, data: Data, *, text: Names = None, label: str | None = None, sheet: str | None = None
    ) -> TextSet:
        """The labelled texts that `evaluate` scores."""
        with showing_notices():
            return held_out(open_text_splits(data, self.reading([data], text, label=label, sheet=sheet)))

    def evaluate(
        self, data: Data, *, text: Names = None, label: str | None = None, sheet: str | None = None
    ) -> dict[str, Any]:
        texts = self.open(data, text=text, label=label, sheet=sheet)
        return self.measure(texts) | {"unreadable": texts.unreadable}

    def inputs(self, samples: TextSet, indices: Tensor) -> tuple[Tensor, ...]:
        tokens = self.encode([samples.texts[index] for index in indices.tolist()])
        return (tokens.padded(torch.arange(len(indices))),)

    def scorer(self, count: int) -> TextScorer:
        backend = self.backend(large=count >= _MANY and not isinstance(self.network, SentenceNetwork))
        forward = backend.prepare(self.network.eval())
        return TextScorer(self.network, forward, backend, self.encode, _BATCH_SIZE, len(self.classes.names))

    def _scored(self, inputs: Texts) -> Iterator[tuple[list[str], Tensor]]:
        scorer = None
        for texts in chunks(self._texts(inputs), len(self.classes.names)):
            scorer = scorer or self.scorer(len(texts))
            yield texts, scorer(texts)

    def _texts(self, inputs: Texts) -> Iterator[str]:
        for item in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
            if isinstance(item, str):
                yield item
            elif isinstance(item, os.PathLike):
                yield from read_inputs([item], self.reading())
            else:
                raise StriateError(f"This model classifies texts, and was given a {type(item).__name__}.")

    def _export(self, path: Path) -> None:
        random = torch.Generator().manual_seed(0)
        shapes = ((2, 24), (1, 1), (3, 57))
        batches = [torch.randint(1, self.tokenizer.size, shape, generator=random) for shape in shapes]
        batches[-1][0, 5:] = 0
        axes = {"tokens": {0: "batch", 1: "length"}}
        write_onnx(
            Exported(self), self.header(), path, axes, Exported.OUTPUTS, [(batch,) for batch in batches]
        )

    def header(self) -> dict[str, Any]:
        return super().header() | {
            "architecture": {"name": self.architecture, "settings": self.settings},
            "preprocessing": {"tokenizer": self.tokenizer.spec, "max_length": self.max_length},
        }

    @classmethod
    def from_file(
        cls, header: Mapping[str, Any], tensors: Mapping[str, Tensor], module: nn.Module | None
    ) -> Self:
        name, settings = header["architecture"]["name"], header["architecture"]["settings"]
        if name not in TEXT_ARCHITECTURES or TEXT_ARCHITECTURES[name].task != cls.task:
            raise StriateError("it needs a newer version of Striate")
        check_settings(settings)
        settings = settings | earlier_settings(name, tensors)
        check_range(
            "The length of a text", max_length := int(header["preprocessing"]["max_length"]), 1, MAX_LENGTH
        )
        tokenizer, fields = Tokenizer(header["preprocessing"]["tokenizer"]), cls._fields_of(header)
        sizes = tokenizer.size, len(fields["classes"].names)
        network = model_file.build_for(tensors, lambda: TEXT_ARCHITECTURES[name].build(*sizes, **settings))
        return cls(network.eval(), name, tokenizer, settings, max_length, **fields)


def earlier_settings(name: str, tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    """Those that fit a network to tensors from an earlier version, whose `phrases` had no places."""
    return {"places": False} if name == "phrases" and "places" not in tensors else {}


def check_settings(settings: Mapping[str, Any]) -> None:
    """Bound the sizes that the tensors of a file do not."""
    for name, value in settings.items():
        if isinstance(value, list):
            check_range(f"The number of {name}", len(value), 1, 16)
            for item in value:
                check_range(f"Each of the {name}", item, 1, 64)
        elif isinstance(value, int) and not isinstance(value, bool):
            check_range(name, value, 0 if name == "dropout" else 1, 2 * MAX_LENGTH)
