"""Which pixels a unit can see, measured on the network itself.

NaN passes through every layer to each unit that reads it, whatever the weights and whichever value wins
a pooling. So a unit sees a band of the image if filling that band with NaN makes it NaN.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

import torch
from torch import Tensor, nn

from .probe import Anatomy, borrowed, reading
from .scores import check_images

_STRIP = 32  # pixels


def receptive_field(
    model: nn.Module, images: Tensor, layer: str | nn.Module | None = None
) -> tuple[Tensor, Tensor]:
    """For each row of a layer's maps, and for each column, the (start, stop) of the pixels that it sees.

    `images` is any batch of the size in question. Units are taken to be evenly spaced.
    """
    check_images(images)
    with borrowed(model) as model, reading(model, [Anatomy(model, images).maps(layer, 0.5)]) as read:
        return measure_field(lambda image: read(image)[0], images[:1])


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """Its Winograd and Fourier convolutions spread a NaN over a whole tile."""
    enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = enabled


@torch.no_grad()
@_without_cudnn()
def measure_field(maps_of: Callable[[Tensor], Tensor], image: Tensor) -> tuple[Tensor, Tensor]:
    units = maps_of(image).shape

    def extent(axis: int, across: int) -> Tensor:
        length, blank = image.shape[axis], image
        # A strip shows as much as the whole image, if the network takes one.
        with suppress(RuntimeError, ValueError, AssertionError):
            strip = image.narrow(across, 0, min(_STRIP, image.shape[across])).contiguous()
            blank = strip if maps_of(strip).shape[axis] == units[axis] else image

        def reached(start: int, stop: int) -> Tensor:
            probe = torch.zeros_like(blank)
            probe.narrow(axis, start, stop - start).fill_(torch.nan)
            return maps_of(probe).isnan().transpose(0, axis).flatten(1).any(1).cpu()

        starts = _starts(lambda depth: reached(0, depth), length)
        stops = length - _starts(lambda depth: reached(length - depth, length).flip(0), length).flip(0)
        return torch.stack([starts, stops], 1)

    return extent(2, 3), extent(3, 2)


def _starts(reached_by: Callable[[int], Tensor], length: int) -> Tensor:
    """Each unit's first pixel, given the units that the first so many pixels reach."""
    reached_by = cache(reached_by)
    everything = reached_by(length)
    last = max(everything.nonzero()[:, 0].tolist(), default=0)

    def start(unit: int) -> int:
        return bisect_left(range(1, length + 1), True, key=lambda depth: bool(reached_by(depth)[unit:].any()))

    stride = start(last) - start(max(last - 1, 0))
    return (start(last) + stride * (torch.arange(len(everything)) - last)).clamp(0, length)
