"""Adversarial examples. Pixels run from 0 to 1, and every result is one that an 8-bit file can hold."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import check_range
from .lbfgs import minimise
from .probe import Anatomy, borrowed
from .scores import (
    Forward,
    Targets,
    check_images,
    chosen_classes,
    in_8_bits,
    lead,
    log_odds,
    rivals,
    score_all,
    slope,
)

LEVELS = (1, 2, 4, 8, 16, 32, 64)
_MARGIN = 0.02  # by which the wrong class must lead, so that no rounding in the network undoes it
_SEARCHES, _MOST_SEARCHES = 3, 10
_HALVINGS = 5


class Adversarial(NamedTuple):
    images: Tensor
    fooled: Tensor  # for each; where not, the image is the original
    distortion: Tensor  # the root of the mean squared change


def smallest_perturbation(
    model: nn.Module, images: Tensor, targets: Targets = None, *, steps: int = 12, engine: str | None = None
) -> Adversarial:
    """Change each image as little as possible so that it is taken for the target (Szegedy et al. 2014).

    Minimises c |r|^2 + loss(x + r) by box-constrained L-BFGS, for `steps` steps at each c that it tries.
    The default target is the model's second choice.
    """
    check_images(images, pixels=True)
    check_range("The number of steps", steps, 1)
    with borrowed(model) as model:
        images = in_8_bits(images.detach())
        anatomy = Anatomy(model, images)
        size = anatomy.even_batch(len(images))
        scores = score_all(model, images, size)
        classes = chosen_classes(rivals(scores, scores.argmax(1)), targets)
        forward = anatomy.fastest(model, 2 * _SEARCHES * steps * len(images), engine, size)
        pairs = zip(images.split(size), classes.split(size), strict=True)
        found = [_search(forward, *pair, steps) for pair in pairs]
    changed, fooled = map(torch.cat, zip(*found, strict=True))
    return Adversarial(changed, fooled.cpu(), _distortion(changed, images).float().cpu())


def _search(forward: Forward, images: Tensor, targets: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """Bisect for the largest c that still succeeds. The first guess would be right for a linear model."""
    odds, gradient = slope(forward, images, partial(log_odds, classes=targets))
    weights = gradient.square().sum((1, 2, 3)).clamp(min=1e-6) / (8 * (-odds).clamp(min=1))
    low, high = torch.zeros_like(weights), torch.full_like(weights, torch.inf)
    best, least, changes = images.clone(), high.clone(), torch.zeros_like(images)
    for search in range(_MOST_SEARCHES):
        if not (going := least.isinf() | (search < _SEARCHES)).any():
            break
        originals, wanted, reached = images[going], targets[going], torch.zeros_like(going)
        changes[going] = _minimise(forward, originals, changes[going], wanted, weights[going], steps)
        stored, scales = _storable(forward, originals, changes[going], wanted)
        sizes = _distortion(stored, originals).where(scales.isfinite(), torch.inf)
        best[going] = stored.where(_each(sizes < least[going]), best[going])
        least[going] = sizes.minimum(least[going])
        reached[going] = scales.isfinite() & _taken_for(forward, originals + changes[going], wanted)
        low, high = weights.where(reached, low), high.where(reached, weights)
        weights = torch.where(low == 0, high / 4, torch.where(high.isinf(), low * 4, (low * high).sqrt()))
    return best, least.isfinite()


def _minimise(
    forward: Forward, images: Tensor, start: Tensor, targets: Tensor, weights: Tensor, steps: int
) -> Tensor:
    # The first step is the gradient itself, so the objective is divided by its own curvature, 2c.
    def losses(scores: Tensor) -> Tensor:
        return F.cross_entropy(scores, targets, reduction="none") / (2 * weights)

    def objective(changes: Tensor) -> tuple[Tensor, Tensor]:
        loss, gradient = slope(forward, images + changes.view(images.shape), losses)
        return changes.square().sum(1) / 2 + loss, changes + gradient.flatten(1)

    pixels = images.flatten(1)
    return minimise(objective, start.flatten(1), -pixels, 1 - pixels, steps).view(images.shape)


def _storable(forward: Forward, images: Tensor, changes: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The images with the least multiple of each change that works once rounded, and that multiple.

    Rounding erases much of a small change. The multiple is infinite where none works.
    """

    def stored(scales: Tensor) -> Tensor:
        return in_8_bits(images + _each(scales.nan_to_num(posinf=0)) * changes)

    low = images.new_zeros(len(images))
    high = low + torch.inf
    for scale in (1.0, 1.5, 3.0, 8.0, 32.0):
        if high.isinf().any():
            high = torch.where(_taken_for(forward, stored(low + scale), targets), high.clamp(max=scale), high)
    for _ in range(_HALVINGS):
        works = _taken_for(forward, stored(middle := (low + high) / 2), targets)
        low, high = low.where(works, middle), middle.where(works, high)
    return stored(high), high


