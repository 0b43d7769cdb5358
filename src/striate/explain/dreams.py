"""DeepDream (Mordvintsev, Olah and Tyka 2015): change a picture so that a layer sees more of what it sees."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..errors import StriateError, check_range
from .canvas import natural_colours, resized
from .probe import Anatomy, Tap, borrowed, reading
from .scores import check_images, finite, slope

_RATIO = 1.4  # between the sides of one octave and the next
_LEAST_SIDE = 48  # octaves stop here


def dream(
    model: nn.Module,
    image: Tensor,
    layer: str | nn.Module | None = None,
    channel: int | None = None,
    *,
    octaves: int = 4,
    steps: int = 15,
    rate: float = 2.0,
    example: Tensor | None = None,
    seed: int = 0,
    engine: str | None = None,
) -> Tensor:
    """Dream on an image (channels, height, width) with pixels from 0 to 1, from coarse octaves to fine.

    Each step moves the pixels by `rate` levels of 255 on average. If the whole network cannot take an
    image of this size, give an `example` batch that it can: only the layers up to `layer` see the image.
    """
    check_images(image[None], pixels=True)
    check_range("The number of octaves", octaves, 1, 16)
    check_range("The number of steps", steps, 1)
    check_range("The rate", rate, 0, 255)
    random = torch.Generator().manual_seed(seed)
    scales = [_RATIO**-n for n in range(octaves) if not n or min(image.shape[1:]) / _RATIO**n >= _LEAST_SIDE]

    def excitement(maps: Tensor) -> Tensor:
        return maps.square().mean() if channel is None else maps[:, channel].mean()

    with borrowed(model) as model:
        original = image[None].detach().clone()
        example = original if example is None else example
        anatomy = Anatomy(model, example)
        tap = anatomy.maps(None, 0.75) if layer is None else anatomy.find(layer)
        check_range(f"The channel of {tap.name}", channel, 0, tap.shape[0] - 1)
        passes = steps * original.numel() / example[0].numel()
        with reading(model, [tap]) as read:
            read = anatomy.fastest(read, passes, engine)
            detail = torch.zeros_like(original)
            for scale in reversed(scales):
                size = [round(side * scale) for side in image.shape[1:]]
                base = resized(original, size)
                dreamt = (base + resized(detail, size)).clamp(0, 1)
                for _ in range(steps):
                    # A random shift keeps the grid of the network's strides out of the picture.
                    down, across = torch.randint(-16, 17, (2,), generator=random).tolist()
                    shifted = dreamt.roll((down, across), (2, 3))
                    try:
                        gradient = slope(lambda pixels: read(pixels)[0], shifted, excitement)[1]
                    except torch.OutOfMemoryError:
                        raise
                    except RuntimeError as error:
                        raise _wrong_size(tap, size) from error
                    step = _smoothed(natural_colours(finite(gradient).roll((-down, -across), (2, 3))))
                    dreamt = (dreamt + rate / 255 * step / step.abs().mean().clamp(min=1e-30)).clamp(0, 1)
                detail = dreamt - base
    return dreamt[0]


def _wrong_size(tap: Tap, size: list[int]) -> StriateError:
    return StriateError(
        f"The layers up to '{tap.name}' cannot take a picture of {size[1]} x {size[0]} pixels. "
        "Choose a layer that has maps, or the network's own size and one octave."
    )


def _smoothed(gradient: Tensor) -> Tensor:
    """Mix blurs of several widths, each at the same strength. A raw gradient is mostly fine noise."""
    total, channels = torch.zeros_like(gradient), gradient.shape[1]
    for width in (0.7, 1.4, 2.8):
        reach = round(2.5 * width)
        bell = (-((torch.arange(-reach, reach + 1).to(gradient) / width) ** 2) / 2).exp()
        blurred = gradient
        for kernel in (bell.view(1, 1, 1, -1), bell.view(1, 1, -1, 1)):
            blurred = F.conv2d(blurred, kernel.expand(channels, -1, -1, -1), padding="same", groups=channels)
        total += blurred / blurred.square().mean().sqrt().clamp(min=1e-30)
    return total
