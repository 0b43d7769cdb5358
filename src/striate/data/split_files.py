"""Data with a file for each split, all of which are read as the training file is."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Protocol

from striate.data.columns import Columns
from striate.data.folders import contents, split_folders
from striate.data.labels import Labels
from striate.data.path_tables import labels_files
from striate.data.samples import SPLIT_NAMES, SPLITS
from striate.data.tables import TABLE_SUFFIXES
from striate.errors import StriateError, listing


class Split(Protocol):
    @property
    def columns(self) -> Columns: ...

    @property
    def labels(self) -> Sequence[Labels]: ...


def read_splits[Read: Split](
    read: Callable[[Path, Columns], Read], paths: Mapping[str, Path], columns: Columns
) -> dict[str, Read]:
    splits = {}
    for split, path in paths.items():
        splits[split] = read(path, columns)
        columns = following(splits[split], columns)
    return splits


def following(first: Split, columns: Columns) -> Columns:
    """For data read after `first`, whose columns and classes count unless a model has its own."""
    if columns.usual:
        return columns
    return replace(columns, usual=first.columns, classes=set(chain.from_iterable(first.labels)))


def split_tables(folder: Path, columns: Columns) -> dict[str, Path]:
    """A folder's train.csv, test.csv and the like. Beside subfolders, they must list the images in those."""
    folders, files = contents(folder)
    suffixes = set(TABLE_SUFFIXES) - ({".txt"} if folders else set())
    named = [file for file in files if file.stem.lower() in SPLIT_NAMES and file.suffix.lower() in suffixes]
    splits = {SPLIT_NAMES[file.stem.lower()]: file for file in named}
    if folders and (
        split_folders(folders) or not ("train" in splits and labels_files(splits["train"], columns))
    ):
        return {}
    if len(splits) < len(named):
        raise StriateError(f"{folder} has two files for one split: {listing(named)}. Give one of them.")
    return {split: splits[split] for split in SPLITS if split in splits}


def split_paths(path: Path) -> dict[str, Path]:
    """A file is training data. A folder has a file for each split."""
    if not path.exists():
        raise StriateError(f"{path} does not exist.")
    return by_split(path, contents(path)[1]) if path.is_dir() else {"train": path}


def splits_named(path: Path) -> set[str]:
    """The splits in a name such as train.txt, en-dev.conllu or test2016."""
    return {SPLIT_NAMES[word] for word in re.findall("[a-z]+", path.name.lower()) if word in SPLIT_NAMES}


def by_split(folder: Path, paths: Iterable[Path]) -> dict[str, Path]:
    found: dict[str, list[Path]] = {}
    for path in paths:
        for split in splits_named(path):
            found.setdefault(split, []).append(path)
    if not found:
        raise StriateError(f"{folder} has no file with train, val or test in its name. Give the file itself.")
    for split, named in found.items():
        if len(named) > 1:
            raise StriateError(
                f"{folder} has several files of {split} data: {listing(named)}. Keep one there."
            )
    return {split: found[split][0] for split in SPLITS if split in found}
