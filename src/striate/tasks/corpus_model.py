"""What trained taggers, matchers and translators share."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from striate.data.annotation import Answering, save_annotated
from striate.data.batching import FINE
from striate.data.folders import is_file, user_path
from striate.data.text_inputs import TextTable
from striate.errors import StriateError, check_range
from striate.models import TEXT_ARCHITECTURES
from striate.tasks.export import write_onnx
from striate.tasks.model import Model
from striate.training import model_file
from striate.training.task import Forward

type Annotator = tuple[TextTable, Answering]
type Built = tuple[nn.Module, str, dict[str, int]]  # a network, its architecture's name and the sizes chosen
type Output = Callable[[Tensor], Tensor]  # of an ONNX file, from the network's scores

_LARGE_JOB = 4000  # samples to answer for, from which the engine repays its compiling


@dataclass(eq=False)
class CorpusModel(Model):
    size_names: ClassVar[tuple[str, ...]] = ("dimension", "maps")  # all that a model file may choose

    sizes: dict[str, int] = field(repr=False)

    def forward(self, count: int) -> Forward:
        """The network, compiled if so many samples repay it."""
        return self.backend(count >= _LARGE_JOB).prepare(self.network.eval())

    def steps(self, forward: Forward) -> int | None:
        """How finely to round lengths for it: only the engine plans for each."""
        return None if forward is self.network else FINE

    def header(self) -> dict[str, Any]:
        return super().header() | {"architecture": {"name": self.architecture, **self.sizes}}

    def _chunks[Item](self, samples: Iterable[Item]) -> Iterator[tuple[Sequence[Item], Forward]]:
        """Some samples at a time, with the network: compiled, and only once, if the first chunk is full."""
        forward = None
        for chunk in batched(samples, _LARGE_JOB):
            yield chunk, (forward := forward or self.forward(len(chunk)))

    def _save_answers(self, inputs: Sequence[str], path: Path, /, **options: Any) -> None:
        """One table is written with its own columns."""
        is_one_file = len(inputs) == 1 and is_file(file := user_path(inputs[0]))
        if is_one_file and (annotator := self._annotator(file, **options)):
            save_annotated(*annotator, path)
        else:
            super()._save_answers(inputs, path, **options)

    @abstractmethod
    def _annotator(self, file: Path) -> Annotator | None:
        """The file as a table, and what answers for its rows; None if it is no table."""

    @classmethod
    def _network_of(cls, header: Mapping[str, Any], tensors: Mapping[str, Tensor], *counts: int) -> Built:
        """A model file's network, for so many tokens or tags."""
        stored = header["architecture"]
        entry = TEXT_ARCHITECTURES[stored["name"]]
        if entry.task != cls.task:
            raise StriateError("its network does not suit its task")
        sizes = {name: int(stored[name]) for name in cls.size_names if name in stored}
        for name, size in sizes.items():
            check_range(f"The network's {name}", size, 1, 2**16)
        network = model_file.build_for(tensors, lambda: entry.build(*counts, **sizes))
        return network.eval(), stored["name"], sizes

    def _write_onnx(
        self,
        path: Path,
        lengths: Mapping[str, str],
        outputs: Mapping[str, Output],
        examples: Sequence[tuple[Tensor, ...]],
    ) -> None:
        """`lengths` names each input and its second axis."""
        inputs = {name: {0: "batch", 1: length} for name, length in lengths.items()}
        module = _Exported(self.network, outputs.values())
        write_onnx(module, self.header(), path, inputs, list(outputs), examples)


def random_pairs(first: int, second: int) -> list[tuple[Tensor, ...]]:
    """Batches of several shapes to check an export on, with so many kinds of token on each side."""
    random = torch.Generator().manual_seed(0)
    return [
        (
            torch.randint(1, first, (rows, a), generator=random),
            torch.randint(1, second, (rows, b), generator=random),
        )
        for rows, a, b in ((2, 18, 25), (3, 40, 7), (1, 1, 2), (1, 2, 1))
    ]


class _Exported(nn.Module):
    def __init__(self, network: nn.Module, outputs: Iterable[Output]) -> None:
        super().__init__()
        self.network, self.outputs = network, list(outputs)

    def forward(self, first: Tensor, second: Tensor, third: Tensor | None = None) -> tuple[Tensor, ...]:
        scores = self.network(*(part for part in (first, second, third) if part is not None))
        return tuple(output(scores) for output in self.outputs)
