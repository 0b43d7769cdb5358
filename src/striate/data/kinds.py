"""Whether labelled data is of texts, of games or of images."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from striate.data.arrays import lists_files
from striate.data.columns import Columns
from striate.data.folders import contents, is_file, user_path
from striate.data.game_files import is_sgf
from striate.data.images import names_image
from striate.data.path_tables import PATH_NAMES
from striate.data.sources import Data
from striate.data.split_files import split_tables
from striate.data.tables import TABLE_SUFFIXES, read_table
from striate.data.text_files import detect_encoding
from striate.data.text_sources import has_label_lines
from striate.notices import without_notices

_FILES_A_FOLDER, _FILES_A_CLASS, _FILES = 5, 50, 200  # that are looked at
_DEPTH = 4


def holds_text(data: Data, columns: Columns) -> bool:
    if columns.text or columns.path:
        return bool(columns.text)
    if isinstance(data, tuple):
        return isinstance(next(iter(data[0]), None), str) and not lists_files(data[0])
    path = user_path(data)
    if path.is_dir():
        if tables := split_tables(path, columns):
            return holds_text(next(iter(tables.values())), columns)
        some = (islice(_some_files(folder, _DEPTH), _FILES_A_CLASS) for folder in contents(path)[0])
        files = list(islice(chain.from_iterable(some), _FILES))
        has_images = any(names_image(file.name) for file in files)
        return not has_images and 2 * sum(map(_is_text, files)) > len(files)
    if not path.is_file() or path.suffix.lower() not in TABLE_SUFFIXES:
        return path.is_file() and has_label_lines(path)
    if has_label_lines(path):
        return True
    with without_notices():  # they come when the table is read in earnest
        table = read_table(path, [*columns.header_names(), *PATH_NAMES], columns.sheet)
    rows = table.sample
    with_images = sum(
        any(names_image(cell) or is_file(path.parent / cell) for cell in row.cells) for row in rows
    )
    return 2 * with_images <= len(rows)


def holds_games(data: Data) -> bool:
    if isinstance(data, tuple):
        return False
    path = user_path(data)
    files = list(islice(_some_files(path, _DEPTH), _FILES)) if path.is_dir() else [path]
    return any(map(is_sgf, files)) and 4 * sum(map(is_sgf, files)) >= len(files)


def _some_files(folder: Path, depth: int) -> Iterator[Path]:
    folders, files = contents(folder)
    yield from files[:: len(files) // _FILES_A_FOLDER + 1]
    for inner in folders if depth else ():
        yield from _some_files(inner, depth - 1)


def _is_text(path: Path) -> bool:
    with path.open("rb") as file:
        return detect_encoding(file.read(4096)) is not None
