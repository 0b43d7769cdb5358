"""Grad-CAM (Selvaraju et al. 2017): a layer's maps, each weighted by how much the class depends on it."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .probe import Anatomy, Tap, borrowed
from .scores import Targets, as_scores, check_images, chosen_classes, finite, measured


def grad_cam(
    model: nn.Module,
    images: Tensor,
    targets: Targets = None,
    *,
    layer: str | nn.Module | None = None,
    measure: str = "contrast",
    enlarge: bool = True,
) -> Tensor:
    """The evidence for the class, never negative, shaped (samples, height, width).

    `layer` is by default the last with the last convolution's size of map. Without `enlarge` the
    result has that size too.
    """
    check_images(images)
    with borrowed(model) as model:
        anatomy = Anatomy(model, images)
        tap, size = anatomy.maps(layer), anatomy.batch_size
        batches = images.split(size)
        wanted: Sequence[Targets] = [None] * len(batches)
        if targets is not None:
            wanted = chosen_classes(anatomy.scores.expand(len(images), -1), targets).split(size)
        parts = [_weighted_maps(model, tap, *pair, measure) for pair in zip(batches, wanted, strict=True)]
    maps = finite(torch.cat(parts)).to(images.device)
    return (F.interpolate(maps, images.shape[2:], mode="bilinear") if enlarge else maps)[:, 0]


def _weighted_maps(model: nn.Module, tap: Tap, images: Tensor, targets: Targets, measure: str) -> Tensor:
    held: list[Tensor] = []

    def cut(maps: Tensor) -> Tensor:
        """Start the graph here. The copy is for a next layer that works in place."""
        held.append(maps.detach().requires_grad_())
        return held[0].clone()

    with tap.attach(cut, [0]):
        scores = as_scores(model(images.detach().clone()))
    value, maps = measured(measure, scores, chosen_classes(scores, targets)).sum(), held[0]
    if not value.requires_grad:  # the scores do not depend on this layer
        return torch.zeros_like(maps[:, :1])
    (gradient,) = torch.autograd.grad(value, maps)
    return (gradient.mean((2, 3), keepdim=True) * maps.detach()).sum(1, keepdim=True).relu()
