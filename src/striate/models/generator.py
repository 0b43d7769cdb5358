"""Dosovitskiy et al. 2015, "Learning to Generate Chairs with Convolutional Neural Networks"."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .architecture import Recipe, TaskArchitecture
from .parts import chain, conv

TRANSFORMATION_COUNT = 8
GROWTH = 16  # of the maps' side, by four doublings
_KNOTS = 5  # along each side of a warp
_WHITE = (1.0, 1.0, 1.0)


def viewpoints(angles: Tensor) -> Tensor:
    """From (count, 2) azimuths and elevations in degrees to their sines and cosines."""
    radians = angles * (math.pi / 180)
    return torch.cat([radians.sin(), radians.cos()], 1)


class ViewGenerator(nn.Module):
    """From a one-hot object, a viewpoint and transformations to an image, with any mask as its last channel.

    Each input passes two dense layers of its own, and all together two more. `decode` does the rest.
    """

    def __init__(self, objects: int, width: int, activation: type[nn.Module]) -> None:
        super().__init__()

        def two_layers(inputs: int, outputs: int, spread: float | None = None) -> nn.Sequential:
            first, second = _drawn(nn.Linear(inputs, outputs), spread), _drawn(nn.Linear(outputs, outputs))
            return chain(fc1=first, activation1=activation(), fc2=second, activation2=activation())

        self.style = two_layers(objects, width, 1.0)
        self.view = two_layers(4, width, 1.0)
        self.transformation = two_layers(TRANSFORMATION_COUNT, width, 0.3)
        self.joint = two_layers(3 * width, 2 * width)

    def forward(self, objects: Tensor, views: Tensor, transformations: Tensor) -> Tensor:
        return self.draw(self.style(objects), views, transformations)

    def styles(self) -> Tensor:
        """Each object's code. Morphs and arithmetic are weighted sums of these."""
        first, *rest = self.style
        codes = first.get_parameter("weight").T + first.get_parameter("bias")  # of every one-hot input
        for layer in rest:
            codes = layer(codes)
        return codes

    def draw(self, styles: Tensor, views: Tensor, transformations: Tensor) -> Tensor:
        hidden = self.joint(torch.cat([styles, self.view(views), self.transformation(transformations)], 1))
        return self.decode(hidden, transformations)

    def decode(self, hidden: Tensor, transformations: Tensor) -> Tensor:
        raise NotImplementedError


class PublishedGenerator(ViewGenerator):
    """The paper's: a stream of four up-convolutions for the image, and a thinner one for the mask."""

    def __init__(
        self,
        objects: int = 809,
        background: Sequence[float] = _WHITE,
        size: int = 128,
        masks: bool = True,
        maps: int = 256,
    ) -> None:
        super().__init__(objects, 2 * maps, nn.ReLU)
        self.size, side = size, math.ceil(size / GROWTH)

        def stream(published: Sequence[int], start: Sequence[float]) -> nn.Sequential:
            counts = [math.ceil(count * maps / 256) for count in published] + [len(start)]
            layers: dict[str, nn.Module] = {
                "fc": _drawn(nn.Linear(4 * maps, counts[0] * side**2)),
                "maps": nn.Unflatten(1, (counts[0], side, side)),
            }
            for number, (inputs, outputs) in enumerate(pairwise(counts), 1):
                # The same as putting each value at the top left of a 2 x 2 block of zeros, then convolving.
                up = nn.ConvTranspose2d(inputs, outputs, 5, stride=2, padding=2, output_padding=1)
                layers |= {f"relu{number}": nn.ReLU(), f"up{number}": _drawn(up, math.sqrt(8 / 25 / inputs))}
            _start_at(up, torch.tensor(start))
            return chain(**layers)

        self.image = stream((256, 256, 92, 48), background)
        self.mask = stream((128, 128, 32, 16), [0.0]) if masks else None

    def decode(self, hidden: Tensor, transformations: Tensor) -> Tensor:
        layers = [stream(hidden) for stream in (self.image, self.mask) if stream is not None]
        return torch.cat(layers, 1)[:, :, : self.size, : self.size]


