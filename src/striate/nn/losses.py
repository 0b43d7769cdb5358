"""Losses. Each takes scores (batch, classes) and labels (batch,), and gives one loss a sample."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

type Loss = Callable[[Tensor, Tensor], Tensor]


def cross_entropy(scores: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    """Minus the log of the label's softmax probability."""
    if not smoothing:
        return F.cross_entropy(scores, labels, reduction="none")
    share = smoothing / scores.shape[1]  # PyTorch's own smoothing takes twice as many operations
    targets = torch.full_like(scores, -share).scatter_(1, labels.unsqueeze(1), smoothing - 1 - share)
    return (scores.log_softmax(1) * targets).sum(1)


def squared_error(scores: Tensor, labels: Tensor, off: float = -1.0, on: float = 1.0) -> Tensor:
    """Half the squared distance from a target that is `on` at the label and `off` elsewhere.

    The defaults suit `ScaledTanh` outputs. For sigmoids pass `off=0`.
    """
    targets = torch.full_like(scores, off).scatter_(1, labels.unsqueeze(1), on)
    return 0.5 * (scores - targets).square().sum(1)


def distance_loss(scores: Tensor, labels: Tensor) -> Tensor:
    """The squared distance from the label's prototype, given `RBF` scores: LeNet-5's MSE criterion."""
    return F.nll_loss(scores, labels, reduction="none")


def map_loss(scores: Tensor, labels: Tensor, rubbish: float = 20.0) -> Tensor:
    """LeNet-5's maximum a posteriori criterion, y[label] + ln(exp(-rubbish) + sum(exp(-y))).

    y are the distances, or minus the `RBF` scores. This is cross-entropy with one more class,
    "none of these", at the fixed distance `rubbish`. The loss stops pulling on a sample once it is
    well inside that distance; the default suits LeNet-5's 84 features.
    """
    return cross_entropy(F.pad(scores, (0, 1), value=-rubbish), labels)


LOSSES: dict[str, Loss] = {
    "cross-entropy": cross_entropy,
    "squared-error": squared_error,
    "distance": distance_loss,
    "map": map_loss,
}
