"""Which columns of a table hold the texts and the labels, and which of its rows are filled in."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from statistics import median
from typing import Any, Self

from striate.data.images import names_image
from striate.data.labels import Labels, class_name, without_point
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


@dataclass(frozen=True)
class Columns:
    """By heading or by number from 1: the columns that the user chose, or that a table was read by."""

    path: str | None = None
    label: str | None = None
    sheet: str | None = None
    label_separator: str | None = None
    text: Sequence[str] = ()
    usual: Columns | None = None  # the training data's, for where the user has not chosen
    classes: Collection[str] = ()  # the training data's

    @classmethod
    def of(
        cls, table: Table, headed: bool, label: int | None, text: Sequence[int] = (), path: int | None = None
    ) -> Self:
        """These columns of a table: by heading where that tells them, else by number."""

        def title(column: int) -> str:
            name = table.header.cell(column)
            return name if headed and name and chosen(table, name) == [column] else str(column + 1)

        files, labels = (None if column is None else title(column) for column in (path, label))
        return cls(files, labels, text=tuple(map(title, text)))

    def header_names(self) -> list[str]:
        """The names that the header of a table of texts may be known by."""
        listed = [name for names in self.text for name in (names, *names.split(","))]
        names = [*(listed or TEXT_NAMES), *([self.label] if self.label else LABEL_NAMES)]
        return [name for name in names if not name.isdigit()] + (
            self.usual.header_names() if self.usual else []
        )

    def settled(self, table: Table, headings: Collection[str] = TEXT_NAMES) -> Self:
        """With the usual columns in place of choices not made.

        A column's number means little in a table that has one of `headings`, or its samples elsewhere.
        """
        usual = self.usual or NO_COLUMNS
        texts = _parts(table, usual.text)
        moved = _headed(table, headings) or _has_moved(table, texts, usual.path)
        some_named = table.named([name for name in texts if not name.isdigit()])  # then the rest are missed

        def kept(name: str | None) -> str | None:
            return name if name and (table.named([name]) if moved else chosen(table, name)) else None

        return replace(
            self,
            path=self.path or kept(usual.path),
            text=self.text or (usual.text if some_named or all(map(kept, texts)) else ()),
            label=self.label or kept(usual.label),
        )

    def is_label(self, cell: str) -> bool:
        """Whether a cell holds classes that are known."""
        names = set(map(without_point, _labels(cell, self.label_separator)))
        return bool(names) and names <= set(map(without_point, self.classes))

    def check_label(self, table: Table, column: int, headed: bool) -> None:
        """Refuse a stand-in for the training data's column of labels, unless it names the classes."""
        name = (self.usual or NO_COLUMNS).label
        if (
            self.label
            or not (headed and name)
            or name.isdigit()
            or column in table.named([name, *LABEL_NAMES])
        ):
            return
        if _is_numeric(values := table.values(column)) or not _mostly(self.is_label, values):
            raise StriateError(
                f"{table.path} lacks the training data's column '{name}'. Leave the file out, or name its "
                f"labels with --label; the columns are: {listing(filter(None, table.header.cells), 30)}."
            )

    def stored(self) -> dict[str, object]:
        """For a model file's header."""
        return {"text": self.text, "label": self.label} | ({"path": self.path} if self.path else {})

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        path, label = (str(stored.get(key) or "") or None for key in ("path", "label"))
        return cls(path, label, text=tuple(map(str, stored.get("text", ()))))


NO_COLUMNS = Columns()


