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
SENTENCE_ENDS = tuple(".!?。")
HEADER_ROWS = 20  # how far down a header may be
_SAMPLE_ROWS = 500  # that the header and the columns are told from


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def text(self, column: int) -> str:
        """The cell, with spaces between the items of a list."""
        return self.cell(column).replace(LIST_SEPARATOR, " ").strip()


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
    if start := _find_header(first, expected) if first[0].line else 0:  # line 0 is JSON's or Parquet's keys
        message = "%s: the header is taken from line %d, and the rows above it are left out (%d)."
        log.info(message, path, first[start].line, start)
    header, sample = first[start], first[start + 1 :]
    return Table(path, sheet, header, sample, _checked(chain(sample, rows), header, expected, path))


def _find_header(rows: list[Row], expected: set[str]) -> int:
    width = Counter(_filled(row.cells) for row in rows).most_common(1)[0][0]
    # A name that recurs in its column, other than in a repeated header, is a value: a class called "review".
    uses = Counter(cell for cells in {tuple(row.cells) for row in rows} for cell in enumerate(cells))

    def is_full(index: int) -> bool:
        has_index = not rows[index].cell(0) and rows[index + 1].cell(0).isdecimal()  # as pandas writes it
        return _filled(rows[index].cells) + has_index >= width

    def follows_notes(index: int) -> bool:
        """Whether the full rows above may be notes, and this one is unlike the data."""
        row, full = rows[index], sum(map(is_full, range(index)))
        apart = full == 1 or row.line > rows[index - 1].line + 1
        unique = all(uses[column, cell] == 1 for column, cell in enumerate(row.cells) if cell)
        return not full or (apart and unique and all(map(is_heading, row.cells)))

    def merit(index: int) -> tuple[int, bool]:
        names = (
            name for column, name in enumerate(rows[index].cells) if uses[column, name] == 1 or not index
        )
        matches = _matches(names, expected)
        return matches if matches > 1 or follows_notes(index) else 0, is_full(index)

    return max(range(min(len(rows) - 1, HEADER_ROWS)), key=merit)


def is_heading(cell: str) -> bool:
    """Whether it could be one, as opposed to a sentence. "No." could."""
    return len(cell.split()) <= 3 and not (len(cell) > 3 and cell.endswith(SENTENCE_ENDS))


def _checked(rows: Iterable[Row], header: Row, expected: set[str], path: Path) -> Iterator[Row]:
    may_recur = _filled(header.cells) > 1 and _matches(header.cells, expected)  # a lone "word" may be one
    for row in rows:
        if any(row.cells[len(header.cells) :]):
            raise StriateError(
                f"{path}, line {row.line}: more cells than the header has. Put quotes round a cell "
                "that holds the separator."
            )
        if row.cells != header.cells or not may_recur:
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
    elif not sheet and len(filled) > 1:
        log.info("%s: only the sheet '%s' is read. To choose another, give --sheet.", path, chosen[0])
    return chosen[0], sheets[chosen[0]]


def no_such_sheet(path: Path, sheet: str, sheets: Iterable[str]) -> StriateError:
    return StriateError(f"{path} has no sheet called '{sheet}'. Check --sheet; it has: {listing(sheets)}.")


def _text(value: object) -> str:
    if isinstance(value, list):
        return LIST_SEPARATOR + LIST_SEPARATOR.join(map(_text, value))
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None or value != value else str(value).strip()  # NaN marks a gap


def _matches(cells: Iterable[object], expected: set[str]) -> int:
    return len(expected & {_key(_text(cell)) for cell in cells})


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _key(name: str) -> str:
    return "".join(filter(str.isalnum, name)).casefold() or name
