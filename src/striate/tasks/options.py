"""What a user may choose for a run. None leaves the choice to Striate."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from striate.data.augment import parse_augmentations
from striate.data.columns import Columns, as_list
from striate.data.embeddings import RANDOM
from striate.data.folders import user_path
from striate.data.preprocessing import MAX_SIZE
from striate.data.tokenizer import MAX_LENGTH
from striate.errors import StriateError, check_choice, check_range
from striate.models import CATALOGUE, Architecture, Recipe
from striate.training.optimizers import OPTIMIZERS
from striate.training.run import CHECKPOINT
from striate.training.schedules import SCHEDULES
from striate.training.task import Settings

CUSTOM = "custom"  # the model name of a user's own module
_COMMON = ("model", "epochs", "batch_size", "optimizer", "lr", "weight_decay", "schedule", "patience", "seed")
_MOST_EPOCHS = 60


@dataclass(frozen=True)
class Options:
    model: str | None = None
    weights: str | None = None
    epochs: int | None = None
    batch_size: int | None = None
    image_size: int | None = None
    optimizer: str | None = None
    lr: float | None = None
    weight_decay: float | None = None
    schedule: str | None = None
    augment: str | None = None
    patience: int | None = None
    class_weights: str | None = None
    seed: int | None = None
    corrections: str | None = None
    loss: str | None = None
    # Networks for text
    embeddings: str | None = None
    dimension: int | None = None
    widths: str | None = None
    maps: int | None = None
    activation: str | None = None
    dropout: float | None = None
    max_norm: float | None = None
    adversarial: float | None = None
    max_length: int | None = None
    # Tables
    path: str | None = None
    text: list[str] | None = None
    label: str | None = None
    source: str | None = None
    target: str | None = None
    sheet: str | None = None
    label_separator: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", as_list(self.text) or None)
        if isinstance(self.widths, int | list | tuple):
            object.__setattr__(self, "widths", str(self.widths).strip("[](),"))
        for kind, name, choices in (
            ("model", None if self.model == CUSTOM else self.model, CATALOGUE),
            ("optimizer", self.optimizer, OPTIMIZERS),
            ("schedule", self.schedule, SCHEDULES),
            ("class weighting", self.class_weights, ("none", "balanced")),
        ):
            if name is not None:
                check_choice(kind, name, choices)
        if self.augment is not None:
            parse_augmentations(self.augment)
        check_range("--epochs", self.epochs, 1)
        check_range("--batch-size", self.batch_size, 1)
        check_range("--image-size", self.image_size, 1, MAX_SIZE)
        check_range("--lr", self.lr, 0)
        check_range("--weight-decay", self.weight_decay, 0)
        check_range("--patience", self.patience, 1)
        check_range("--seed", self.seed, 0, 2**63 - 1)
        check_range("--dimension", self.dimension, 1, 4096)
        check_range("--maps", self.maps, 1, 4096)
        check_range("--dropout", self.dropout, 0, 0.99)
        check_range("--max-norm", self.max_norm, 0)
        check_range("--adversarial", self.adversarial, 0)
        check_range("--max-length", self.max_length, 1, MAX_LENGTH)

    @property
    def columns(self) -> Columns:
        return Columns(self.path, self.label, self.sheet, self.label_separator, self.text or ())

    @property
    def embedding_source(self) -> str | None:
        """The embeddings are all that a network for text has pretrained, so --weights names them too."""
        if self.weights and (self.embeddings or user_path(self.weights).joinpath(CHECKPOINT).exists()):
            raise StriateError(
                "For texts, --weights only names embeddings. Give --embeddings alone, or --resume a run."
            )
        source = self.embeddings or self.weights
        return RANDOM if source == "none" else source

    def check_apply(self, subject: str, own: Collection[str]) -> None:
        """Refuse an option that would have no effect."""
        for name, value in vars(self).items():
            if value is not None and name not in _COMMON and name not in own:
                raise StriateError(f"--{name.replace('_', '-')} does not apply to {subject}.")
        if self.optimizer == "sdlm" and subject != Architecture.task:
            raise StriateError("The optimiser sdlm is for classifiers of images. Choose another --optimizer.")

    def settings(self, recipe: Recipe, count: int, least_steps: int = 400) -> Settings:
        """Fit a recipe to `count` training samples: few get smaller batches and more epochs."""
        batch_size = min(self.batch_size or min(recipe.batch_size, max(count // 16, 8)), count)
        epochs = max(recipe.epochs, min(math.ceil(least_steps / math.ceil(count / batch_size)), _MOST_EPOCHS))
        lr = recipe.lr or OPTIMIZERS[recipe.optimizer].default_lr
        return Settings(
            self.epochs or epochs,
            batch_size,
            recipe.optimizer,
            lr * math.sqrt(min(batch_size / recipe.batch_size, 1)) if self.lr is None else self.lr,
            recipe.weight_decay if self.weight_decay is None else self.weight_decay,
            self.schedule or recipe.schedule,
            self.patience,
            self.seed or 0,
        )
