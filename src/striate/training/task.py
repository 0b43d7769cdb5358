"""What the loop asks of a task, and the settings that it runs under."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Generator, Tensor, nn

from striate.training.team import Team

type Forward = Callable[..., Any]  # the network, compiled or not
type Metrics = dict[str, float]


@dataclass(frozen=True)
class Settings:
    epochs: int
    batch_size: int
    optimizer: str
    lr: float
    weight_decay: float = 0.0
    schedule: str = "one-cycle"
    patience: int | None = None  # stop after so many epochs without a better score
    seed: int = 0


class Batch(NamedTuple):
    indices: Tensor  # of the samples in the training set
    inputs: tuple[Tensor, ...]
    targets: Tensor
    weights: Tensor  # each sample's share of the batch's loss

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """Those that a step reads."""
        return *self.inputs, self.targets, self.weights

    def map(self, change: Callable[[Tensor], Tensor]) -> Batch:
        inputs = tuple(map(change, self.inputs))
        return Batch(change(self.indices), inputs, change(self.targets), change(self.weights))


class Task(ABC):
    """A network with its data. The loop knows nothing else of either."""

    network: nn.Module
    sample_count: int
    score_name: str  # the validation metric to maximise
    epoch = 0  # the running one's number
    loss_name: str = "cross-entropy"
    rate_scales: Mapping[nn.Parameter, float] = {}  # for parameters that learn at another rate than the run's

    @abstractmethod
    def batches(self, size: int, random: Generator) -> Iterator[Batch]:
        """One epoch: every sample, in ceil(sample_count / size) batches, with `random` as the only chance."""

    @abstractmethod
    def losses(self, forward: Forward, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        """Each sample's loss, and any penalties to add to their weighted sum.

        A GPU records this once and replays it, so it may only compute on the device, and read no value.
        """

    @abstractmethod
    def validate(self, forward: Forward) -> Metrics:
        """Score the network, which is in evaluation mode, on validation data."""

    @abstractmethod
    def describe(self, metrics: Metrics) -> dict[str, Any]:
        """The model file's header, for weights that `validate` gave these metrics."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A digest of the data, by which a resumed run notices a change."""

    def shares(self, size: int, random: Generator, team: Team) -> Iterator[Batch]:
        """One process's part of each of the `batches`."""
        batches = self.batches(size, random)
        return batches if team.size == 1 else (batch.map(team.share) for batch in batches)

    def start_epoch(self) -> None:
        self.network.train()
