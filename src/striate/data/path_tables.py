"""Tables that list image files and their labels."""

from contextlib import suppress
from pathlib import Path

from striate.data.columns import (
    LABEL_NAMES,
    NO_COLUMNS,
    Columns,
    chosen,
    filled_in,
    image_columns,
    read_labels,
)
from striate.data.folders import is_file, user_path
from striate.data.images import names_image
from striate.data.samples import Samples
from striate.data.tables import Row, Table, read_table
from striate.errors import StriateError
from striate.notices import without_notices

PATH_NAMES = ("path", "file", "filename", "filepath", "image", "image path", "image file", "img", "photo")


def read_path_table(path: Path, columns: Columns) -> Samples:
    """Read a table whose paths are absolute, or relative to its own folder."""
    table, files, label = _open(path, columns)
    others = [column for column, name in enumerate(table.header.cells) if name and column != files]
    column = table.one_of(
        chosen(table, label) if label else table.named(LABEL_NAMES) or others, "labels", "--label", label
    )
    columns.check_label(table, column, headed := not names_image(table.header.cell(files)))
    found = Columns.of(table, headed, column, path=files)
    rows, labels, multi_label = read_labels(_rows(table, files), column, columns, path)
    images = [_file(table, row.cell(files)) for row in rows]
    return Samples([str(image) for image in images], images, labels, multi_label, columns=found)


def listed_images(path: Path, columns: Columns) -> list[Path]:
    """The files in a table, which needs no labels."""
    table, files, _ = _open(path, columns)
    return [_file(table, row.cell(files)) for row in _rows(table, files)]


def labels_files(path: Path, columns: Columns) -> bool:
    """Whether a table lists image files that exist, and something beside them."""
    with suppress(StriateError), without_notices():
        table, files, _ = _open(path, columns)
        return len(table.columns) > 1 and any(is_file(_file(table, cell)) for cell in table.values(files))
    return False


def _open(path: Path, columns: Columns) -> tuple[Table, int, str | None]:
    """The table, its column of files, and the name of that of labels if one has been chosen."""
    usual = columns.usual or NO_COLUMNS
    names = [columns.path, columns.label, usual.path, usual.label]
    names += [*(() if columns.path else PATH_NAMES), *(() if columns.label else LABEL_NAMES)]
    table = read_table(path, [name for name in names if name and not name.isdigit()], columns.sheet)
    settled = columns.settled(table, PATH_NAMES)
    candidates = chosen(table, settled.path) if settled.path else _path_columns(table)
    return table, table.one_of(candidates, "image files", "--path", settled.path), settled.label


def _rows(table: Table, files: int) -> list[Row]:
    rows = [table.header, *table.rows] if names_image(table.header.cell(files)) else list(table.rows)
    return filled_in(rows, [files], "a file", table.path)


def _file(table: Table, cell: str) -> Path:
    return table.path.parent / user_path(cell.replace("\\", "/"))


def _path_columns(table: Table) -> list[int]:
    by_name, by_content = table.named(PATH_NAMES), image_columns(table)
    by_both = [column for column in by_name if column in by_content]
    return by_both or by_content or by_name
