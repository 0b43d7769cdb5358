"""Box-constrained L-BFGS for many separate problems at once, so that a network sees them as one batch."""

from collections import deque
from collections.abc import Callable

import torch
from torch import Tensor

_MEMORY = 5


def minimise(
    objective: Callable[[Tensor], tuple[Tensor, Tensor]], start: Tensor, low: Tensor, high: Tensor, steps: int
) -> Tensor:
    """Each row is a problem, of which `objective` gives the value and the gradient, once a step.

    The first step is the gradient itself. One that fails is not taken, but still shows the curvature.
    """
    point, (value, gradient) = start, objective(start)
    scale, length = torch.ones_like(point[:, :1]), torch.ones_like(point[:, :1])
    history: deque[tuple[Tensor, Tensor, Tensor]] = deque(maxlen=_MEMORY)
    for _ in range(steps):
        free = torch.where(gradient > 0, point > low, point < high)  # and not pressed against the box
        trial = (point - length * free * _newton_step(gradient * free, history, scale)).clamp(low, high)
        new_value, new_gradient = objective(trial)
        step, bend = trial - point, (new_gradient - gradient) * free
        convex = (curvature := _dot(step, bend)) > 1e-6 * _dot(step, step) + 1e-30
        history.append((step, bend, torch.where(convex, 1 / curvature, 0)))
        scale = torch.where(convex, curvature / _dot(bend, bend), scale)
        better = (new_value < value)[:, None]
        point, gradient = trial.where(better, point), new_gradient.where(better, gradient)
        value, length = new_value.where(better[:, 0], value), torch.where(better, 1, length / 2)
    return point


def _newton_step(gradient: Tensor, history: deque[tuple[Tensor, Tensor, Tensor]], scale: Tensor) -> Tensor:
    """The gradient times the estimate of the inverse Hessian, by Nocedal's two loops."""
    shares = []
    for step, bend, inverse_curvature in reversed(history):
        shares.append(inverse_curvature * _dot(step, gradient))
        gradient = gradient.addcmul(bend, -shares[-1])
    direction = scale * gradient
    for step, bend, inverse_curvature in history:
        direction.addcmul_(step, shares.pop() - inverse_curvature * _dot(bend, direction))
    return direction


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return torch.linalg.vecdot(first, second)[:, None]
