"""Data with a file for each split, all of which are read as the training file is."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Protocol, TypeVar

from striate.data.columns import Columns
from striate.data.folders import contents
from striate.data.samples import SPLIT_NAMES, SPLITS
from striate.data.tables import TABLE_SUFFIXES
from striate.errors import StriateError, listing


class Split(Protocol):
    @property
    def columns(self) -> Columns: ...


Read = TypeVar("Read", bound=Split)


def read_splits(
    read: Callable[[Path, Columns], Read], paths: Mapping[str, Path], columns: Columns
) -> dict[str, Read]:
    splits = {}
    for split, path in paths.items():
        splits[split] = read(path, columns)
        columns = following(splits[split], columns)
    return splits


def following(first: Split, columns: Columns) -> Columns:
    """For data read after `first`, whose columns become the usual ones unless a model has its own."""
    return columns if columns.usual else replace(columns, usual=first.columns)


def split_tables(folder: Path) -> dict[str, Path]:
    """The tables of a folder that has no subfolders, and files such as train.csv and test.csv."""
    folders, files = contents(folder)
    named = [f for f in files if f.stem.lower() in SPLIT_NAMES and f.suffix.lower() in TABLE_SUFFIXES]
    splits = {SPLIT_NAMES[file.stem.lower()]: file for file in named}
    if len(splits) < len(named) and not folders:
        raise StriateError(f"{folder} has two files for one split: {listing(named)}. Give one of them.")
    return {split: splits[split] for split in SPLITS if split in splits and not folders}


def split_paths(path: Path) -> dict[str, Path]:
    """A file is training data. A folder has a file for each split."""
    if not path.exists():
        raise StriateError(f"{path} does not exist.")
    return by_split(path, contents(path)[1]) if path.is_dir() else {"train": path}


def by_split(folder: Path, paths: Iterable[Path]) -> dict[str, Path]:
    """The paths that have a split's name in theirs, such as train.txt, en-dev.conllu or test2016."""
    found: dict[str, list[Path]] = {}
    for path in paths:
        for split in {SPLIT_NAMES[w] for w in re.findall("[a-z]+", path.name.lower()) if w in SPLIT_NAMES}:
            found.setdefault(split, []).append(path)
    if not found:
        raise StriateError(f"{folder} has no file with train, val or test in its name. Give the file itself.")
    for split, named in found.items():
        if len(named) > 1:
            raise StriateError(
                f"{folder} has several files of {split} data: {listing(named)}. Keep one there."
            )
    return {split: found[split][0] for split in SPLITS if split in found}
