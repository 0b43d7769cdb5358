"""One step of training: in one process, across several, or replayed on a GPU."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils._pytree import tree_map_only

from striate.training.backend import Backend
from striate.training.optimizers import Optimizer, Rate, sparse_tables
from striate.training.replay import CudaGraphs, Replayed, Step
from striate.training.task import Batch, Forward, Task

type Losses = Callable[[Batch], tuple[Tensor, list[Tensor]]]


def make_step(task: Task, forward: Forward, optimizer: Optimizer, backend: Backend) -> Step:
    on_gpu = backend.device == "cuda"
    if on_gpu:
        densify_tables(task.network)
    if on_gpu and torch.cuda.is_bf16_supported(including_emulation=False):
        forward = in_bfloat16(forward, "cuda")
    losses_of: Losses = partial(task.losses, forward)
    if backend.team.size > 1:
        losses_of = _across_processes(losses_of, task.network, backend.team.size)

    def step(batch: Batch, lr: Rate) -> Tensor:
        losses, penalties = losses_of(batch)
        sum(penalties, (losses * batch.weights).sum()).backward()  # given gradients, it would import SymPy
        optimizer.step(lr)
        return losses.detach()

    # A user's own module may run Python that a replay would skip.
    replayable = optimizer.replayable and not backend.foreign and backend.team.size == 1
    return Replayed(step, CudaGraphs()) if on_gpu and replayable else step


def densify_tables(network: nn.Module) -> None:
    """Finding the rows in use would make a GPU wait, and NCCL cannot add sparse gradients up."""
    for table in sparse_tables(network):
        table.sparse = False


def in_bfloat16(forward: Forward, device: str) -> Forward:
    """The network computes in bfloat16. Its weights, its results and the loss stay in float32."""

    def run(*inputs: Any) -> Any:
        with torch.autocast(device, torch.bfloat16, cache_enabled=False):  # a graph cannot hold the cache
            results = forward(*inputs)
        return tree_map_only(Tensor, lambda t: t.float() if t.is_floating_point() else t, results)

    return run


class _Reach(torch.autograd.Function):
    """A zero that leads the backward pass to each parameter, and adds nothing to its gradient."""

    @staticmethod
    def forward(ctx: Any, *parameters: Tensor) -> Tensor:
        return parameters[0].new_zeros(())

    @staticmethod
    def backward(ctx: Any, *deltas: Tensor) -> tuple[None, ...]:
        return (None,) * len(ctx.needs_input_grad)


class _Objective(nn.Module):
    """A task's losses as one module, so that DDP sees one pass however often the task runs its network.

    DDP waits for every parameter in the last backward pass, though a task may take gradients earlier.
    """

    def __init__(self, losses_of: Losses, network: nn.Module) -> None:
        super().__init__()
        self.losses_of = losses_of
        self.tables = nn.ModuleList(sparse_tables(network))  # by which DDP knows sparse gradients
        self.weights = nn.ParameterList(weight for weight in network.parameters() if weight.requires_grad)

    def forward(self, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        losses, penalties = self.losses_of(batch)
        return losses, [*penalties, _Reach.apply(*self.parameters())]


def _across_processes(losses_of: Losses, network: nn.Module, count: int) -> Losses:
    objective = DistributedDataParallel(_Objective(losses_of, network))
    warnings.filterwarnings("ignore", "Grad strides do not match")  # those of 1 x 1 kernels mean nothing

    def shared_losses(batch: Batch) -> tuple[Tensor, list[Tensor]]:
        batch.weights.mul_(count)  # DDP averages the processes' gradients
        with torch._dynamo.config.patch(optimize_ddp=False):  # it would cut the network at every bucket
            return objective(batch)

    return shared_losses
