"""Pictures of objects from known angles, with or without masks."""

import hashlib
import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from striate.data.arrays import from_arrays
from striate.data.columns import LABEL_NAMES, NO_COLUMNS, Columns, chosen, filled_in
from striate.data.folders import user_path
from striate.data.image_set import DiskArray, ImageSet
from striate.data.images import names_image, open_image, read_image, to_8_bits
from striate.data.labels import Labels, class_name
from striate.data.path_tables import PATH_NAMES
from striate.data.preprocessing import Preprocessing, to_floats
from striate.data.samples import Samples
from striate.data.sources import Data
from striate.data.split_files import read_splits, split_paths
from striate.data.tables import TABLE_SUFFIXES, Row, Table, read_table
from striate.errors import StriateError, listing

log = logging.getLogger(__name__)

_OBJECT_NAMES = ("object", "object id", "object name", "style", "item", "model", "name", *LABEL_NAMES, "id")
_AZIMUTH_NAMES = ("azimuth", "angle", "view angle", "yaw", "rotation", "degrees", "pose", "view")
_ELEVATION_NAMES = ("elevation", "elevation angle", "elev", "pitch", "tilt")
_MASK_NAMES = ("mask", "masks", "mask path", "mask file", "segmentation", "silhouette")
_UNITS = ("", "deg", "degrees")
_DEGREES = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?)\s*(?:°|º|deg|degrees)?", re.IGNORECASE)


@dataclass(frozen=True)
class Views:
    """Before any picture is decoded."""

    samples: Samples  # each labelled with its object
    angles: NDArray[np.float64]  # (count, 2): azimuth and elevation, in degrees
    masks: Sequence[Path] = ()

    @property
    def columns(self) -> Columns:
        return self.samples.columns

    @property
    def labels(self) -> Sequence[Labels]:
        return self.samples.labels

    def aspect(self) -> float:
        """The first readable picture's width over its height."""
        if isinstance(images := self.samples.images, np.ndarray):
            return images.shape[2] / images.shape[1]
        for path in images:
            try:
                width, height = read_image(path).size
            except StriateError:  # decoding reports it
                continue
            return width / height
        return 1.0


@dataclass(frozen=True)
class ViewSet(ImageSet):
    angles: NDArray[np.float64]  # like `masks`, by row of the store
    masks: NDArray[np.uint8] | DiskArray | None

    @classmethod
    def of(cls, views: Views, preprocessing: Preprocessing) -> Self:
        images = ImageSet.decode(views.samples, preprocessing)
        readable = np.isin(views.samples.names, images.names)
        masks = None
        if views.masks:
            shape = (len(images), preprocessing.size, preprocessing.size, 1)
            masks = DiskArray(shape) if isinstance(images.store, DiskArray) else np.empty(shape, np.uint8)
            _fill_masks(masks, list(compress(views.masks, readable)), preprocessing.size)
        return cls(**vars(images), angles=views.angles[readable], masks=masks)

    def angles_of(self, indices: Tensor) -> Tensor:
        return torch.from_numpy(self.angles[self.rows[indices.numpy()]]).float()

    def layers(self, indices: Tensor) -> tuple[Tensor, Tensor | None]:
        """Pictures and masks from 0 to 1, as (count, channels, size, size)."""
        masks = None if self.masks is None else torch.from_numpy(self.masks[self.rows[indices.numpy()]])
        return to_floats(self.pixels(indices)) / 255, None if masks is None else to_floats(masks) / 255

    def fingerprint(self) -> str:
        digest = hashlib.sha256(super().fingerprint().encode() + self.angles[self.rows].tobytes())
        if self.masks is not None:
            for row in self.rows[:, None]:
                digest.update(self.masks[row].data)
        return digest.hexdigest()


def open_views(data: Data, columns: Columns) -> dict[str, Views]:
    """A table, a folder with a table for each split, or images and an (object, azimuth, elevation) each."""
    if isinstance(data, tuple):
        return {"train": _from_lists(*data)}
    path = user_path(data)
    if path.is_dir() and not any(file.suffix.lower() in TABLE_SUFFIXES for file in path.iterdir()):
        raise _not_a_table(path)
    return read_splits(_read_table, split_paths(path), columns)


def read_mask(path: Path) -> Image.Image:
    """A file's opacity if it has any, else its brightness, scaled so that the brightest pixel is white."""
    picture = read_image(path)
    with open_image(path) as image:
        alpha = to_8_bits(image).convert("RGBA").getchannel("A") if image.has_transparency_data else None
    if alpha and np.asarray(alpha).min() < 255:
        return alpha
    levels = np.atleast_3d(np.asarray(picture)).max(2)
    return Image.fromarray((levels * (255 / max(int(levels.max()), 1))).round().astype(np.uint8))


