"""The unlabelled texts that a user asks a model about, read as they are needed."""

import io
import logging
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from striate.data.columns import NO_COLUMNS, Columns, data_rows, has_header, text_columns
from striate.data.folders import files_under, is_file, user_path
from striate.data.table_formats import rough_cells
from striate.data.tables import HEADER_ROWS, TABLE_SUFFIXES, Row, Table, is_heading, read_table
from striate.data.text_files import first_lines, read_lines
from striate.data.text_sources import has_label_lines, joined, read_document, without_labels
from striate.errors import StriateError, listing

log = logging.getLogger(__name__)

STANDARD_INPUT = "-"


@dataclass(frozen=True)
class TextTable:
    """A table with the texts to ask about."""

    table: Table
    columns: list[int]
    headed: bool
    names: Collection[str] = ()  # that its header may be known by
    spaced: bool = False  # whether its empty rows mean something

    @classmethod
    def open(cls, path: Path, columns: Columns) -> Self:
        table = read_table(path, names := columns.header_names(), columns.sheet)
        chosen = text_columns(table, columns.settled(table).text)
        headed = has_header(table, names, None, columns)
        if headed and not columns.text and len(table.header.cells) > len(chosen):
            log.info("%s: the texts are taken from '%s'.", path, listing(map(table.header.cell, chosen)))
        return cls(table, chosen, headed, names)

    def rows(self) -> Iterator[Row]:
        return data_rows(self.table, self.headed, self.names)

    def text(self, row: Row) -> str:
        return joined(row, self.columns)


def is_table(argument: str, columns: Columns) -> bool:
    """A .txt file has a text on each line, unless it has columns, or the user has named them."""
    suffix, path = Path(argument).suffix.lower(), user_path(argument)
    if suffix not in TABLE_SUFFIXES or not is_file(path):
        return False
    return suffix != ".txt" or bool(columns.text) or _has_columns(path, columns)


def _has_columns(path: Path, columns: Columns) -> bool:
    """Whether all lines have tabs, or one is a header: with a known name, or two if it is below a title."""
    lines = [line.strip() for line in first_lines(path) if line.strip()]
    if len(lines) < 2 or has_label_lines(path):
        return False
    names = set(map(str.casefold, columns.header_names()))
    return all("\t" in line for line in lines) or any(
        len(cells) > 1 and all(map(is_heading, cells)) and len(names.intersection(cells)) > bool(above)
        for above, cells in enumerate(rough_cells(line.casefold()) for line in lines[:HEADER_ROWS])
    )


def read_inputs(arguments: Iterable[str | os.PathLike[str]], columns: Columns = NO_COLUMNS) -> Iterator[str]:
    """The texts in arguments: "-", a table, a file of lines, a folder of files, or a text itself."""
    for argument in arguments:
        name, path = os.fspath(argument), user_path(argument)
        if argument == STANDARD_INPUT:
            yield from map(without_labels, _standard_input())
        elif is_table(name, columns):
            table = TextTable.open(path, columns)
            yield from map(table.text, table.rows())
        elif os.path.isdir(path) and (argument != name or os.sep in name or "/" in name):  # noqa: PTH112
            yield from map(_document, files_under(path))
        elif is_file(path):
            yield from map(without_labels, read_lines(path))
        elif argument != name or (path.suffix.lower() in TABLE_SUFFIXES and len(name.split()) == 1):
            raise StriateError(
                f"{name} does not exist. To ask about it as a text, give it on standard input."
            )
        else:
            yield name


def _standard_input() -> Iterator[str]:
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="strict", newline=None)
    try:
        yield from (line.rstrip("\n") for line in sys.stdin)
    except UnicodeError:
        raise StriateError("Standard input is not UTF-8. Convert it, or give the file by its name.") from None


def _document(path: Path) -> str:
    if (text := read_document(path)) is None:
        raise StriateError(f"{path} is not plain text.")
    return text