def as_list(names: str | Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def text_columns(table: Table, names: Sequence[str]) -> list[int]:
    """The columns that the user named, else the one with a usual name, else the one that holds prose."""
    if names:
        return [table.one_of(chosen(table, part), "texts", "--text", part) for part in _parts(table, names)]
    labels = table.named(LABEL_NAMES)
    others = [c for c in _filled_columns(table) if c not in labels and not _is_numeric(table.values(c))]
    prose = [column for column in others if is_prose(table.values(column))]
    return [table.one_of(_headed(table, TEXT_NAMES) or prose or others, "texts", "--text")]


def pair_columns(table: Table, label: str | None, usual: list[int]) -> list[int]:
    """The columns of words: the `usual` two, the only two, or those that mostly have several words a cell."""
    labels = table.named([label] if label else LABEL_NAMES)
    words = [c for c in table.columns if c not in labels and _mostly(_has_letters, table.values(c))]
    prose = [column for column in words if _mostly(_is_wordy, table.values(column))]
    if len(usual) == 2 and all(
        c in prose or (c in words and _mostly_distinct(table.values(c))) for c in usual
    ):
        return usual
    return words if len(words) == 2 else prose


def image_columns(table: Table) -> list[int]:
    return [column for column in table.columns if any(map(names_image, table.values(column)))]


def label_column(table: Table, name: str | None, taken: Collection[int]) -> int:
    """The column that the user named, else the one with a usual name, else the one whose values recur."""
    if name:
        return table.one_of(chosen(table, name), "labels", "--label", name)
    others = [column for column in _filled_columns(table) if column not in taken]
    named = [column for column in table.named(LABEL_NAMES) if column not in taken]
    recurring = [column for column in others if not _mostly_distinct(table.values(column))]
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


def has_header(table: Table, header_names: Collection[str], label: int | None, columns: Columns) -> bool:
    """A first row is data if it has no expected name, but a known label or a cell like those below."""
    if _headed(table, header_names) or not table.header.line:
        return True
    if label is not None:
        return not ((cell := table.header.cell(label)) in table.values(label) or columns.is_label(cell))
    cells = [(table.header.cell(column), table.values(column)) for column in _filled_columns(table)]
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


def _headed(table: Table, names: Collection[str]) -> list[int]:
    """The columns with one of the names, but for one where that is a class: "question", or "review"."""

    def is_class(column: int) -> bool:
        below = [row.cell(column) for row in table.sample if row.cells != table.header.cells]
        return table.header.cell(column) in below and not _mostly_distinct(below)

    return [column for column in table.named(names) if not is_class(column)]


def _has_moved(table: Table, texts: Sequence[str], path: str | None) -> bool:
    """Whether a numbered column lacks the texts or files that the table has in another."""

    def cells(names: Iterable[str]) -> list[list[str]]:
        return [table.values(column) for name in names if name.isdigit() for column in chosen(table, name)]

    if path:
        return any(not any(map(names_image, files)) for files in cells([path])) and bool(image_columns(table))
    misfit = any(_is_numeric(values) or not _mostly_distinct(values) for values in cells(texts))
    return misfit and any(is_prose(table.values(column)) for column in _filled_columns(table))


def _parts(table: Table, names: Sequence[str]) -> list[str]:
    """Commas separate names, except in the name of a column."""
    return [part for name in names for part in ([name] if table.named([name]) else name.split(","))]


def chosen(table: Table, name: str) -> list[int]:
    """A column by its number from 1, or by its name."""
    numbers = [str(column + 1) for column in table.columns]
    return [numbers.index(name)] if name in numbers else table.named([name])


def _filled_columns(table: Table) -> list[int]:
    """The columns with a heading and values. An index column has no heading."""
    return [column for column, name in enumerate(table.header.cells) if name and table.values(column)]


def _mostly(holds: Callable[[str], bool], values: list[str]) -> bool:
    return 2 * sum(map(holds, values)) > len(values)


def _mostly_distinct(values: list[str]) -> bool:
    return 2 * len(set(values)) > len(values)


def _is_numeric(values: list[str]) -> bool:
    return not any(cell.strip("0123456789.,+-") for cell in values)


def is_prose(values: list[str]) -> bool:
    return _mostly_distinct(values) and _mostly(_is_wordy, values)


def _is_wordy(cell: str) -> bool:
    """Whether it has several words, or a script without spaces."""
    return _has_letters(cell) and (" " in cell or not cell.isascii())


def _has_letters(cell: str) -> bool:
    return any(map(str.isalpha, cell))
