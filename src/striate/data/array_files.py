"""Files of arrays: NumPy's, and the IDX and CIFAR formats."""

import gzip
import math
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from striate.data.arrays import from_arrays, with_class_names
from striate.data.samples import SPLIT_NAMES, Splits
from striate.errors import StriateError, listing

_IDX_FILE = re.compile(r".*idx\d-ubyte(\.gz)?", re.IGNORECASE)
_CIFAR_FILE = re.compile(r"(data_batch_\d|test_batch)\.bin")
_ROLES = {
    **dict.fromkeys(("x", "image", "images", "data"), "images"),
    **dict.fromkeys(("y", "label", "labels", "target", "targets"), "labels"),
}


def read_npz(path: Path) -> Splits:
    with _parsing(path), np.load(path) as arrays:
        return _pair_up(dict(arrays), path)


def _read_npy(path: Path) -> NDArray[Any]:
    with _parsing(path):
        return np.lib.format.open_memmap(path, mode="r")


def read_array_folder(folder: Path, files: Sequence[Path]) -> Splits:
    """Read whichever of the IDX, CIFAR and .npy formats the files are in; nothing if in none."""
    if batches := [file for file in files if _CIFAR_FILE.fullmatch(file.name)]:
        return _read_cifar(folder, batches)
    arrays = {
        file.name.removesuffix(".gz"): _read_idx(file) for file in files if _IDX_FILE.fullmatch(file.name)
    }
    arrays |= {
        file.stem: _read_npy(file)
        for file in files
        if file.suffix.lower() == ".npy" and _word(file.stem, _ROLES)
    }
    return _pair_up(arrays, folder) if arrays else {}


def _pair_up(arrays: Mapping[str, NDArray[Any]], source: Path) -> Splits:
    """Sort arrays by the words in their names: x_train, test_labels, t10k-images-idx3-ubyte..."""
    found: dict[str, dict[str, str]] = {}
    for name in arrays:
        split, role = _word(name, SPLIT_NAMES) or "train", _word(name, _ROLES)
        if role and (other := found.setdefault(split, {}).setdefault(role, name)) != name:
            raise StriateError(f"Both {other} and {name} in {source} could be the {split} {role}.")
    if not found or any(len(pair) != 2 for pair in found.values()):
        raise StriateError(
            f"{source} must hold pairs of arrays with names such as images and labels, or x_train and "
            f"y_train. It holds: {listing(arrays)}."
        )
    return {
        split: from_arrays(arrays[pair["images"]], arrays[pair["labels"]], pair["images"])
        for split, pair in found.items()
    }


def _word(name: str, meanings: Mapping[str, str]) -> str | None:
    """What the last known word in a name means."""
    words = reversed(re.split(r"[\W_]+", name.lower()))
    return next((meanings[word] for word in words if word in meanings), None)


def _read_idx(path: Path) -> NDArray[np.uint8]:
    with _parsing(path), (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        magic, rank = struct.unpack(">3sB", file.read(4))
        if magic != b"\0\0\x08":
            raise ValueError("not an IDX file of bytes")
        shape = struct.unpack(f">{rank}I", file.read(4 * rank))
        values = np.frombuffer(file.read(), np.uint8)
        if len(values) != math.prod(shape):
            raise ValueError(f"its header promises {math.prod(shape):,} values, but it holds {len(values):,}")
        return values.reshape(shape)


def _read_cifar(folder: Path, batches: Sequence[Path]) -> Splits:
    meta = folder / "batches.meta.txt"
    classes = meta.read_text("utf-8-sig").split() if meta.exists() else []
    splits = {}
    for split, prefix in (("train", "data"), ("test", "test")):
        if records := [_read_cifar_batch(file) for file in batches if file.name.startswith(prefix)]:
            rows = np.concatenate(records)
            samples = from_arrays(rows[:, 1:].reshape(-1, 3, 32, 32), rows[:, 0], split)
            splits[split] = replace(with_class_names(samples, classes), mirror_safe=True)
    return splits


def _read_cifar_batch(path: Path) -> NDArray[np.uint8]:
    with _parsing(path):
        return np.memmap(path, np.uint8, mode="r").reshape(-1, 1 + 3 * 32 * 32)


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except StriateError:
        raise
    except (ValueError, EOFError, struct.error, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise StriateError(f"{path} is damaged or of another format: {error}") from None
