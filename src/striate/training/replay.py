"""A training step as a CUDA graph: small networks spend longer launching kernels than running them."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

from striate.training.optimizers import Rate
from striate.training.task import Batch

type Step = Callable[[Batch, Rate], Tensor]  # learns from a batch, and returns each sample's loss

_REHEARSALS = 3  # steps before a capture, in which cuDNN chooses its algorithms and allocates


class CudaGraphs:
    """Records kernels once, and launches them again in one call."""

    device = "cuda"

    def __init__(self) -> None:
        self._stream, self._pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()

    def rehearse(self, work: Callable[[], Tensor]) -> Tensor:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            result = work()
        torch.cuda.current_stream().wait_stream(self._stream)
        return result

    def capture(self, work: Callable[[], Tensor]) -> tuple[Callable[[], None], Tensor]:
        """What does the work, which has not been done yet, and where its result will be."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, self._stream):
            result = work()
        return graph.replay, result


class Replayed:
    """A whole step, optimiser included, as one graph for each shape of batch."""

    def __init__(self, step: Step, graphs: CudaGraphs) -> None:
        self._step, self._graphs = step, graphs
        self._lr = torch.zeros((), device=graphs.device)
        self._seen: Counter[tuple[torch.Size, ...]] = Counter()
        self._captured: dict[tuple[torch.Size, ...], tuple[Batch, Callable[[], None], Tensor]] = {}

    def __call__(self, batch: Batch, lr: Rate) -> Tensor:
        self._lr.fill_(lr)
        shapes = tuple(tensor.shape for tensor in batch.tensors)
        self._seen[shapes] += 1
        if self._seen[shapes] <= _REHEARSALS:
            return self._graphs.rehearse(lambda: self._step(batch, self._lr)).clone()
        if shapes not in self._captured:
            slots = batch.map(torch.clone)
            self._captured[shapes] = slots, *self._graphs.capture(lambda: self._step(slots, self._lr))
        slots, replay, losses = self._captured[shapes]
        for slot, tensor in zip(slots.tensors, batch.tensors, strict=True):
            slot.copy_(tensor)
        replay()
        return losses.clone()
