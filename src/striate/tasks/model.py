"""What trained models of every task have in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor, nn

from striate.data.columns import NO_COLUMNS, Columns, as_list
from striate.data.folders import is_file, user_path
from striate.data.sources import Data
from striate.data.table_options import check_table_options
from striate.data.tables import read_table
from striate.errors import StriateError
from striate.models import TEXT_ARCHITECTURES
from striate.notices import without_notices
from striate.output import save_table
from striate.tasks.options import CUSTOM
from striate.training import model_file
from striate.training.backend import Backend

type Names = str | Sequence[str] | None


@dataclass(eq=False)
class Model(ABC):
    """A network with all that turns a user's inputs into answers.

    `evaluate` and `answers` take the command line's options as keywords, each those of its own task.
    """

    task: ClassVar[str]

    network: nn.Module = field(repr=False)
    architecture: str
    _: KW_ONLY
    training: dict[str, Any] = field(default_factory=dict, repr=False)  # a record, which nothing reads
    results: dict[str, Any] = field(default_factory=dict, repr=False)  # of the run that has just made it
    columns: Columns = field(default=NO_COLUMNS, repr=False)  # those of the training data
    engine: str | None = None
    device: str = "auto"
    source: str | None = field(default=None, repr=False)  # what `load` finds it by

    @abstractmethod
    def evaluate(self, data: Data) -> dict[str, Any]:
        """Score labelled data: its test split, else its validation split, else all of it."""

    @abstractmethod
    def verdict(self, results: Mapping[str, Any]) -> str:
        """The figures of `evaluate`, or of a run, in one sentence."""

    @abstractmethod
    def answers(self, inputs: Sequence[str]) -> Iterator[Sequence[object]]:
        """The table that `striate predict` prints for these arguments, header first."""

    def save_answers(
        self, inputs: Sequence[str], path: str | os.PathLike[str], /, overwrite: bool = False, **options: Any
    ) -> None:
        """Write `answers` as CSV or as a workbook. Unasked, it replaces only earlier answers."""
        if (file := user_path(path)).is_file():
            if any(is_file(given) and file.samefile(given) for given in map(user_path, inputs)):
                raise StriateError(f"{file} is an input, and would be lost. Choose another --out.")
            if not (overwrite or _holds_answers(file)):
                raise StriateError(f"{file} is in use. Choose another --out, or add --overwrite.")
        self._save_answers(inputs, file, **options)

    def _save_answers(self, inputs: Sequence[str], path: Path, /, **options: Any) -> None:
        save_table(path, self.answers(inputs, **options))

    def report(
        self, data: Data, out: str | os.PathLike[str], *, samples: bool = True, **columns: Any
    ) -> dict[str, Any]:
        """Write the HTML report on what `evaluate` would score, and return the same figures."""
        from striate.tasks.reporting import report_on

        return report_on(self, data, out, samples, **columns)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write one ONNX file, after checking that it gives this model's answers."""
        if (file := user_path(path)).suffix.lower() != ".onnx":
            raise StriateError(f"The name of the file to write must end in .onnx, and {file} does not.")
        self._export(file)

    @abstractmethod
    def _export(self, path: Path) -> None: ...

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which in a folder gets its usual name."""
        model_file.write_file(model_file.locate(user_path(path)), self.header(), self.network.state_dict())

    def header(self) -> dict[str, Any]:
        return {
            "task": self.task,
            "architecture": {"name": self.architecture},
            "training": self.training,
            "columns": self.columns.stored(),
        }

    @staticmethod
    def _fields_of(header: Mapping[str, Any]) -> dict[str, Any]:
        """Read back what `header` wrote."""
        return {"training": header["training"], "columns": Columns.from_stored(header.get("columns", {}))}

    def reading(self, inputs: Iterable[object] = (), text: Names = None, **choices: Any) -> Columns:
        """How to read the tables among the inputs for this model, given the user's choices."""
        columns = Columns(**choices, text=as_list(text), usual=self.columns)
        check_table_options(columns, inputs, self.task)
        return columns

    def summary(self) -> dict[str, Any]:
        parameters = sum(parameter.numel() for parameter in self.network.parameters())
        return {"model": self.architecture, "parameters": parameters}

    def example(self) -> tuple[Tensor, ...]:
        """Any input that `network` takes, or nothing if that is not known."""
        entry = TEXT_ARCHITECTURES.get(self.architecture)
        return entry.example() if entry else ()

    def backend(self, large: bool) -> Backend:
        """Where to predict. Unless the user has chosen, only a large job repays the engine's compiling."""
        engine = self.engine or ("striate" if large else "torch")
        return Backend.choose(engine, self.device, foreign=self.architecture == CUSTOM)


def _holds_answers(file: Path) -> bool:
    """Only a column of confidences tells answers from the labelled table that a model was trained on."""
    names = ("confidence", "predicted_confidence")
    with suppress(StriateError), without_notices():
        return bool(read_table(file, names).named(names))
    return not file.stat().st_size
