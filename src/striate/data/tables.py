"""Tables (CSV, TSV, JSON Lines, xlsx, Parquet) as numbered rows of strings."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from striate.data.table_formats import (
    open_workbook,
    read_json_lines,
    read_parquet,
    read_separated,
    visible_sheets,
)
from striate.data.text_files import TextFile
from striate.errors import StriateError, listing

log = logging.getLogger(__name__)

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".xlsx", ".parquet")
LIST_SEPARATOR = "\x1f"  # between the items of a cell that was a list in JSON or Parquet
HEADER_ROWS = 20  # how far down a header may be
_SAMPLE_ROWS = 500  # that the header and the columns are told from


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class Table:
    path: Path
    sheet: str | None
    header: Row
    sample: list[Row]  # the first rows below the header
    rows: Iterator[Row]  # all of them, read as they are asked for

    @property
    def columns(self) -> range:
        return range(len(self.header.cells))

    def values(self, column: int) -> list[str]:
        """The sample's cells that are filled in."""
        return [cell for row in self.sample if (cell := row.cell(column))]

    def named(self, names: Collection[str]) -> list[int]:
        """Return the columns that have one of the names, in any letter case."""
        wanted = {_key(name) for name in names}
        return [column for column, name in enumerate(self.header.cells) if _key(name) in wanted]

    def one_of(self, columns: list[int], content: str, option: str, name: str | None = None) -> int:
        """Return the only candidate, or ask the user to choose. `name` is a choice made already."""
        if len(columns) == 1:
            return columns[0]
        if name:
            found = "several columns" if columns else "no column"
            problem = f"{self.path} has {found} called '{name}'. Check {option}"
        else:
            problem = f"Cannot tell which column of {self.path} holds the {content}. Name it with {option}"
        raise StriateError(f"{problem}; the columns are: {listing(filter(None, self.header.cells), 30)}.")


def read_table(path: Path, header_names: Collection[str], sheet: str | None = None) -> Table:
    """Open a table. Its header is the first full row, or an earlier or later one with an expected name."""
    expected = {_key(name) for name in header_names}
    records: Iterable[tuple[int, Iterable[object]]]
    match path.suffix.lower():
        case ".xlsx":
            sheet, values = _read_sheet(path, sheet, expected)
            records = enumerate(values, 1)
        case ".parquet":
            records = enumerate(read_parquet(path))
        case ".jsonl" | ".ndjson":
            records = read_json_lines(TextFile.open(path))
        case _:
            records = read_separated(TextFile.open(path))
    rows = (row for line, cells in records if any((row := Row(line, [*map(_text, cells)])).cells))
    first = list(islice(rows, _SAMPLE_ROWS))
    if len(first) < 2:
        raise StriateError(f"{path} has no rows below a header.")
    if start := _find_header(first, expected):
        log.info(
            "%s: the header is taken from line %d, and what is above it left out.", path, first[start].line
        )
    header, sample = first[start], first[start + 1 :]
    return Table(path, sheet, header, sample, _checked(chain(sample, rows), header, expected, path))


def _find_header(rows: list[Row], expected: set[str]) -> int:
    width = Counter(_filled(row.cells) for row in rows).most_common(1)[0][0]
    # A name that recurs in its column, other than in a repeated header, is a value: a class called "review".
    uses = Counter(cell for cells in {tuple(row.cells) for row in rows} for cell in enumerate(cells))

    def merit(index: int) -> tuple[int, bool]:
        cells = rows[index].cells
        names = (name for column, name in enumerate(cells) if uses[column, name] == 1 or not index)
        return _matches(names, expected), _filled(cells) >= width

    return max(range(min(len(rows) - 1, HEADER_ROWS)), key=merit)


def _checked(rows: Iterable[Row], header: Row, expected: set[str], path: Path) -> Iterator[Row]:
    for row in rows:
        if any(row.cells[len(header.cells) :]):
            raise StriateError(
                f"{path}, line {row.line}: more cells than the header has. Put quotes round a cell "
                "that holds the separator."
            )
        if row.cells != header.cells or not _matches(header.cells, expected):  # a header may be repeated
            yield row


def _read_sheet(path: Path, sheet: str | None, expected: set[str]) -> tuple[str, list[tuple[object, ...]]]:
    sheets = {name: list(page.values) for name, page in visible_sheets(open_workbook(path)).items()}
    filled = [name for name, rows in sheets.items() if len(rows) > 1]
    headed = [name for name in filled if any(_matches(row, expected) for row in sheets[name][:HEADER_ROWS])]
    chosen = [sheet] if sheet and sheet in sheets else headed or filled or list(sheets)[:1]
    if len(chosen) != 1 and sheet:
        raise no_such_sheet(path, sheet, sheets)
    if len(chosen) != 1:
        raise StriateError(f"Choose a sheet of {path} with --sheet: {listing(sheets)}.")
    if sheet and sheet not in sheets:  # it is another input's
        log.info("%s has no sheet called '%s', so '%s' is read.", path, sheet, chosen[0])
    return chosen[0], sheets[chosen[0]]


def no_such_sheet(path: Path, sheet: str, sheets: Iterable[str]) -> StriateError:
    return StriateError(f"{path} has no sheet called '{sheet}'. Check --sheet; it has: {listing(sheets)}.")


def _text(value: object) -> str:
    if isinstance(value, list):
        return LIST_SEPARATOR + LIST_SEPARATOR.join(map(_text, value))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None or value != value else str(value).strip()  # NaN marks a gap


def _matches(cells: Iterable[object], expected: set[str]) -> int:
    return len(expected & {_key(_text(cell)) for cell in cells})


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _key(name: str) -> str:
    return "".join(filter(str.isalnum, name)).casefold() or name