class Generator(ViewGenerator):
    """Sized for a CPU. One stream draws the image and the mask, and a learned warp puts them in place.

    The warp lets one drawing serve for nearby angles and positions. Repeating pixels before each
    convolution leaves none of a transposed convolution's chequered pattern. Dropout teaches the stream to
    draw cleanly from codes that it has not seen, as between two views or two objects.
    """

    def __init__(
        self,
        objects: int = 20,
        background: Sequence[float] = _WHITE,
        size: int = 64,
        masks: bool = True,
        maps: int = 128,
    ) -> None:
        super().__init__(objects, maps, nn.SiLU)
        side, counts = math.ceil(size / GROWTH), [math.ceil(maps * eighths / 8) for eighths in (8, 4, 3, 2)]
        empty = torch.tensor([*background, 0.0] if masks else background, device="cpu")
        self.stream = chain(
            dropout1=nn.Dropout(0.06),
            fc=_drawn(nn.Linear(2 * maps, maps * side**2)),
            maps=nn.Unflatten(1, (maps, side, side)),
            norm=nn.BatchNorm2d(maps),
            silu=nn.SiLU(),
            dropout2=nn.Dropout(0.2),
            **{f"up{number}": _doubling(*pair) for number, pair in enumerate(pairwise(counts), 1)},
            output=(output := conv(counts[-1], 4 * len(empty), 3, bias=True)),
            sigmoid=nn.Sigmoid(),
            spread=nn.PixelShuffle(2),
        )
        _start_at(output, (0.3 + 0.4 * empty).logit().repeat_interleave(4))
        self.warp = Warp(2 * maps + TRANSFORMATION_COUNT, size)
        self.background = nn.Buffer(empty.view(-1, 1, 1), persistent=False)

    def decode(self, hidden: Tensor, transformations: Tensor) -> Tensor:
        controls = torch.cat([0.05 * hidden, 0.5 * transformations], 1)  # scaled to set how fast each learns
        drawing = 1.1 * self.stream(hidden) - 0.05  # so that black and white are within reach
        return self.warp(drawing - self.background, controls) + self.background


class Warp(nn.Module):
    """Resamples images along a smooth field of shifts, which a dense layer sets at a few knots."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.knots = _drawn(nn.Linear(inputs, 2 * _KNOTS**2), 0.0)
        bumps = torch.eye(_KNOTS**2, device="cpu").view(1, -1, _KNOTS, _KNOTS)
        bumps = F.interpolate(bumps, size, mode="bicubic", align_corners=True)
        centres = (2 * torch.arange(size, device="cpu") + 1) / size - 1
        self.bumps = nn.Buffer(bumps[0].flatten(1), persistent=False)
        self.unmoved = nn.Buffer(
            torch.stack(torch.meshgrid(centres, centres, indexing="xy")), persistent=False
        )

    def forward(self, images: Tensor, controls: Tensor) -> Tensor:
        shifts = (self.knots(controls).reshape(-1, _KNOTS**2) @ self.bumps).view(-1, *self.unmoved.shape)
        return F.grid_sample(images, (self.unmoved + shifts).permute(0, 2, 3, 1), align_corners=False)


def _doubling(inputs: int, outputs: int) -> nn.Sequential:
    return chain(
        repeat=nn.Upsample(scale_factor=2),
        conv=_drawn(conv(inputs, outputs, 3)),
        norm=nn.BatchNorm2d(outputs),
        silu=nn.SiLU(),
    )


def _drawn(layer: nn.Linear | nn.Conv2d | nn.ConvTranspose2d, spread: float | None = None) -> nn.Module:
    """With no bias, and normal weights: by default of variance 2 / fan-in."""
    nn.init.normal_(layer.weight, std=math.sqrt(2 / layer.weight[0].numel()) if spread is None else spread)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def _start_at(layer: nn.Conv2d | nn.ConvTranspose2d, levels: Tensor) -> None:
    """Have the last layer begin with a plain picture."""
    nn.init.zeros_(layer.weight)
    layer.bias = nn.Parameter(levels)


def _example(objects: int) -> tuple[Tensor, ...]:
    return torch.zeros(2, objects), torch.zeros(2, 4), torch.zeros(2, TRANSFORMATION_COUNT)


def _recipes(lr: float) -> tuple[Recipe, ...]:
    return (
        Recipe("adam", lr, epochs=30, batch_size=24, weight_decay=0.1, augment="crop,zoom,distort,colour"),
    )


ARCHITECTURES = {
    "generator": TaskArchitecture(
        "Draws objects from any angle: Dosovitskiy's generator, sized for a CPU",
        "generate",
        Generator,
        lambda: _example(20),
        _recipes(6e-3),
    ),
    "generator-paper": TaskArchitecture(
        "Dosovitskiy's chair generator, as published",
        "generate",
        PublishedGenerator,
        lambda: _example(809),
        _recipes(5e-4),
    ),
}