def _fill_masks(store: NDArray[np.uint8] | DiskArray, paths: Sequence[Path], size: int) -> None:
    inverted = 0
    for row, path in enumerate(paths):
        store[row : row + 1] = mask = Preprocessing(1, size).resize(read_mask(path))[None]
        inverted += int(mask[0, :: max(size - 1, 1), :: max(size - 1, 1)].min()) > max(127, int(mask.min()))
    if 2 * inverted > len(paths):
        raise StriateError(
            f"Masks such as {paths[0]} are white in every corner. A mask must be white on the object, and "
            "black or transparent round it."
        )


def _read_table(path: Path, columns: Columns) -> Views:
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise _not_a_table(path)
    file_names = [columns.path] if columns.path else PATH_NAMES
    object_names = [columns.label] if columns.label else _OBJECT_NAMES
    azimuth_names, elevation_names = (
        [f"{name} {unit}" for name in names for unit in _UNITS]
        for names in (_AZIMUTH_NAMES, _ELEVATION_NAMES)
    )
    usual = columns.usual or NO_COLUMNS
    names = [*file_names, *object_names, *azimuth_names, *filter(None, (usual.path, usual.label))]
    table = read_table(path, names, columns.sheet)
    columns = columns.settled(table, ())
    masks, elevations = table.named(_MASK_NAMES), table.named(elevation_names)
    listed = [column for column, cell in enumerate(table.sample[0].cells) if names_image(cell)]
    listed = [] if columns.path else [column for column in listed if column not in masks]
    named = chosen(table, columns.path) if columns.path else table.named(PATH_NAMES)
    files = table.one_of([c for c in named if c in listed] or listed or named, "image files", "--path")
    labelled = chosen(table, columns.label) if columns.label else _first_named(table, _OBJECT_NAMES, files)
    objects = table.one_of([column for column in labelled if column != files], "objects", "--label")
    azimuth = table.one_of(_first_named(table, azimuth_names, files), "angles", "the heading azimuth")
    mask = table.one_of(masks, "masks", "the heading mask") if masks else None
    elevation = table.one_of(elevations, "elevations", "the heading elevation") if elevations else None

    rows = filled_in(list(table.rows), [files], "a file", path)
    mask, elevation = (
        c if c is not None and any(r.cell(c) for r in rows) else None for c in (mask, elevation)
    )
    if unused := [
        name
        for column, name in enumerate(table.header.cells)
        if name and column not in (files, objects, azimuth, *masks, *elevations)
    ]:
        log.warning("%s: these columns are not used: %s", path, listing(unused))
    for row in rows:
        for column in (objects, azimuth, elevation, mask):
            if column is not None and not row.cell(column):
                raise StriateError(f"{path}, line {row.line}: '{table.header.cell(column)}' is empty.")

    def paths(column: int) -> list[Path]:
        return [path.parent / row.cell(column).replace("\\", "/") for row in rows]

    angles = [[0.0 if c is None else _degrees(row, c, path) for c in (azimuth, elevation)] for row in rows]
    labels = [(class_name(row.cell(objects)),) for row in rows]
    titles = Columns.of(table, True, objects, path=files)
    samples = Samples([str(file) for file in paths(files)], paths(files), labels, columns=titles)
    return Views(samples, _checked(np.array(angles), path), () if mask is None else paths(mask))


def _first_named(table: Table, names: Sequence[str], taken: int) -> list[int]:
    """The columns with the earliest of the names: `object` comes before `category` or `id`."""
    found = ([column for column in table.named([name]) if column != taken] for name in names)
    return next(filter(None, found), [])


def _degrees(row: Row, column: int, path: Path) -> float:
    if not (match := _DEGREES.fullmatch(row.cell(column).replace(",", ".").replace("\N{MINUS SIGN}", "-"))):
        raise StriateError(f"{path}, line {row.line}: '{row.cell(column)}' is not an angle in degrees.")
    return float(match[1])


def _from_lists(images: Any, views: Any) -> Views:
    try:
        objects = [_name(view[0]) for view in views]
        angles = np.array([(*view[1:], 0)[: max(len(view) - 1, 2)] for view in views], np.float64)
        angles = angles.reshape(len(objects), 2)
    except TypeError, ValueError, IndexError:
        raise StriateError("Each image needs an (object, azimuth) or (object, azimuth, elevation).") from None
    return Views(from_arrays(images, objects), _checked(angles, "the list of views"))


def _name(label: object) -> str:
    """In an array with the angles, object 1 has become 1.0."""
    return str(label).removesuffix(".0") if isinstance(label, float | np.floating) else str(label)


def _checked(angles: NDArray[np.float64], source: object) -> NDArray[np.float64]:
    azimuths, elevations = angles.T
    if not np.isfinite(angles).all() or np.abs(elevations).max() > 180:
        raise StriateError(f"The angles in {source} must be finite, and elevations from -180 to 180.")
    if np.ptp(azimuths) > 0 and np.abs(azimuths).max() <= 2 * math.pi + 0.01:
        log.warning("The angles in %s are taken as degrees, though all are small enough for radians.", source)
    return np.stack([azimuths % 360, elevations], 1)


def _not_a_table(path: Path) -> StriateError:
    return StriateError(
        f"{path} is not a table. A generator learns from one with the columns path, object and azimuth."
    )
