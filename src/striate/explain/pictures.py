"""Explanations as pictures."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ..output import replacing
from .patches import Patch

_FAINTEST = 1e-6  # of a heat map's peak; below it there is only rounding
_HEAT = torch.tensor([(0.55, 0.05, 0.45), (0.9, 0.15, 0.2), (1.0, 0.55, 0.05), (1.0, 0.95, 0.35)])


def picture(pixels: Tensor) -> Image.Image:
    """From (channels, height, width) in 0..1. Channels that are not colours are averaged."""
    pixels = pixels.detach().cpu().float()
    pixels = pixels.permute(1, 2, 0) if len(pixels) == 3 else pixels.mean(0)
    return Image.fromarray((pixels.clamp(0, 1) * 255).round().byte().contiguous().numpy())


def pixels_of(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1) / 255


def save_picture(path: Path, image: Image.Image) -> None:
    with replacing(path) as partial:
        image.save(partial, Image.registered_extensions()[path.suffix.lower()], quality=95)


def enlarged(image: Image.Image, side: int) -> Image.Image:
    """Repeat the pixels of a small picture, so that no viewer blurs them."""
    times = max(side // max(image.size), 1)
    return image.resize((image.width * times, image.height * times), Image.Resampling.NEAREST)


def is_empty(heat: Tensor) -> bool:
    """Whether no part of a heat map speaks for the class."""
    return not bool(heat.max() > _FAINTEST)


def overlay(image: Image.Image, heat: Tensor, side: int = 224) -> Image.Image:
    """The image in grey, glowing from purple to yellow where the heat is positive. No heat, no glow."""
    grey = pixels_of(enlarged(image, side).convert("L"))
    heat = torch.zeros(1, 1) if is_empty(heat) else (heat / heat.max()).float().cpu()
    heat = F.interpolate(heat[None, None], grey.shape[1:], mode="bilinear")[0, 0].clamp(0, 1)
    ramp = F.interpolate(_HEAT.T[None], 256, mode="linear", align_corners=True)[0]
    colours = ramp[:, (heat * 255).long()] * (0.7 + 0.3 * grey)
    return picture((0.85 * grey).lerp(colours, 0.72 * (1.6 * heat - 0.15).clamp(0, 1)))


def signed(values: Tensor) -> Image.Image:
    """Zero as mid-grey, and the largest value, of either sign, as white or black."""
    return picture(0.5 + values / (2 * values.abs().max().clamp(min=1e-30)))


def projection(values: Tensor, side: int = 224) -> Image.Image:
    """`signed`, cut to a square round the pixels that matter, and with outliers clipped."""
    size = values.abs().amax(0)
    if not size.any():
        return enlarged(signed(values), side)
    rows, columns = (size > size.max() / 50).nonzero().T
    span = min(max(int(rows.max() - rows.min()), int(columns.max() - columns.min()), 7) + 1, *size.shape)
    top, left = (
        min(max(int(places.min() + places.max() + 1 - span) // 2, 0), length - span)
        for places, length in zip((rows, columns), size.shape, strict=True)
    )
    part = values[:, top : top + span, left : left + span]
    limit = min(4 * part.square().mean().sqrt().item(), size.max().item())
    return enlarged(signed(part.clamp(-limit, limit)), side)


def stretched(values: Tensor) -> Image.Image:
    """The least value as black and the largest as white."""
    return picture((values - values.min()) / (values.max() - values.min()).clamp(min=1e-30))


def tiled(tiles: Sequence[Image.Image], columns: int | None = None, side: int = 48) -> Image.Image:
    """A grid of pictures, each enlarged to about `side`, with clear gaps between them."""
    columns = columns or math.ceil(math.sqrt(len(tiles)))
    width, height = max(tile.width for tile in tiles), max(tile.height for tile in tiles)
    times = max(round(side / max(width, height)), 1)
    gap = 2 + times // 3  # wide enough to tell from a pixel's edge
    width, height = width * times + gap, height * times + gap
    sheet = Image.new("RGBA", (columns * width - gap, math.ceil(len(tiles) / columns) * height - gap))
    for number, tile in enumerate(tiles):
        corner = number % columns * width, number // columns * height
        sheet.paste(enlarged(tile, times * max(tile.size)), corner)
    return sheet


def cut_out(patches: Sequence[Patch], images: Sequence[Image.Image], side: int = 48) -> Image.Image:
    """A unit's patches from their images, in a grid. Where a field overhangs the image, it is grey."""
    width = max(max(patch.columns.stop - patch.columns.start for patch in patches), 1)
    height = max(max(patch.rows.stop - patch.rows.start for patch in patches), 1)
    tiles = []
    for (_, _, rows, columns), image in zip(patches, images, strict=True):
        part = image.crop((columns.start, rows.start, columns.stop, rows.stop))
        tile = Image.new("RGB", (width, height), "grey")
        tile.paste(
            part, (0 if columns.start else width - part.width, 0 if rows.start else height - part.height)
        )
        tile.thumbnail((2 * side, 2 * side))
        tiles.append(tile)
    return tiled(tiles, side=side)
