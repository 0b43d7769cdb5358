"""Writing safely: files whole or not at all, and users' text as nothing but text."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from striate.errors import IncompleteError, StriateError, check_choice

# Control codes, direction overrides, and the surrogates that stand for a file name's undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[=+\-@](?![\d.]*\Z)")  # a lone sign or a signed number is none
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")
_SHEET_ROWS = 2**20


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` once the block has ended without an error."""
    if path.is_dir():
        raise StriateError(f"{path} is a folder. Name a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.filename == str(partial):  # as when Windows has the file open in Excel
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        partial.unlink(missing_ok=True)


def printable(text: str) -> str:
    """Escape the characters that a terminal would act on."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def write_csv(stream: TextIO, rows: Iterable[Sequence[object]], escape: bool = True) -> None:
    """Write rows in which no text can run as a spreadsheet formula, nor, with `escape`, act on a terminal."""
    cells = ([_cell(value, escape) for value in row] for row in rows)
    csv.writer(stream, lineterminator="\n" if escape else "\r\n").writerows(cells)


def save_csv(path: Path, rows: Iterable[Sequence[object]], encoding: str = "utf-8") -> None:
    with replacing(path) as partial, partial.open("w", encoding=encoding, newline="") as stream:
        write_csv(stream, rows)


def save_table(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """Write a workbook, or CSV that a spreadsheet opens rightly, by the file's name."""
    check_choice("kind of table to write", path.suffix.lower(), (".csv", ".xlsx"))
    held: list[IncompleteError] = []

    def all_there_are() -> Iterator[Sequence[object]]:
        try:
            yield from rows
        except IncompleteError as error:
            held.append(error)

    with replacing(path) as partial:
        if path.suffix.lower() == ".xlsx":
            _write_workbook(partial, all_there_are())
        else:  # the byte-order mark tells Excel the encoding
            with partial.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as stream:
                write_csv(stream, all_there_are(), escape=False)
    if held:
        raise held[0]


def fill_cell(cell: Any, value: object) -> Any:
    """Put a value in a workbook's cell. A text stays one, even if it looks like a formula."""
    cell.value = _NOT_XML.sub(lambda match: printable(match[0]), value) if isinstance(value, str) else value
    if isinstance(value, str):
        cell.data_type = "s"
    return cell


def _write_workbook(path: Path, rows: Iterable[Sequence[object]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    try:
        for count, row in enumerate(rows):
            if count == _SHEET_ROWS:
                raise StriateError(f"A sheet holds at most {_SHEET_ROWS:,} rows. Write a .csv file instead.")
            sheet.append([fill_cell(WriteOnlyCell(sheet), value) for value in row])
    finally:
        book.save(path)  # which also removes the sheet's temporary file


def _cell(value: object, escape: bool) -> object:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, str):
        return "'" * bool(_FORMULA.match(value)) + (printable(value) if escape else value)
    return value
