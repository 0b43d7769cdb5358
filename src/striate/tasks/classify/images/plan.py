"""Defaults: the network, its input and its training, by the kind and the amount of the data."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from striate.errors import StriateError, check_range
from striate.models import ARCHITECTURES, Architecture, Recipe
from striate.tasks.classify.images import fine_tuning
from striate.tasks.options import CUSTOM, Options
from striate.tasks.plan import Plan
from striate.training import model_file

SMALL_SIDE = 64  # larger images count as photos
_FEW_PHOTOS = 1000  # up to here the larger pretrained network takes only minutes
_LEAST_PRETRAINED_SIDE = 128


@dataclass(frozen=True)
class Choice:
    """A network and its input, chosen before any image is decoded."""

    name: str
    channels: int
    size: int
    weights: str | None = None

    @property
    def architecture(self) -> Architecture | None:
        return ARCHITECTURES.get(self.name)

    @property
    def fine_tuning(self) -> bool:
        """Networks for photos are fine-tuned. Small ones merely start from the given weights."""
        return bool(self.weights and self.architecture and self.architecture.size > SMALL_SIDE)


@dataclass(frozen=True)
class ImagePlan(Plan):
    augment: str
    fine_tuning: bool

    def __str__(self) -> str:
        return f"{super().__str__()}, augmentation: {self.augment}"


def choose_network(options: Options, count: int, channels: int, side: int) -> Choice:
    """Choose for `count` images that need so many channels and are typically `side` pixels wide."""
    photos, weights = side > SMALL_SIDE, None if options.weights == "none" else options.weights
    if options.model == CUSTOM:
        if weights:
            raise StriateError("Load the weights into your own module before you pass it.")
        return Choice(CUSTOM, channels, options.image_size or min(side, 224))
    if weights or (photos and options.weights is None):
        default = "resnet50" if count <= _FEW_PHOTOS and not weights else "resnet18"
    else:
        default = "small"
    name = options.model or (weights and _architecture_of(weights)) or default
    architecture = ARCHITECTURES[name]
    if photos and architecture.weights and options.weights is None:
        weights = name

    choice = Choice(name, channels, side, weights)
    if choice.fine_tuning:
        channels, side = architecture.channels, max(side, _LEAST_PRETRAINED_SIDE)
    if name == "small":
        side = min(side, SMALL_SIDE)
    elif side > SMALL_SIDE:
        side = min(32 * math.ceil(side / 32), architecture.size)
    elif 2 * side < architecture.size <= SMALL_SIDE:  # too tiny for the network's kernels
        side = architecture.size
    size = options.image_size or max(side, architecture.min_size)
    check_range(f"The image size for {name}", size, architecture.min_size)
    return replace(choice, channels=channels, size=size)


def make_plan(options: Options, choice: Choice, count: int, mirror_safe: bool) -> ImagePlan:
    """Fit the network's recipe to `count` training images. The user's options override it."""
    recipe = _recipe(choice, options.optimizer)
    # A mirror turns b into d and left into right, so it is a default only for sets known to allow it.
    augment = recipe.augment + ",flip" * (mirror_safe and recipe.augment != "none")
    return ImagePlan(
        options.settings(recipe, count, least_steps=50 if choice.fine_tuning else 400),
        choice.architecture.loss if choice.architecture else "cross-entropy",
        recipe.label_smoothing,
        options.class_weights == "balanced",
        options.augment or augment,
        choice.fine_tuning,
    )


def _recipe(choice: Choice, optimizer: str | None) -> Recipe:
    if choice.architecture and not choice.fine_tuning:
        return choice.architecture.recipe(optimizer)
    recipe = fine_tuning.RECIPE if choice.fine_tuning else Recipe()
    if optimizer in (None, recipe.optimizer):
        return recipe
    return replace(recipe, optimizer=str(optimizer), lr=None, weight_decay=0.0)


def _architecture_of(weights: str) -> str | None:
    """The network that a pretrained name, a hub repository or one of our own model files is for."""
    if (file := model_file.locate(Path(weights))).is_file():
        try:
            name = model_file.read_file(file)[0]["architecture"]["name"]
        except StriateError, KeyError:
            return None
        return name if name in ARCHITECTURES else None
    return next((name for name, entry in ARCHITECTURES.items() if weights in (name, entry.weights)), None)
