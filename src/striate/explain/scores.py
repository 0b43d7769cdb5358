"""What is explained: one number a sample, taken from the scores of its classes."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ..errors import StriateError, check_choice

type Forward = Callable[[Tensor], Tensor]
type Targets = int | Sequence[int] | Tensor | None  # a class for all samples or one each; None is the answer


def score_all(forward: Forward, inputs: Tensor, batch_size: int) -> Tensor:
    """The scores of any number of inputs, shaped (samples, classes)."""
    with torch.no_grad():
        scores = [forward(batch.clone()) for batch in inputs.split(batch_size)]
    return finite(torch.cat(list(map(as_scores, scores))))


def as_scores(output: object) -> Tensor:
    if not isinstance(output, Tensor) or output.dim() != 2:
        raise StriateError("The module must return scores shaped (samples, classes).")
    return output


def finite(values: Tensor) -> Tensor:
    if not values.isfinite().all():
        raise StriateError("The network gives values that are not finite, so they cannot be explained.")
    return values


def chosen_classes(scores: Tensor, targets: Targets) -> Tensor:
    if targets is None:
        return scores.argmax(1)
    classes = torch.as_tensor(targets, device=scores.device).flatten().long()
    if len(classes) not in (1, len(scores)) or classes.min() < 0 or classes.max() >= scores.shape[1]:
        raise StriateError(f"Give one class, or one a sample, numbered from 0 to {scores.shape[1] - 1}.")
    return classes.expand(len(scores)).clone()


def _score(scores: Tensor, classes: Tensor) -> Tensor:
    return scores.gather(1, classes.expand(len(scores))[:, None])[:, 0]


def _contrast(scores: Tensor, classes: Tensor) -> Tensor:
    own = _score(scores, classes)
    return own - (scores.sum(1) - own) / max(scores.shape[1] - 1, 1)


def rivals(scores: Tensor, classes: Tensor) -> Tensor:
    """The scores, with each sample's own class ruled out."""
    return scores.scatter(1, classes.expand(len(scores))[:, None], -torch.inf)


def log_odds(scores: Tensor, classes: Tensor) -> Tensor:
    """log p / (1 - p), which keeps its slope where the probability has rounded to 1."""
    return _score(scores, classes) - rivals(scores, classes).logsumexp(1)


def lead(scores: Tensor, classes: Tensor) -> Tensor:
    """How far the class is ahead of the best other one."""
    return _score(scores, classes) - rivals(scores, classes).amax(1)


_MEASURES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "contrast": _contrast,  # the score less the mean of the others: what all classes share is no evidence
    "score": _score,
    "probability": lambda scores, classes: _score(scores.softmax(1), classes),
}


def measured(measure: str, scores: Tensor, classes: Tensor) -> Tensor:
    check_choice("measure", measure, _MEASURES)
    return _MEASURES[measure](scores, classes)


def slope(forward: Forward, inputs: Tensor, objective: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
    """Each sample's objective of its scores, and the gradient of that in the input."""
    inputs = inputs.detach().clone().requires_grad_()
    values = objective(forward(inputs.clone()))
    return values.detach(), torch.autograd.grad(values.sum(), inputs)[0]


def in_8_bits(pixels: Tensor) -> Tensor:
    """Pixels from 0 to 1, as they come back from a file."""
    return (pixels.clamp(0, 1) * 255).round() / 255


def check_images(images: Tensor, pixels: bool = False) -> None:
    if images.dim() != 4 or not images.is_floating_point():
        raise StriateError(
            f"Images must be floats shaped (samples, channels, height, width), not {images.dtype} "
            f"{tuple(images.shape)}."
        )
    if pixels and not ((images >= 0) & (images <= 1)).all():
        raise StriateError(
            "Pixels must be from 0 to 1. Put the scaling in the model with explain.Normalised."
        )
