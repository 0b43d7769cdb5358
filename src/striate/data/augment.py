"""Random changes to many images at once.

Images come as floats in 0..255, shaped (count, batches, channels, size, size). Each image of a batch has
draws of its own. The batches share them, so that each pixel's source is worked out once for all.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Generator, Tensor

from striate.errors import check_choice

_ELASTIC_KNOTS = 4  # a side


@dataclass(frozen=True)
class Chance:
    """Draws for `count` images, of which those at `rows` are at hand.

    An image then changes in the same way whichever process it falls to.
    """

    random: Generator
    count: int
    rows: Tensor

    def uniform(self, *shape: int) -> Tensor:
        """Values from -1 to 1, of this shape for each image."""
        return torch.empty(self.count, *shape).uniform_(-1, 1, generator=self.random)[self.rows]

    def integers(self, end: int) -> Tensor:
        return torch.randint(end, (self.count,), generator=self.random)[self.rows]


# A move gives where each pixel is read from, in -1..1, as weights (count, 2, fields) of `_fields`.


def crop(chance: Chance, size: int) -> Tensor:
    """Shift by whole pixels, up to a twelfth of the size, repeating the edge."""
    reach = size // 12
    down, across = chance.integers(2 * reach + 1), chance.integers(2 * reach + 1)
    shift = (torch.stack([across, down], 1) - reach) * (2 / size)
    return _scaled(torch.ones_like(shift), shift)


def zoom(chance: Chance, size: int) -> Tensor:
    """Enlarge a part that has 70 to 100% of the width and, independently, of the height."""
    sides = 0.85 + 0.15 * chance.uniform(2)
    return _scaled(sides, (1 - sides) * chance.uniform(2))


def distort(chance: Chance, size: int) -> Tensor:
    """Shift, scale, squeeze, shear and turn a little, and bend smoothly, as handwriting varies."""
    affine = torch.eye(2, 3) + 0.12 * chance.uniform(2, 3)
    return torch.cat([affine, 0.08 * chance.uniform(2, _ELASTIC_KNOTS**2)], 2)


def colour(images: Tensor, chance: Chance) -> Tensor:
    """Change brightness, contrast and saturation by up to a quarter. Hues stay."""
    brightness, contrast, saturation = (1 + 0.25 * chance.uniform(3, 1, 1, 1, 1)).to(images.device).unbind(1)
    images = images.mean(2, keepdim=True).lerp(images, saturation)
    return images.lerp_(images.mean((2, 3, 4), keepdim=True), 1 - contrast).mul_(brightness).clamp_(0, 255)


def erase(images: Tensor, chance: Chance) -> Tensor:
    """Cover a square, a third of the size wide, with grey."""
    near = (_centres(images.shape[3]) - chance.uniform(2, 1, 1, 1)).abs() < 1 / 3
    rows, columns = near.to(images.device).unbind(1)
    return images.masked_fill(rows[..., :, None] & columns[..., None, :], 127.5)


_MOVES: dict[str, Callable[[Chance, int], Tensor]] = {it.__name__: it for it in (crop, zoom, distort)}
_PAINTS: dict[str, Callable[[Tensor, Chance], Tensor]] = {it.__name__: it for it in (colour, erase)}
AUGMENTATIONS = ("flip", *_MOVES, *_PAINTS)


def parse_augmentations(names: str) -> list[str]:
    """Check names joined by commas, or "none"."""
    steps = [name.strip().lower().replace("color", "colour") for name in names.split(",")]
    for name in steps:
        check_choice("augmentation", name, ["none", *AUGMENTATIONS])
    return [name for name in steps if name != "none"]


def mirror_turns(count: int, epoch: int) -> Tensor:
    """Which images `flip` mirrors: each in every other epoch, which repeats less than chance does."""
    first = torch.randint(2, (count,), generator=Generator().manual_seed(0))
    return first == epoch % 2


def augmented(images: Tensor, names: Sequence[str], chance: Chance, turns: Tensor) -> Tensor:
    """`turns` are these images' `mirror_turns`. All moves become one, so an image is resampled only once."""
    count, _, _, size, _ = images.shape
    if "flip" in names:
        mirrored = images.flip(4)
        images = torch.where(turns.to(images.device)[..., None, None, None], mirrored, images, out=mirrored)
    if moves := [_MOVES[name](chance, size) for name in names if name in _MOVES]:
        weights = functools.reduce(_composed, moves).to(images.device)
        grid = weights @ _fields(size, images.device)[: weights.shape[2]]
        grid = grid.view(count, 2, size, size).permute(0, 2, 3, 1)
        images = F.grid_sample(images.flatten(1, 2), grid, "bilinear", "border", False).view(images.shape)
    for name in filter(_PAINTS.__contains__, names):
        images = _PAINTS[name](images, chance)
    return images


def _scaled(sides: Tensor, centre: Tensor) -> Tensor:
    return torch.cat([sides.diag_embed(), centre[..., None]], 2)


def _composed(first: Tensor, second: Tensor) -> Tensor:
    """The second reads what the first has made. Bumps stay where they are in the result."""
    fields = max(first.shape[2], second.shape[2])
    linear, rest = first[..., :2] @ second, F.pad(first[..., 2:], (2, fields - first.shape[2]))
    return F.pad(linear, (0, fields - second.shape[2])) + rest


@functools.cache
def _fields(size: int, device: torch.device) -> Tensor:
    """Each pixel's x, y and 1, then one smooth bump a knot: one product gives an affine and elastic grid."""
    y, x = torch.meshgrid(_centres(size), _centres(size), indexing="ij")
    knots = torch.eye(_ELASTIC_KNOTS**2).view(1, -1, _ELASTIC_KNOTS, _ELASTIC_KNOTS)
    bumps = F.interpolate(knots, size, mode="bicubic")[0]
    return torch.cat([torch.stack([x, y, torch.ones_like(x)]), bumps]).flatten(1).to(device)


def _centres(size: int) -> Tensor:
    return (2 * torch.arange(size) + 1) / size - 1
