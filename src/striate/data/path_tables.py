"""Tables that list image files and their labels."""

from pathlib import Path

from PIL import Image

from striate.data.columns import LABEL_NAMES, Columns, filled_in, read_labels
from striate.data.folders import user_path
from striate.data.samples import Samples
from striate.data.tables import Row, Table, read_table
from striate.errors import StriateError

PATH_NAMES = ("path", "file", "filename", "filepath", "image", "image path", "image file", "img", "photo")


def read_path_table(path: Path, columns: Columns) -> Samples:
    """Read a table whose paths are absolute, or relative to its own folder."""
    label_names = [columns.label] if columns.label else LABEL_NAMES
    table = read_table(path, [*([columns.path] if columns.path else PATH_NAMES), *label_names], columns.sheet)
    candidates = table.named([columns.path]) if columns.path else _path_columns(table)
    files = table.one_of(candidates, "image files", "--path", columns.path)
    others = [column for column, name in enumerate(table.header.cells) if name and column != files]
    column = table.one_of(
        table.named(label_names) or ([] if columns.label else others), "labels", "--label", columns.label
    )

    rows, labels, multi_label = read_labels(_rows(table, files), column, columns, path)
    images = [_file(table, row.cell(files)) for row in rows]
    return Samples([str(image) for image in images], images, labels, multi_label)


def listed_images(path: Path) -> list[Path]:
    """The files in a table, which needs no labels."""
    table = read_table(path, PATH_NAMES)
    columns = _path_columns(table)
    if len(columns) != 1:
        raise StriateError(f"{path} must have one column of image files, but has {len(columns)}.")
    return [_file(table, row.cell(columns[0])) for row in _rows(table, columns[0])]


def _rows(table: Table, files: int) -> list[Row]:
    rows = [table.header, *table.rows] if names_image(table.header.cell(files)) else list(table.rows)
    return filled_in(rows, [files], "a file", table.path)


def _file(table: Table, cell: str) -> Path:
    return table.path.parent / user_path(cell.replace("\\", "/"))


def _path_columns(table: Table) -> list[int]:
    by_name = table.named(PATH_NAMES)
    by_content = [
        column
        for column in range(len(table.header.cells))
        if any(names_image(row.cell(column)) for row in table.sample)
    ]
    by_both = [column for column in by_name if column in by_content]
    return by_both or by_content or by_name


def names_image(cell: str) -> bool:
    return Path(cell).suffix.lower() in Image.registered_extensions()
