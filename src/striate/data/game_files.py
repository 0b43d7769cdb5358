"""Finding SGF files."""

from pathlib import Path

from striate.data.folders import contents, files_under, user_path
from striate.data.samples import SPLIT_NAMES
from striate.data.sources import Data
from striate.errors import StriateError


def is_sgf(path: Path) -> bool:
    return path.suffix.lower() == ".sgf"


def game_files(path: Path) -> list[Path]:
    """A file, or the SGF files at any depth in a folder."""
    return list(filter(is_sgf, files_under(path))) if path.is_dir() else [path]


def game_splits(data: Data) -> dict[str, list[Path]]:
    """The files of each split. Those not in a folder or a file named like `test` are for training."""
    if isinstance(data, tuple):
        raise StriateError("Give games of Go as an SGF file, or as a folder of them.")
    if not (path := user_path(data)).exists():
        raise StriateError(f"{path} does not exist.")
    if not path.is_dir():
        return {"train": [path]}
    (folders, files), splits = contents(path), dict[str, list[Path]]()
    for entry in [*filter(is_sgf, files), *folders]:
        if found := game_files(entry):
            name = entry.name if entry.is_dir() else entry.stem
            splits.setdefault(SPLIT_NAMES.get(name.lower(), "train"), []).extend(found)
    if not splits:
        raise StriateError(f"{path} has no .sgf files in it.")
    return splits
