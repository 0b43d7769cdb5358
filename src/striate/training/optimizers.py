"""Optimisers with no overhead to speak of.

AdamW and SGD call the fused kernels behind `torch.optim` directly: on LeNet-5 the Python round
them costs three times as much as they do.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from typing import ClassVar

import torch
from torch import Generator, Tensor, nn
from torch.optim.adadelta import adadelta

from striate.errors import as_user_error
from striate.training.sdlm import CURVATURE_SAMPLES, SDLM
from striate.training.task import Task

type Rate = float | Tensor  # a tensor where a recorded step has to read a new rate each time


def sparse_tables(network: nn.Module) -> list[nn.Embedding]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Embedding) and layer.sparse]


def _is_vector(parameter: Tensor) -> bool:
    """Whether it holds biases or gains, in whatever shape."""
    return parameter.squeeze().ndim <= 1


def _flat(tensors: tuple[Tensor, ...]) -> list[Tensor]:
    """In the order of their memory. Given another layout, a fused kernel makes a copy that it never reads."""
    return [it if it.is_contiguous() else it.as_strided([it.numel()], [1]) for it in tensors]


def _close_gaps(parameter: Tensor) -> None:
    """A weight cut from a larger one gets memory of its own, which `_flat` can then run through."""
    if torch.empty_like(parameter, device="meta").stride() != parameter.stride():
        parameter.data = parameter.data.clone()


def _by_row(gradient: Tensor) -> tuple[Tensor, Tensor]:
    """A table's distinct rows in use, and each one's gradient."""
    if not gradient.is_sparse:
        return torch.arange(len(gradient), device=gradient.device), gradient
    rows, places = gradient._indices()[0].unique(return_inverse=True)
    values = gradient._values()
    return rows, values.new_zeros(len(rows), values.shape[1]).index_add_(0, places, values)


class Optimizer(ABC):
    default_lr: ClassVar[float]
    slots: ClassVar[int]  # tensors of state a parameter
    replayable: ClassVar[bool] = True  # whether a step is only tensor operations, and takes a tensor's rate

    def __init__(self, task: Task, weight_decay: float) -> None:
        self.task = task
        self.steps = torch.zeros((), device=next(task.network.parameters()).device)
        self.state = {"steps": self.steps}  # by name, for checkpoints, which restore it in place
        self._groups: dict[tuple[float, float], list[tuple[nn.Parameter, list[Tensor]]]] = defaultdict(list)
        self._tables = {table.weight for table in sparse_tables(task.network)}
        for name, parameter in task.network.named_parameters():
            if parameter.requires_grad:
                _close_gaps(parameter)
                slots = self._slots_of(parameter, parameter in self._tables)
                self.state |= {f"{slot}.{name}": tensor for slot, tensor in enumerate(slots)}
                decay = 0.0 if _is_vector(parameter) else weight_decay
                self._groups[task.rate_scales.get(parameter, 1.0), decay].append((parameter, slots))

    def _slots_of(self, parameter: Tensor, sparse: bool) -> list[Tensor]:
        return [torch.zeros_like(parameter) for _ in range(self.slots)]

    def start_epoch(self, random: Generator) -> None:  # noqa: B027
        pass

    def step(self, lr: Rate) -> None:
        """Apply the gradients and drop them."""
        self.steps += 1
        with torch.no_grad():
            for (scale, decay), group in self._groups.items():
                whole = []
                for parameter, slots in group:
                    gradient, parameter.grad = parameter.grad, None
                    if gradient is None:
                        continue
                    if parameter in self._tables:
                        self._update_rows(lr * scale, decay, *_by_row(gradient), parameter, *slots)
                    else:
                        whole.append((parameter, gradient, *slots))
                if whole:
                    self._update(lr * scale, decay, *zip(*whole, strict=True))

    def _update_rows(self, lr: Rate, decay: float, rows: Tensor, gradient: Tensor, *tables: Tensor) -> None:
        """Update only an embedding's rows in use. The others' values and slots stay as they are."""
        parameter, *slots = parts = [table.index_select(0, rows) for table in tables]
        self._update(lr, decay, *zip((parameter, gradient, *slots), strict=True))
        for table, part in zip(tables, parts, strict=True):
            table.index_copy_(0, rows, part)

    @abstractmethod
    def _update(self, lr: Rate, decay: float, *columns: tuple[Tensor, ...]) -> None:
        """Change parameters, given columns of parameters, gradients and each slot."""


class AdamW(Optimizer):
    default_lr, slots = 1e-3, 2

    def _update(self, lr: Rate, decay: float, *columns: tuple[Tensor, ...]) -> None:
        parameters, gradients, means, squares = map(_flat, columns)
        steps = [self.steps] * len(parameters)
        torch._fused_adamw_(
            parameters, gradients, means, squares, [], steps,
            lr=lr, beta1=0.9, beta2=0.999, weight_decay=decay, eps=1e-8, amsgrad=False, maximize=False,
        )  # fmt: skip


class AdamAndAdagrad(AdamW):
    """Embeddings follow Adagrad, with one sum of squares a row: rare tokens learn most, and keep no slots."""

    def _slots_of(self, parameter: Tensor, sparse: bool) -> list[Tensor]:
        return [parameter.new_zeros(len(parameter))] if sparse else super()._slots_of(parameter, sparse)

    def _update_rows(self, lr: Rate, decay: float, rows: Tensor, gradient: Tensor, *tables: Tensor) -> None:
        table, squares = tables
        squares.index_add_(0, rows, torch.linalg.vector_norm(gradient, dim=1).square() / table.shape[1])
        table.index_add_(0, rows, gradient.mul_(-lr / (squares[rows, None].sqrt() + 1e-9)))


class Adadelta(Optimizer):
    """Zeiler (2012), with the constants that Kim used."""

    default_lr, slots, replayable = 1.0, 2, False

    def _update(self, lr: Rate, decay: float, *columns: tuple[Tensor, ...]) -> None:
        parameters, gradients, squares, moves = map(list, columns)
        adadelta(
            parameters, gradients, squares, moves, [torch.zeros(()) for _ in parameters],
            foreach=False, lr=float(lr), rho=0.95, eps=1e-6, weight_decay=decay, maximize=False,
        )  # fmt: skip


class NesterovSGD(Optimizer):
    default_lr, slots = 0.03, 1

    def _update(self, lr: Rate, decay: float, *columns: tuple[Tensor, ...]) -> None:
        parameters, gradients, momenta = map(_flat, columns)
        torch._fused_sgd_(
            parameters, gradients, momenta,
            lr=lr, momentum=0.9, weight_decay=decay, dampening=0.0, nesterov=True, maximize=False,
            is_first_step=False,
        )  # fmt: skip


class Muon(NesterovSGD):
    """Kernels move along their orthogonalised momentum (Jordan and others 2024), and keep their norm.

    That suits networks with batch norm, where only a kernel's direction counts. The rest follows SGD.
    """

    default_lr = 0.2
    momentum, turn = 0.7, 0.25  # a step is `turn` times the rate, as a share of the kernel's norm

    def _update(self, lr: Rate, decay: float, *columns: tuple[Tensor, ...]) -> None:
        others = []
        for parameter, gradient, momentum in zip(*columns, strict=True):
            if parameter.ndim < 3 or _is_vector(parameter):
                others.append((parameter, gradient, momentum))
                continue
            momentum.lerp_(gradient, 1 - self.momentum)
            direction = _orthogonalised(gradient.lerp(momentum, self.momentum).flatten(1))
            norm = parameter.norm()
            parameter.addcmul_(direction.view_as(parameter), norm * (-lr * self.turn))
            parameter.copy_(norm * _unit(parameter))
        if others:
            super()._update(lr, decay, *zip(*others, strict=True))


def _orthogonalised(matrix: Tensor) -> Tensor:
    """With singular values about equal, by three Newton-Schulz steps, and with norm 1."""
    if len(matrix) > len(matrix.T):
        return _orthogonalised(matrix.T).T.contiguous()
    matrix = _unit(matrix)
    for _ in range(3):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return _unit(matrix)


def _unit(tensor: Tensor) -> Tensor:
    return tensor / tensor.norm().clamp(min=1e-12)


class LevenbergMarquardt(Optimizer):
    """`SDLM`, with its curvature measured afresh before each epoch."""

    default_lr, slots, replayable = 1e-3, 0, False

    def start_epoch(self, random: Generator) -> None:
        sample = next(self.task.batches(min(CURVATURE_SAMPLES, self.task.sample_count), random))
        self._sdlm = SDLM(self.task.network.parameters())
        with as_user_error():
            self._sdlm.estimate_curvature(self.task.network, sample.inputs[0], self.task.loss_name)

    def _update(self, lr: Rate, decay: float, *columns: tuple[Tensor, ...]) -> None:
        parameters, gradients = columns
        if decay:
            torch._foreach_add_(gradients, parameters, alpha=decay)
        curvatures = [self._sdlm.state[parameter]["damped_curvature"] for parameter in parameters]
        torch._foreach_addcdiv_(parameters, gradients, curvatures, value=-float(lr))


OPTIMIZERS: dict[str, type[Optimizer]] = {
    "adam": AdamW,
    "adam-adagrad": AdamAndAdagrad,
    "adadelta": Adadelta,
    "sgd": NesterovSGD,
    "muon": Muon,
    "sdlm": LevenbergMarquardt,
}
