"""The files that a user names, and folders of class folders."""

import logging
import os
from pathlib import Path

from striate.data.labels import class_name
from striate.data.samples import SPLIT_NAMES, Samples, in_natural_order
from striate.errors import StriateError, listing

log = logging.getLogger(__name__)

OTHER_TASKS = (
    "For tagged words, pairs or translations, name a network of that task with --model: "
    "`striate models` lists them."
)
_SYSTEM_NAMES = {
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
    *("__macosx", "icon\r", "@eadir", "lost+found", "__pycache__"),
}
_HIDDEN = (".", "~$")  # the second marks a document that is open in Office
_EDITS = {".aae", ".xmp"}
# What phones and cameras save beside a picture, under its name: a live photo's film, notes, the raw file.
_COMPANIONS = {
    *(".mov", ".mp4", ".json"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".pef"),
}


def user_path(name: str | os.PathLike[str]) -> Path:
    """With `~` as the home folder. Unlike `Path.expanduser`, it takes a file named `~cat.jpg`."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def is_file(path: Path) -> bool:
    """Unlike `Path.is_file`, it takes any text as a name, however long."""
    return os.path.isfile(path)  # noqa: PTH113


def contents(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return a folder's subfolders and files, in order, without hidden and system ones."""
    with os.scandir(folder) as entries:
        is_folder = {
            entry.name: entry.is_dir()
            for entry in entries
            if not entry.name.startswith(_HIDDEN) and entry.name.lower() not in _SYSTEM_NAMES
        }
    names = in_natural_order(is_folder)
    return [folder / n for n in names if is_folder[n]], [folder / n for n in names if not is_folder[n]]


def files_under(folder: Path, above: tuple[Path, ...] = ()) -> list[Path]:
    """List the samples at any depth, following links except those that lead in a circle."""
    if (real := folder.resolve()) in above or (above and _is_our_output(folder)):
        return []
    folders, files = contents(folder)
    deeper = [file for inner in folders for file in files_under(inner, (*above, real))]
    return _without_companions(files) + deeper


def split_folders(folders: list[Path]) -> list[Path]:
    """A split holds class folders. A folder "train" beside "bus" and "car" holds pictures of trains."""
    return [folder for folder in folders if folder.name.lower() in SPLIT_NAMES and contents(folder)[0]]


def read_class_folders(root: Path) -> Samples:
    """Each folder in `root` is a class, and each file at any depth below it a sample."""
    folders, loose = contents(root)
    by_class = {folder: files_under(folder, (root.resolve(),)) for folder in folders}
    files = [file for inside in by_class.values() for file in inside]
    if not files:
        raise StriateError(
            f"{root} has no class folders with files in them. Put each class's files in a folder "
            f"of its own, such as {root / 'cats'} and {root / 'dogs'}. {OTHER_TASKS}"
        )
    if loose:
        log.warning("Files in no class folder are left out (%d): %s", len(loose), listing(loose, 3))
    if empty := [folder for folder in folders if not by_class[folder]]:
        log.warning("Folders without samples are left out: %s", listing(empty))
    labels = [(class_name(folder.name),) for folder in folders for _ in by_class[folder]]
    return Samples([str(file) for file in files], files, labels)


def _is_our_output(folder: Path) -> bool:
    """A run, or the page of an explanation or attack. Both land in the current folder, among the data."""
    if (page := folder / "index.html").is_file():
        with page.open("rb") as file:
            return b"Striate</title>" in file.read(2048)
    return any((folder / name).is_file() for name in ("model.safetensors", "resume.safetensors"))


def _without_companions(files: list[Path]) -> list[Path]:
    parts = [(file, file.name.partition(".")[0], file.suffix.lower()) for file in files]
    parts = [(file, name, suffix) for file, name, suffix in parts if suffix not in _EDITS]
    pictures = {name for _, name, suffix in parts if suffix not in _COMPANIONS}
    return [file for file, name, suffix in parts if suffix not in _COMPANIONS or name not in pictures]
