"""Which columns of a table hold the texts and the labels, and which of its rows are filled in."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from statistics import median
from typing import Any, Self

from striate.data.samples import Labels, class_name
from striate.data.tables import LIST_SEPARATOR, Row, Table
from striate.errors import StriateError, listing

log = logging.getLogger(__name__)

LABEL_NAMES = (
    *("label", "labels", "class", "classes", "class name", "category", "target", "tag", "tags"),
    *("sentiment", "intent", "topic", "标签", "类别", "分类"),
)
TEXT_NAMES = (
    *("text", "texts", "sentence", "review", "review text", "content", "comment", "message", "body"),
    *("document", "tweet", "question", "utterance", "文本", "内容", "评论"),
)


@dataclass
class Columns:
    """The user's choices, for where a table cannot be read unaided."""

    path: str | None = None
    label: str | None = None
    sheet: str | None = None
    label_separator: str | None = None
    text: Sequence[str] = ()
    usual: "Columns | None" = None  # a model's own, for where the user has not chosen and a table has them

    def header_names(self) -> list[str]:
        """The names that the header of a table of texts may be known by."""
        listed = [name for names in self.text for name in (names, *names.split(","))]
        names = [*(listed or TEXT_NAMES), *([self.label] if self.label else LABEL_NAMES)]
        return [name for name in names if not name.isdigit()] + (
            self.usual.header_names() if self.usual else []
        )

    def settled(self, table: Table) -> Self:
        """With the usual columns in place of choices not made."""
        usual, texts = self.usual or Columns(), _parts(table, self.usual.text if self.usual else ())
        # A column's number means little in a table that names its texts, or has them elsewhere.
        numbered = (
            _values(table, column) for name in texts if name.isdigit() for column in chosen(table, name)
        )
        moved = table.named(TEXT_NAMES) or (
            any(_is_numeric(cells) or not _mostly_distinct(cells) for cells in numbered)
            and any(_is_prose(_values(table, column)) for column in _filled_columns(table))
        )

        def kept(name: str | None) -> str | None:
            return name if name and (table.named([name]) if moved else chosen(table, name)) else None

        return replace(
            self,
            path=self.path or kept(usual.path),
            text=self.text or (usual.text if all(map(kept, texts)) else ()),
            label=self.label or kept(usual.label),
        )

    def remember(
        self, table: Table, headed: bool, label: int, text: Sequence[int] = (), path: int | None = None
    ) -> None:
        """The first table's columns become the usual ones: by name where that tells them, else by number."""

        def title(column: int) -> str:
            name = table.header.cell(column)
            return name if headed and name and chosen(table, name) == [column] else str(column + 1)

        files = None if path is None else title(path)
        self.usual = self.usual or Columns(files, title(label), text=[*map(title, text)])

    def stored(self) -> dict[str, object]:
        """For a model file's header."""
        return {"text": self.text, "label": self.label} | ({"path": self.path} if self.path else {})

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        path, label = (str(stored.get(key) or "") or None for key in ("path", "label"))
        return cls(path, label, text=tuple(map(str, stored.get("text", ()))))


