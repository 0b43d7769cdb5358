"""The unlabelled things that a user asks a model about."""

import os
from collections.abc import Iterable
from io import IOBase
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from striate.data.arrays import as_images
from striate.data.columns import Columns
from striate.data.decoding import Picture, Pictures
from striate.data.folders import files_under, user_path
from striate.data.path_tables import listed_images
from striate.data.tables import TABLE_SUFFIXES
from striate.errors import StriateError

type Input = str | os.PathLike[str] | Image.Image | NDArray[Any]
type Inputs = Input | Tensor | Iterable[Input]

_TABLES = set(TABLE_SUFFIXES) - {".txt"}


def list_inputs(inputs: Inputs, columns: Columns) -> tuple[list[str], Pictures]:
    """Return a name and a picture for each image. A folder or a table stands for the files in it.

    An array on its own is a batch, unless its shape can only be one image's.
    """
    if isinstance(inputs, np.ndarray | Tensor):
        single = inputs.ndim == 2 or (inputs.ndim == 3 and min(inputs.shape[:2]) > 4 >= inputs.shape[2])
        images = as_images(inputs[None] if single else inputs)
        return [str(index) for index in range(len(images))], images
    named: list[tuple[str, Picture]] = []
    several = isinstance(inputs, Iterable) and not isinstance(inputs, str | bytes | IOBase)
    for item in cast(Iterable[Input], inputs if several else [inputs]):
        if isinstance(item, Image.Image):
            named.append((str(len(named)), item))
        elif isinstance(item, np.ndarray | Tensor | list):
            named.append((str(len(named)), as_images(np.asarray(item)[None])[0]))
        elif not isinstance(item, str | os.PathLike):
            raise StriateError(f"Give paths, Pillow images or arrays, not {type(item).__name__}.")
        elif (path := user_path(item)).suffix.lower() in _TABLES and path.is_file():
            named += [(str(file), file) for file in listed_images(path, columns)]
        elif not path.is_dir():
            named.append((os.fspath(item), path))
        elif files := files_under(path):
            named += [(str(file), file) for file in files]
        else:
            raise StriateError(f"The folder {path} has no files in it.")
    return [name for name, _ in named], [picture for _, picture in named]
