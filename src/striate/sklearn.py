"""A scikit-learn estimator."""

import copy
import math
import os
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import nn

from striate.errors import StriateError
from striate.models import CATALOGUE
from striate.tasks import ImageClassifier, train

__all__ = ["CNNClassifier"]

type Samples = list[str] | list[list[str]] | NDArray[np.uint8]


class CNNClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Classifies images or texts with a convolutional network.

    `X` is a sequence or one column of texts or of image files, or an array of images, or has one flattened
    image a row. Rows are folded to `image_shape`, by default a square in grey or with three channels last.
    Values of any range are scaled to 8 bits by the range that `fit` saw. Other parameters are those of
    `striate.train`, and None leaves the choice to it. The fitted model, or copy of a module, is `model_`.
    For `arc-i` and `arc-ii`, `X` has two columns of texts.
    """

    def __init__(
        self,
        model: str | nn.Module | None = None,
        *,
        epochs: int | None = None,
        lr: float | None = None,
        batch_size: int | None = None,
        image_size: int | None = None,
        optimizer: str | None = None,
        weight_decay: float | None = None,
        augment: str | None = None,
        weights: str | None = None,
        class_weights: str | None = None,
        image_shape: tuple[int, ...] | None = None,
        embeddings: str | None = None,
        dimension: int | None = None,
        widths: tuple[int, ...] | None = None,
        maps: int | None = None,
        activation: str | None = None,
        dropout: float | None = None,
        max_norm: float | None = None,
        adversarial: float | None = None,
        max_length: int | None = None,
        random_state: int | None = 0,
        engine: str = "striate",
        device: str = "auto",
        verbose: bool = False,
    ) -> None:
        self.model, self.weights, self.image_size, self.image_shape = model, weights, image_size, image_shape
        self.epochs, self.lr, self.batch_size, self.optimizer = epochs, lr, batch_size, optimizer
        self.weight_decay, self.augment, self.class_weights = weight_decay, augment, class_weights
        self.embeddings, self.dimension, self.widths, self.maps = embeddings, dimension, widths, maps
        self.activation, self.dropout, self.max_norm = activation, dropout, max_norm
        self.adversarial, self.max_length = adversarial, max_length
        self.random_state, self.engine, self.device, self.verbose = random_state, engine, device, verbose

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        if (task := self._task()) not in (None, "classify-images", "classify-text", "match"):
            raise StriateError(f"{self.model} is no classifier. Train it with striate.train.")
        samples: Samples | None = _pairs(X) if task == "match" else _strings(X)
        if samples is None:
            values, labels = validate_data(self, X, y, allow_nd=True)
            self.range_ = float(values.min()), float(values.max())
            samples = self._images(values)
        else:
            labels, self.range_ = validate_data(self, y=y), (0, 255)
        check_classification_targets(labels)
        self.classes_, numbers = np.unique(labels, return_inverse=True)
        options = copy.deepcopy(self.get_params())  # `train` changes a module in place
        del options["image_shape"]
        self.model_ = train((samples, numbers), seed=options.pop("random_state"), **options)
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self)
        samples: Samples | None = _pairs(X) if self.model_.task == "match" else _strings(X)
        if samples is None:
            if not isinstance(self.model_, ImageClassifier):
                raise StriateError("This estimator was fitted to texts, and X holds none.")
            samples = self._images(validate_data(self, X, allow_nd=True, reset=False))
        probabilities = self.model_.probabilities(samples).astype(np.float64)
        return probabilities / probabilities.sum(1, keepdims=True)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        numbers = self.predict_proba(X).argmax(1)
        return self.classes_[numbers]

    def _task(self) -> str | None:
        return CATALOGUE[self.model].task if isinstance(self.model, str) and self.model in CATALOGUE else None

    def _images(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        if values.ndim == 2:
            values = values.reshape(len(values), *(self.image_shape or _square(values.shape[1])))
        low, high = self.range_
        levels = (values.astype(np.float32) - low) * (255 / (high - low or 1))
        pixels = levels.round().clip(0, 255).astype(np.uint8)
        return pixels[..., None] if pixels.ndim == 3 else pixels


def _strings(X: Any) -> list[str] | None:
    """The texts or paths, or None if `X` holds numbers."""
    if isinstance(X, str):
        raise StriateError("X is one string. Give a list of texts.")
    # As objects, since NumPy would pad each string to the longest.
    listed = isinstance(X, list | tuple) and any(isinstance(item, str) for item in X)
    values = np.asarray(X, dtype=object if listed else None)
    if values.dtype.kind not in "OU" or not any(isinstance(it, str | os.PathLike) for it in values.flat):
        return None
    if values.size != len(values):
        raise StriateError("X has several columns, with texts among them. Give one column of texts.")
    return [os.fspath(it) if isinstance(it, os.PathLike) else it for it in values.ravel().tolist()]


def _pairs(X: Any) -> list[list[str]]:
    if (values := np.asarray(X, dtype=object)).shape[1:] != (2,):
        raise StriateError("For a network that matches texts, X must have two columns of them.")
    return values.tolist()


def _square(features: int) -> tuple[int, int, int]:
    for channels in (1, 3):
        if channels * (side := math.isqrt(features // channels)) ** 2 == features:
            return side, side, channels
    raise StriateError(f"Rows of {features} features are not square images. Give image_shape.")
