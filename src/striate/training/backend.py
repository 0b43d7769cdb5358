"""Where a network runs, and on whose kernels."""

from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor, nn

from striate.data.batching import COARSE, FINE
from striate.errors import StriateError, check_choice
from striate.training.task import Forward
from striate.training.team import Team


@dataclass(frozen=True)
class Backend:
    engine: str
    device: str
    foreign: bool = False  # whether the network is a user's own module
    team: Team = field(default_factory=Team)

    @classmethod
    def choose(cls, engine: str, device: str, foreign: bool = False) -> Self:
        check_choice("engine", engine, ("striate", "torch"))
        check_choice("device", device, ("auto", "cpu", "cuda"))
        if device != "cpu" and torch.cuda.is_available():
            return cls("torch", "cuda", foreign)
        if device == "cuda":
            raise StriateError("PyTorch finds no CUDA device here. Use --device cpu.")
        return cls(engine, "cpu", foreign)

    @property
    def steps(self) -> int | None:
        """How finely texts' lengths are rounded. The engine plans for each, and a GPU records a graph."""
        return COARSE if self.device == "cuda" else FINE if self.engine == "striate" else None

    def prepare(self, network: nn.Module) -> Forward:
        """Move the network, in place, and return what to call."""
        network.to(self.device)
        if self.engine == "torch":
            return network.to(memory_format=self._layout)
        if self.foreign:
            return torch.compile(network, backend="striate")
        from striate.engine.tracing import traced  # small jobs need not wait for LLVM

        return traced(network)

    def place(self, images: Tensor) -> Tensor:
        if self.engine == "striate" and not self.foreign and images.shape[1] == 1:
            return images  # the engine reads them where they lie
        # One channel passes for either layout, so only a copy is sure to have this one's strides.
        return images.to(self.device, memory_format=self._layout, copy=True)

    @property
    def _layout(self) -> torch.memory_format:
        """Channels-last is faster, but a stranger's module may call .view on its maps."""
        return torch.contiguous_format if self.foreign else torch.channels_last
