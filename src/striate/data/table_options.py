"""Refuse an option for tables that none of a command's inputs can use."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from striate.data.columns import Columns
from striate.data.folders import contents, is_file, user_path
from striate.data.split_files import splits_named
from striate.data.table_formats import open_workbook, visible_sheets
from striate.data.tables import TABLE_SUFFIXES, no_such_sheet
from striate.data.text_sources import has_label_lines
from striate.errors import StriateError


def check_table_options(columns: Columns, inputs: Iterable[object], task: str) -> None:
    options = {"--path": columns.path, "--text": columns.text, "--label": columns.label}
    given = [option for option, choice in options.items() if choice]
    if not (given or columns.sheet):
        return
    files = list(_files(inputs))
    if given and not any(_has_columns(file, task) for file in files):
        raise StriateError(f"{given[0]} chooses a column, but no input is a table. Leave it out.")
    if columns.sheet:
        _check_sheet(columns.sheet, [file for file in files if file.suffix.lower() == ".xlsx"])


def _files(inputs: Iterable[object]) -> Iterator[Path]:
    """A folder stands for the files of its splits."""
    for path in (user_path(name) for name in inputs if isinstance(name, str | os.PathLike)):
        yield from filter(splits_named, contents(path)[1]) if os.path.isdir(path) else [path]  # noqa: PTH112


def _has_columns(path: Path, task: str) -> bool:
    if not is_file(path):  # a text, or a missing table, which its reader will name
        return path.suffix.lower() in TABLE_SUFFIXES
    # A file of CoNLL columns may have any name.
    return task == "tag" or (path.suffix.lower() in TABLE_SUFFIXES and not has_label_lines(path))


def _check_sheet(sheet: str, workbooks: list[Path]) -> None:
    if not workbooks:
        raise StriateError("--sheet chooses a sheet, but no input is an .xlsx workbook. Leave it out.")
    if all(map(is_file, workbooks)) and not any(sheet in _sheet_names(path) for path in workbooks):
        raise no_such_sheet(workbooks[0], sheet, _sheet_names(workbooks[0]))


def _sheet_names(path: Path) -> list[str]:
    with closing(open_workbook(path, read_only=True)) as book:
        return list(visible_sheets(book))
