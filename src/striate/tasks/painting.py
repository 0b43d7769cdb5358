"""Dreams and style transfer, from and to picture files."""

import logging
import math
from pathlib import Path
from typing import Any

from PIL import Image
from torch import Tensor

from striate import explain
from striate.data.images import read_image
from striate.errors import StriateError, check_range
from striate.explain.pictures import picture, pixels_of
from striate.models.weights import downloaded
from striate.tasks.classify.images.model import ImageClassifier
from striate.tasks.model import Model

log = logging.getLogger(__name__)

MAX_SIDE = 2048
_DREAMING = {
    "resnet18": "layer3.0",
    "resnet50": "layer3.2",
}  # layers that draw better than their stage's last


def default_network() -> str:
    """VGG paints best, but is too large a download to begin unasked."""
    name = next((name for name in ("vgg19", "vgg16") if downloaded(name)), "resnet18")
    log.info("Painting with %s.", name)
    return name


def dream(model: Model, image: Path, size: int, layer: str | None, **options: Any) -> Image.Image:
    painter, layer = _painter(model), layer or _DREAMING.get(model.architecture)
    pixels = _fitted(painter, image, size)
    return picture(
        explain.dream(
            painter.over_pixels(), pixels, layer, example=painter.blank(), engine=model.engine, **options
        )
    )


def stylize(
    model: Model, content: Path, style: Path, size: int, style_scale: float, **options: Any
) -> Image.Image:
    check_range("--style-scale", style_scale, 0.1, 2)
    painter = _painter(model)
    arrangement = _fitted(painter, content, size)
    source = read_image(style, MAX_SIDE)
    # At scale 1 both have the same area, whatever their shapes.
    textures = _pixels(
        painter, source, style_scale * math.sqrt(arrangement[0].numel() / math.prod(source.size))
    )
    network = painter.over_pixels()
    return picture(
        explain.stylize(
            network, arrangement, textures, example=painter.blank(), engine=model.engine, **options
        )
    )


def _painter(model: Model) -> ImageClassifier:
    if not isinstance(model, ImageClassifier):
        raise StriateError("Only a model of images can paint.")
    return model


def _fitted(model: ImageClassifier, path: Path, size: int) -> Tensor:
    check_range("--size", size, 8, MAX_SIDE)
    image = read_image(path, size)
    return _pixels(model, image, size / max(image.size))


def _pixels(model: ImageClassifier, image: Image.Image, scale: float) -> Tensor:
    width, height = (max(round(side * scale), 1) for side in image.size)
    image = image.convert("L" if model.preprocessing.channels == 1 else "RGB")
    pixels = pixels_of(image.resize((width, height), Image.Resampling.LANCZOS))
    return pixels.to(model.backend(large=False).device)  # or every step would copy whole layers back