def _taken_for(forward: Forward, images: Tensor, targets: Tensor) -> Tensor:
    return lead(score_all(forward, images, len(images)), targets) > _MARGIN


def _each(values: Tensor) -> Tensor:
    """One value an image, shaped to broadcast over its pixels."""
    return values.view(-1, 1, 1, 1)


def _distortion(changed: Tensor, images: Tensor) -> Tensor:
    return (changed - images).flatten(1).square().mean(1).sqrt()


def pgd(
    model: nn.Module,
    images: Tensor,
    labels: Targets = None,
    *,
    levels: int = 8,
    steps: int = 10,
    engine: str | None = None,
) -> Adversarial:
    """Seek any wrong answer, moving no pixel by more than `levels` of 255 (Madry et al. 2018).

    The default labels are the model's own answers. An image that is already wrong stays as it is.
    """
    return robustness(model, images, labels, levels=[levels], steps=steps, engine=engine)[1]


def fgsm(model: nn.Module, images: Tensor, labels: Targets = None, *, levels: int = 8) -> Adversarial:
    """`pgd` in a single step (Goodfellow, Shlens and Szegedy 2015)."""
    return pgd(model, images, labels, levels=levels, steps=1)


def _descend(
    forward: Forward, images: Tensor, classes: Tensor, levels: int, steps: int
) -> tuple[Tensor, Tensor]:
    step = min(2.5 / steps, 1) * levels / 255
    change, result = torch.zeros_like(images), images.clone()
    fooled = torch.zeros_like(classes, dtype=torch.bool)
    for _ in range(steps):
        if fooled.all():
            break
        # The odds have the loss's gradient, up to a factor that underflows where the model is sure.
        gradient = slope(forward, images + change, partial(log_odds, classes=classes))[1]
        change = (change - step * gradient.sign()).clamp(-levels / 255, levels / 255)
        change = (images + change).clamp(0, 1) - images
        stored = in_8_bits(images + change)
        new = (lead(score_all(forward, stored, len(stored)), classes) < -_MARGIN) & ~fooled
        result[new], fooled = stored[new], fooled | new
    return result, fooled


def robustness(
    model: nn.Module,
    images: Tensor,
    labels: Targets = None,
    *,
    levels: Sequence[int] = LEVELS,
    steps: int = 10,
    engine: str | None = None,
) -> tuple[dict[int, float], Adversarial]:
    """The accuracy that `pgd` leaves at level 0 and at each of `levels`, and each image's mildest example."""
    check_images(images, pixels=True)
    check_range("The number of steps", steps, 1)
    for level in levels:
        check_range("The number of levels", level, 0, 255)
    with borrowed(model) as model:
        images = in_8_bits(images.detach())
        anatomy = Anatomy(model, images)
        size = anatomy.even_batch(len(images))
        forward = anatomy.fastest(model, 2 * steps * len(images), engine, size)
        scores = score_all(model, images, size)
        classes = chosen_classes(scores, labels)
        changed, fooled, curve = images.clone(), scores.argmax(1) != classes, {}
        for level in sorted({0, *levels}):
            if level and not fooled.all():  # an example found at one level serves at all higher ones
                for part in (~fooled).nonzero()[:, 0].split(size):
                    changed[part], fooled[part] = _descend(forward, images[part], classes[part], level, steps)
            curve[level] = (~fooled).double().mean().item()
    return curve, Adversarial(changed, fooled.cpu(), _distortion(changed, images).float().cpu())
