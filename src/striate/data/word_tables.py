"""Tables with a word in each row, or with a sentence's list of words."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Self

from striate.data.columns import (
    LABEL_NAMES,
    NO_COLUMNS,
    TEXT_NAMES,
    Columns,
    data_rows,
    has_header,
    is_prose,
    label_column,
    text_columns,
)
from striate.data.table_formats import rough_cells
from striate.data.tables import (
    HEADER_ROWS,
    LIST_SEPARATOR,
    TABLE_SUFFIXES,
    Row,
    Table,
    is_heading,
    read_table,
)
from striate.data.text_files import first_lines
from striate.errors import StriateError

_WORD_NAMES = ("word", "words", "token", "tokens")
_TAG_NAMES = (*LABEL_NAMES, "ner", "ner_tag", "ner_tags")
_SENTENCE_NAMES = ("sentence", "sentence_id", "sentence_idx", "sentence_no", "sentence_number", "sent_id")
PLAIN_SUFFIXES = (".txt", ".tsv")  # which CoNLL files have too
_SPAN_TAG = re.compile(r"o|\w-.+")


@dataclass(frozen=True)
class WordTable:
    table: Table
    columns: Columns
    names: list[str]  # that its header may be known by

    @classmethod
    def open(cls, path: Path, columns: Columns) -> Self | None:
        """None if the file is no table: plain text is one only if it has headings."""
        suffix = path.suffix.lower()
        if suffix not in TABLE_SUFFIXES or (suffix in PLAIN_SUFFIXES and not _has_headings(path, columns)):
            return None
        names = [*columns.header_names(), *_WORD_NAMES]
        return cls(read_table(path, names, columns.sheet), columns, names)

    @cached_property
    def headed(self) -> bool:
        return has_header(self.table, self.names, None, self.columns)

    def rows(self) -> Iterator[Row]:
        return data_rows(self.table, self.headed, self.names)

    @property
    def has_words(self) -> bool:
        """As opposed to running text, beside which a column called `words` may be a count or a keyword."""
        table, usual = self.table, (self.columns.usual or NO_COLUMNS).text
        if not self.columns.text and set(table.named(TEXT_NAMES)) - set(table.named(_SENTENCE_NAMES)):
            return False
        names = [*_WORD_NAMES, *(name for name in usual if name.casefold() not in TEXT_NAMES)]
        found = [
            table.values(column)
            for column in self._candidates()
            if column in table.named(names) or not (self.headed or is_prose(table.values(column)))
        ]
        return any(not all(map(str.isdecimal, cells)) and not _are_spaced(cells) for cells in found)

    @cached_property
    def word_column(self) -> int:
        column = self.table.one_of(self._candidates(), "words", "--text")
        if _are_spaced(self.table.values(column)):
            raise StriateError(
                f"{self.table.path} has several words to a cell. Give each word a row, or save the lists "
                "as JSON Lines or Parquet."
            )
        return column

    def tag_column(self) -> int:
        table, name, words = self.table, self.columns.settled(self.table).label, self.word_column
        if not name and len(named := table.named(_TAG_NAMES)) == 1:
            return named[0]
        if (tags := label_column(table, name, [words, *table.named(_SENTENCE_NAMES)])) == words:
            raise StriateError("The column of tags cannot hold the words. Check --text and --label.")
        return tags

    def titles(self) -> Columns:
        return Columns.of(self.table, self.headed, self.tag_column(), [self.word_column])

    def sentences(self, rows: Iterable[Row]) -> Iterator[list[Row]]:
        """A sentence ends with a row of lists, at an empty row, or before the next sentence's number."""
        words, sentence, current = self.word_column, list[Row](), ""
        numbers = [
            column for column in self.table.named(_SENTENCE_NAMES) or self._counters() if column != words
        ]
        for row in rows:
            number = (row.cell(numbers[0]) if numbers else "") or current
            follows = number == current if numbers else sentence and row.line == sentence[-1].line + 1
            if sentence and (not follows or row.cell(words).startswith(LIST_SEPARATOR)):
                yield sentence
                sentence = []
            sentence.append(row)
            current = number
        yield sentence

    def words(self, rows: Iterable[Row]) -> list[str]:
        return [word for row in rows for word in items(row.cell(self.word_column))]

    def _counters(self) -> list[int]:
        """The columns that count the sentences, whatever their headings, where no empty row parts them."""
        table, ours = self.table, self.table.named([*_TAG_NAMES, *filter(None, [self.columns.label])])
        if any(later.line > row.line + 1 for row, later in pairwise(table.sample)):
            return []
        return [column for column in table.columns if column not in ours and _count_up(table.values(column))]

    def _candidates(self) -> list[int]:
        text = self.columns.settled(self.table).text
        return text_columns(self.table, text) if text else self.table.named(_WORD_NAMES)


def _are_spaced(cells: list[str]) -> bool:
    return 2 * sum(" " in cell and LIST_SEPARATOR not in cell for cell in cells) > len(cells)


def _count_up(cells: list[str]) -> bool:
    """Whether they are numbers that stay, and then rise by 1."""
    return all(map(str.isdecimal, cells)) and {int(b) - int(a) for a, b in pairwise(cells)} == {0, 1}


def _has_headings(path: Path, columns: Columns) -> bool:
    """Headings of words and of tags together make a header, even below a title.

    That of words is enough on the first line, unless a span's tag or one that recurs is beside it:
    a CoNLL file may start with the word "word".
    """
    lines = [line.casefold() for line in first_lines(path)]
    chosen = [*columns.text, *(columns.usual or NO_COLUMNS).text]
    words = {*_WORD_NAMES, *(name.casefold() for name in chosen if not name.isdigit())}
    for cells in (set(rough_cells(line)) for line in lines[:HEADER_ROWS]):
        if (
            cells & words
            and (cells - words) & {*_TAG_NAMES, *_SENTENCE_NAMES}
            and all(map(is_heading, cells))
        ):
            return True
    first, *below = (rough_cells(line, "\t") for line in lines or [""])
    tags = {cell for cells in below for cell in cells[1:]}
    are_tags = any(cell in tags or _SPAN_TAG.fullmatch(cell) for cell in first[1:])
    return len(first) > 1 and not words.isdisjoint(first) and not are_tags


def items(cell: str) -> list[str]:
    """Those of a list, or else the cell alone."""
    return cell.removeprefix(LIST_SEPARATOR).split(LIST_SEPARATOR)
