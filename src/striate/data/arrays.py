"""Images and labels that come as arrays or lists."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from striate.data.folders import is_file, user_path
from striate.data.images import names_image
from striate.data.labels import class_name
from striate.data.samples import Samples
from striate.errors import StriateError


def as_images(array: ArrayLike) -> NDArray[Any]:
    """View a batch of images, with channels first, last or absent, as (count, height, width, channels)."""
    try:
        images = np.asarray(array)
    except ValueError:
        raise StriateError("The images differ in shape. Give them one, or give their files' paths.") from None
    if images.ndim == 3:
        images = images[..., None]
    elif images.ndim == 4 and images.shape[3] not in (1, 3, 4):
        images = images.transpose(0, 2, 3, 1)
    if images.ndim != 4 or images.shape[3] not in (1, 3, 4) or images.dtype.kind not in "buif":
        raise StriateError(
            "Images must be numbers of shape (count, height, width), with or without an axis of 1, 3 or 4 "
            f"channels, not {images.dtype} of shape {np.shape(array)}."
        )
    if not images.size:
        raise StriateError("The array of images is empty.")
    return images


def pixel_scale(images: NDArray[Any]) -> int:
    """Return the factor that brings an array's values to 0..255."""
    if images.dtype == np.uint8:
        return 1
    low, high = images.min(), images.max()
    if not 0 <= low <= high <= 255:
        raise StriateError(f"Pixel values must lie in 0..1 or 0..255, but these run from {low} to {high}.")
    return 255 if high <= 1 else 1


def lists_files(samples: Any) -> bool:
    """Whether the samples are image files. Strings are, if the first names one that exists."""
    first = next(iter(samples), None)
    if isinstance(first, str):
        return names_image(first) and is_file(user_path(first))
    return isinstance(first, os.PathLike)


def from_arrays(images: Any, labels: ArrayLike, name: str = "array") -> Samples:
    """Pair images, or their files, with a label each, or with rows of 0 and 1 that have a column a class."""
    if lists_files(images):
        images = [user_path(file) for file in images]
        names = [str(file) for file in images]
    else:
        images = as_images(images)
        names = [f"{name}[{index}]" for index in range(len(images))]
    try:
        labels = np.asarray(labels)
    except ValueError:
        raise StriateError(
            "For several labels to an image, give rows of 0 and 1, a column a class."
        ) from None
    if labels.ndim not in (1, 2) or len(labels) != len(images):
        raise StriateError(f"{name} has {len(images):,} images, but labels of shape {labels.shape}.")
    if not all(map(_is_label, labels.ravel().tolist())):
        raise StriateError(f"The labels of {name} must be whole numbers or names, with none missing.")
    if labels.dtype.kind == "f":
        labels = labels.astype(np.int64)
    if labels.size == len(labels):
        return Samples(names, images, [(class_name(label),) for label in labels.ravel().astype(str).tolist()])
    if not np.isin(labels, (0, 1)).all():
        raise StriateError(f"The labels of {name} have several columns, so they must all be 0 or 1.")
    sets = [tuple(map(str, np.flatnonzero(row))) for row in labels]
    return Samples(names, images, sets, multi_label=any(len(classes) != 1 for classes in sets))


def with_class_names(samples: Samples, classes: Sequence[str]) -> Samples:
    """Replace class numbers by names."""
    names = {str(number): name for number, name in enumerate(classes)}
    return replace(samples, labels=[(names.get(label, label),) for (label,) in samples.labels])


def _is_label(value: object) -> bool:
    return value.is_integer() if isinstance(value, float) else value is not None
