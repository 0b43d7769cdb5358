"""Tell what kind of data the user has named, and list its samples."""

import logging
import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from striate.data.array_files import read_array_folder, read_npz
from striate.data.arrays import from_arrays
from striate.data.columns import Columns
from striate.data.folders import OTHER_TASKS, contents, read_class_folders, split_folders, user_path
from striate.data.path_tables import read_path_table
from striate.data.public import PUBLIC_SETS, read_public_set
from striate.data.samples import SPLIT_NAMES, Samples, Splits
from striate.data.split_files import Split, following, read_splits, split_tables
from striate.data.tables import TABLE_SUFFIXES
from striate.errors import StriateError, listing

log = logging.getLogger(__name__)

type Data = str | os.PathLike[str] | tuple[Any, Any]  # a path, a public set, or samples and their labels
_REMEDIES = {
    **dict.fromkeys((".zip", ".tar", ".gz", ".tgz", ".xz", ".7z", ".rar"), "Unpack it first."),
    **dict.fromkeys((".xls", ".xlsm", ".xlsb", ".ods", ".numbers"), "Save it as .xlsx or .csv first."),
}


def as_data(data: Any) -> Data:
    """Check what a program gives as data."""
    if isinstance(data, str | os.PathLike):
        return data
    if isinstance(data, tuple | list) and len(data) == 2:
        samples, labels = data
        if isinstance(samples, Collection) and not isinstance(samples, str):
            return samples, labels
    raise StriateError(f"Data must be a path or a pair (samples, labels), not this {type(data).__name__}.")


def open_splits(data: Data, columns: Columns) -> Splits:
    """List the splits that `data` has. Data that has none of its own is all "train"."""
    if isinstance(data := as_data(data), tuple):
        return {"train": from_arrays(*data)}
    path = user_path(data)
    if path.is_dir():
        if tables := split_tables(path, columns):
            return read_splits(read_path_table, tables, columns)
        return read_array_folder(path, contents(path)[1]) or open_class_folders(path)
    if data in PUBLIC_SETS:
        return read_public_set(str(data))
    if not path.exists():
        raise StriateError(f"{path} does not exist, and is none of the public sets: {listing(PUBLIC_SETS)}.")
    if path.suffix.lower() in TABLE_SUFFIXES:
        return {"train": read_path_table(path, columns)}
    if path.suffix.lower() == ".npz":
        return read_npz(path)
    if remedy := _REMEDIES.get(path.suffix.lower()):
        raise StriateError(f"{path} cannot be read as it is. {remedy}")
    raise StriateError(
        f"{path} is not labelled data. Give a folder of class folders; a folder of IDX, CIFAR or .npy "
        f"files; a .npz file; or a table ({listing(TABLE_SUFFIXES)}). {OTHER_TASKS}"
    )


def training_splits[Read: Split](
    reader: Callable[[Data, Columns], dict[str, Read]], data: Data, test: Data | None, columns: Columns
) -> dict[str, Read]:
    """The splits of a run's data, with `test` in place of its own test split."""
    splits = trainable(reader(data, columns), data)
    if test is not None:
        splits["test"] = held_out(reader(test, following(splits["train"], columns)))
    return splits


def trainable[Listed](splits: dict[str, Listed], data: Data) -> dict[str, Listed]:
    if "train" not in splits:
        raise StriateError(f"{data} has {' and '.join(splits)} data, but no training data.")
    return splits


def open_held_out(data: Data, columns: Columns) -> Samples:
    return held_out(open_splits(data, columns))


def held_out[Listed](splits: dict[str, Listed]) -> Listed:
    """The samples to score a model on: the test split, else the validation split, else all."""
    name = next(name for name in ("test", "validation", "train") if name in splits)
    if len(splits) > 1:
        log.info("Scoring the %s split.", name)
    return splits[name]


def open_class_folders(root: Path) -> Splits:
    """List the files of class folders, which may lie in a folder for each split."""
    folders, files = contents(root)
    splits: Splits = {}
    if tables := [file for file in files if file.suffix.lower() in set(TABLE_SUFFIXES) - {".txt"}]:
        log.warning(
            "The labels are taken from folder names. To use those in %s, give it as the data.", tables[0]
        )
    if not (labelled := split_folders(folders)):
        if len(folders) > 1 and all(folder.name.lower() in SPLIT_NAMES for folder in folders):
            raise StriateError(
                f"{folders[0]} has no class folders. Put each class's files in one of its own."
            )
        return {"train": read_class_folders(root)}
    for folder in labelled:
        if (split := SPLIT_NAMES[folder.name.lower()]) in splits:
            raise StriateError(f"{root} has two folders of {split} data. Rename or merge them.")
        splits[split] = read_class_folders(folder)
    if unused := [folder for folder in folders if folder not in labelled]:
        log.warning("Folders that are not a split with class folders are left out: %s", listing(unused))
    return splits
