"""Tables with a word in each row, or with a sentence's list of words."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Self

from striate.data.columns import LABEL_NAMES, NO_COLUMNS, TEXT_NAMES, Columns, label_column, text_columns
from striate.data.tables import HEADER_ROWS, LIST_SEPARATOR, TABLE_SUFFIXES, Row, Table, read_table
from striate.data.text_files import read_lines
from striate.errors import StriateError

_WORD_NAMES = ("word", "words", "token", "tokens")
_TAG_NAMES = (*LABEL_NAMES, "ner", "ner_tag", "ner_tags")
_SENTENCE_NAMES = ("sentence", "sentence_id", "sentence_idx", "sent_id")
_PLAIN_SUFFIXES = (".txt", ".tsv")  # which CoNLL files have too
_SAMPLE_LINES = 500
_SPAN_TAG = re.compile(r"o|\w-.+")


@dataclass(frozen=True)
class WordTable:
    table: Table
    columns: Columns

    @classmethod
    def open(cls, path: Path, columns: Columns) -> Self | None:
        """None if the file is no table: plain text is one only if it has headings."""
        suffix = path.suffix.lower()
        if suffix not in TABLE_SUFFIXES or (suffix in _PLAIN_SUFFIXES and not _has_headings(path, columns)):
            return None
        return cls(read_table(path, [*columns.header_names(), *_WORD_NAMES], columns.sheet), columns)

    @property
    def has_words(self) -> bool:
        """As opposed to running text, beside which a column called `words` may be a count or a keyword."""
        table, usual = self.table, (self.columns.usual or NO_COLUMNS).text
        if not self.columns.text and set(table.named(TEXT_NAMES)) - set(table.named(_SENTENCE_NAMES)):
            return False
        names = [*_WORD_NAMES, *(name for name in usual if name.casefold() not in TEXT_NAMES)]
        found = set(table.named(names)).intersection(self._candidates())
        return any(not row.cell(column).isdecimal() for column in found for row in table.sample)

    @cached_property
    def word_column(self) -> int:
        return self.table.one_of(self._candidates(), "words", "--text")

    def tag_column(self) -> int:
        table, name, words = self.table, self.columns.settled(self.table).label, self.word_column
        if not name and len(named := table.named(_TAG_NAMES)) == 1:
            return named[0]
        if (tags := label_column(table, name, [words, *table.named(_SENTENCE_NAMES)])) == words:
            raise StriateError("The column of tags cannot hold the words. Check --text and --label.")
        return tags

    def titles(self) -> Columns:
        return Columns.of(self.table, True, self.tag_column(), [self.word_column])

    def sentences(self, rows: Iterable[Row]) -> Iterator[list[Row]]:
        """A sentence ends with a row of lists, at an empty row, or before the next sentence's number."""
        words, sentence, current = self.word_column, list[Row](), ""
        numbers = [column for column in self.table.named(_SENTENCE_NAMES) if column != words]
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

    def _candidates(self) -> list[int]:
        text = self.columns.settled(self.table).text
        return text_columns(self.table, text) if text else self.table.named(_WORD_NAMES)


def _has_headings(path: Path, columns: Columns) -> bool:
    """Headings of words and of tags together make a header, even below a title.

    That of words is enough on the first line, unless a span's tag or one that recurs is beside it:
    a CoNLL file may start with the word "word".
    """
    lines = [line.casefold() for line in islice(read_lines(path), _SAMPLE_LINES)]
    chosen = [*columns.text, *(columns.usual or NO_COLUMNS).text]
    words = {*_WORD_NAMES, *(name.casefold() for name in chosen if not name.isdigit())}
    for cells in (set(_cells(line, "[\t,;|]")) for line in lines[:HEADER_ROWS]):
        if cells & words and (cells - words) & {*_TAG_NAMES, *_SENTENCE_NAMES}:
            return True
    first, *below = (_cells(line, "\t") for line in lines or [""])
    tags = {cell for cells in below for cell in cells[1:]}
    are_tags = any(cell in tags or _SPAN_TAG.fullmatch(cell) for cell in first[1:])
    return len(first) > 1 and not words.isdisjoint(first) and not are_tags


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip(' "') for cell in re.split(separator, line)]


def items(cell: str) -> list[str]:
    """Those of a list, or else the cell alone."""
    return cell.removeprefix(LIST_SEPARATOR).split(LIST_SEPARATOR)
