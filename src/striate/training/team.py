"""The processes that train one model together, as torchrun starts them."""

import atexit
import gc
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Self, cast

import joblib
import torch
import torch.distributed as dist
from torch import Tensor

from striate.errors import StriateError


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1
    launcher: str | None = None  # tells one torchrun from another, and outlives the workers
    restarts: int = 0

    @classmethod
    def find(cls) -> Self:
        if not dist.is_available() or "TORCHELASTIC_RUN_ID" not in os.environ:
            return cls()
        rank, size, restarts = (
            int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "TORCHELASTIC_RESTART_COUNT")
        )
        return cls(rank, size, f"{platform.node()}:{os.getppid()}", restarts)

    @property
    def leads(self) -> bool:
        """The first process validates, writes and speaks."""
        return self.rank == 0

    @contextmanager
    def gathered(self, device: str) -> Iterator[None]:
        """Connect the processes, unless the caller has, and give each its part of the machine."""
        threads = torch.get_num_threads()
        if self.size > 1:
            neighbours = int(os.environ["LOCAL_WORLD_SIZE"])
            if device == "cuda":
                _take_gpu(neighbours)
            if os.environ.get("OMP_NUM_THREADS", "1") == "1":  # which is what torchrun sets
                torch.set_num_threads(max(joblib.cpu_count(only_physical_cores=True) // neighbours, 1))
            if not dist.is_initialized():
                self._connect("cpu:gloo,cuda:nccl" if device == "cuda" else "gloo")
        try:
            yield
        finally:
            torch.set_num_threads(threads)

    def _connect(self, transports: str) -> None:
        # Imported any later, its default arguments would hold the group for ever.
        import_module("torch.distributed.nn")
        # torchrun's store outlives the workers, and with it the addresses of those that have died.
        store = dist.PrefixStore(f"attempt {self.restarts}", next(dist.rendezvous("env://"))[0])  # type: ignore[attr-defined]
        dist.init_process_group(transports, store=store, rank=self.rank, world_size=self.size)
        atexit.register(_disconnect)

    def follow[T](self, decide: Callable[[], T]) -> T:
        """What `decide` returns, or the user's mistake that it finds, in the first process."""
        if self.size == 1:
            return decide()
        outcome: list[T | StriateError | None] = [None]
        if self.leads:
            try:
                outcome = [decide()]
            except StriateError as error:
                outcome = [error]
        dist.broadcast_object_list(outcome)
        if isinstance(outcome[0], StriateError):
            raise outcome[0]
        return cast(T, outcome[0])

    def share(self, batch: Tensor) -> Tensor:
        """This process's samples of a batch."""
        return batch.tensor_split(self.size)[self.rank]

    def add_up(self, tensor: Tensor) -> None:
        if self.size > 1:
            dist.all_reduce(tensor)

    def average(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors if self.size > 1 else ():
            mean = tensor.double().contiguous()  # which leaves a constant exactly as it is
            self.add_up(mean)
            tensor.copy_(mean / self.size)


def _disconnect() -> None:
    """gloo's threads end with the last reference to their group. Left alive, they can abort the exit."""
    gc.collect()
    dist.destroy_process_group()


def _take_gpu(neighbours: int) -> None:
    if neighbours > (count := torch.cuda.device_count()):
        raise StriateError(
            f"{neighbours} processes need a GPU each, and this machine has {count}. "
            "Lower --nproc-per-node, or use --device cpu."
        )
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