def as_list(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def text_columns(table: Table, names: Sequence[str]) -> list[int]:
    """The columns that the user named, else the one with a usual name, else the one that holds prose."""
    if names:
        return [table.one_of(chosen(table, part), "texts", "--text", part) for part in _parts(table, names)]
    labels = table.named(LABEL_NAMES)
    others = [c for c in _filled_columns(table) if c not in labels and not _is_numeric(_values(table, c))]
    prose = [column for column in others if _is_prose(_values(table, column))]
    return [table.one_of(table.named(TEXT_NAMES) or prose or others, "texts", "--text")]


def label_column(table: Table, name: str | None, taken: Collection[int]) -> int:
    """The column that the user named, else the one with a usual name, else the one whose values recur."""
    if name:
        return table.one_of(chosen(table, name), "labels", "--label", name)
    others = [column for column in _filled_columns(table) if column not in taken]
    named = [column for column in table.named(LABEL_NAMES) if column not in taken]
    recurring = [column for column in others if not _mostly_distinct(_values(table, column))]
    return table.one_of(named or recurring or others, "labels", "--label")


def data_rows(table: Table, headed: bool, header_names: Collection[str]) -> Iterator[Row]:
    """The rows, with the first one too if it is no header."""
    if not headed:
        return chain([table.header], table.rows)
    if table.header.line and not table.named(header_names):
        say = log.warning if any(map(_is_wordy, table.header.cells)) else log.info
        say(
            "%s: line %d is taken as the header. If it is data, put one above it.",
            table.path,
            table.header.line,
        )
    return table.rows


def has_header(table: Table, header_names: Collection[str], label: int | None) -> bool:
    """A first row is data if it has no expected name, but a label that recurs or a cell like those below."""
    if table.named(header_names) or not table.header.line:
        return True
    if label is not None:
        return table.header.cell(label) not in _values(table, label)
    cells = [(table.header.cell(column), _values(table, column)) for column in _filled_columns(table)]
    if any(cell in below for cell, below in cells):
        return False
    if any(_is_numeric(below) and not _is_numeric([cell]) for cell, below in cells):
        return True
    return not any(
        len(cell.split()) > 3 or (_is_wordy(cell) and 2 * len(cell) > median(map(len, below)))
        for cell, below in cells
    )


def filled_in(rows: list[Row], columns: Sequence[int], content: str, path: Path) -> list[Row]:
    """Leave out, and count, the rows with nothing in any of the columns."""
    blank = [row.line for row in rows if not any(map(row.cell, columns))]
    if len(blank) == len(rows):
        raise StriateError(f"No row of {path} has {content}.")
    if blank:
        log.warning(
            "%s: rows without %s are left out (%d): line %s", path, content, len(blank), listing(blank)
        )
    return [row for row in rows if any(map(row.cell, columns))]


def read_labels(
    rows: list[Row], column: int, columns: Columns, path: Path
) -> tuple[list[Row], list[Labels], bool]:
    """The labelled rows, their labels, and whether a row can have several."""
    separator = columns.label_separator
    multi_label = bool(separator) or any(LIST_SEPARATOR in row.cell(column) for row in rows)
    if not multi_label:  # where a sample can have several labels, it can have none
        rows = filled_in(rows, [column], "a label", path)
        if joined := next((row.cell(column) for row in rows if {";", "|"} & set(row.cell(column))), None):
            log.warning("'%s' is taken as one class. If it is several, give --label-separator.", joined)
    return rows, [_labels(row.cell(column), separator) for row in rows], multi_label


def _labels(cell: str, separator: str | None) -> Labels:
    items = cell.replace(separator or LIST_SEPARATOR, LIST_SEPARATOR).split(LIST_SEPARATOR)
    return tuple(sorted({class_name(item) for item in items} - {""}))


def _parts(table: Table, names: Sequence[str]) -> list[str]:
    """Commas separate names, except in the name of a column."""
    return [part for name in names for part in ([name] if table.named([name]) else name.split(","))]


def chosen(table: Table, name: str) -> list[int]:
    """A column by its number from 1, or by its name."""
    numbers = [str(column + 1) for column in range(len(table.header.cells))]
    return [numbers.index(name)] if name in numbers else table.named([name])


def _filled_columns(table: Table) -> list[int]:
    """The columns with a heading and values. An index column has no heading."""
    return [column for column, name in enumerate(table.header.cells) if name and _values(table, column)]


def _values(table: Table, column: int) -> list[str]:
    return [cell for row in table.sample if (cell := row.cell(column))]


def _mostly_distinct(values: list[str]) -> bool:
    return 2 * len(set(values)) > len(values)


def _is_numeric(values: list[str]) -> bool:
    return not any(cell.strip("0123456789.,+-") for cell in values)


def _is_prose(values: list[str]) -> bool:
    return _mostly_distinct(values) and 2 * sum(map(_is_wordy, values)) > len(values)


def _is_wordy(cell: str) -> bool:
    """Whether it has several words, or a script without spaces."""
    return any(map(str.isalpha, cell)) and (" " in cell or not cell.isascii())
