"""Occlusion (Zeiler and Fergus 2014): cover each part of the image in turn, and see what the answer loses."""

import math

import torch
from torch import Tensor, nn

from ..errors import check_range
from .probe import Anatomy, borrowed
from .scores import Forward, Targets, check_images, chosen_classes, finite, measured, score_all
from .variants import Variants, within

_ROUNDING = 1e-5  # of the largest score
_BATCH_VALUES = 40_000_000  # of one layer's output


def occlusion(
    model: nn.Module,
    images: Tensor,
    targets: Targets = None,
    *,
    window: int | None = None,
    stride: int | None = None,
    fill: float | Tensor = 0.0,
    measure: str = "contrast",
    engine: str | None = None,
) -> Tensor:
    """For each pixel, the mean fall in `measure` over the squares that cover it: (samples, height, width).

    A square is `window` pixels wide, by default a seventh of the image, and moves by half of that.
    `fill` is a value, or a tensor that broadcasts to the images, such as a colour shaped (3, 1, 1).
    Only what a square changes is computed again, unless `engine` is "striate", which runs whole images.
    """
    check_images(images)
    window = max(round(min(images.shape[2:]) / 7), 2) if window is None else window
    stride = math.ceil(window / 2) if stride is None else stride
    check_range("The window", window, 1)
    check_range("The stride", stride, 1, window)
    down, across = (_spans(length, window, stride).to(images.device) for length in images.shape[2:])
    fills = torch.as_tensor(fill).to(images).expand_as(images)

    with borrowed(model) as model, torch.no_grad():
        anatomy = Anatomy(model, images)
        compiled = anatomy.fastest(model, 0, engine)
        side = max(math.isqrt(_BATCH_VALUES // anatomy.widest), 1)
        batches = [_squares(rows, columns) for rows in down.split(side) for columns in across.split(side)]
        squares = torch.cat(batches)
        rows, columns = (
            within(torch.arange(length, device=images.device), squares[:, axis]).to(images)
            for axis, length in enumerate(images.shape[2:])
        )
        uncovered = score_all(model, images, anatomy.batch_size)
        maps = []
        for image, cover, whole, target in zip(
            images.split(1),
            fills.split(1),
            uncovered.split(1),
            chosen_classes(uncovered, targets),
            strict=True,
        ):
            if compiled is model:
                scores = torch.cat([_scores(model, image, cover, spans) for spans in batches])
            else:
                covered = (Variants.covering(image, cover, spans).whole() for spans in batches)
                scores = torch.cat([score_all(compiled, batch, len(batch)) for batch in covered])
            scores = scores.where((scores - whole).abs() > _ROUNDING * whole.abs().max(), whole)
            values = measured(measure, torch.cat([whole, scores]), target)
            maps.append(rows.T * (values[0] - values[1:]).to(rows) @ columns / (rows.T @ columns))
    return torch.stack(maps)


def _spans(length: int, window: int, stride: int) -> Tensor:
    """Each square's start and stop along one axis. The outer ones, which change least, come together."""
    starts = torch.arange(math.ceil(max(length - window, 0) / stride) + 1) * stride
    starts = starts[(2 * starts + window - length).abs().argsort(stable=True)]
    return torch.stack([starts, (starts + window).clamp(max=length)], 1)


def _squares(rows: Tensor, columns: Tensor) -> Tensor:
    return torch.stack(torch.broadcast_tensors(rows[:, None], columns[None]), 2).flatten(0, 1)


def _scores(forward: Forward, image: Tensor, cover: Tensor, spans: Tensor) -> Tensor:
    try:
        return finite(forward(Variants.covering(image, cover, spans)))
    except RuntimeError, TypeError, AttributeError:  # the module needs a real tensor, to call NumPy, say
        return finite(forward(Variants.covering(image, cover, spans).whole()))
