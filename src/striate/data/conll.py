"""CoNLL columns: a line for each word, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from pathlib import Path

from striate.data.columns import NO_COLUMNS, Columns
from striate.data.spans import marks_span
from striate.data.tables import Row
from striate.data.text_files import read_lines
from striate.errors import StriateError

_SUFFIXES = (".conll", ".conllu", ".iob", ".iob2", ".bio")
_SAMPLE = 50  # sentences that the columns are told from
_NO_WORD = re.compile(r"\s*-DOCSTART-|# [\w. ]+ =|# new(doc|par)\b|\d+[-.]\d+(\t[^\t]*){9}$")
_FIELD = re.compile(r"[^ \t]+")  # other spaces can be part of a word


def has_columns(path: Path) -> bool:
    """Tell a file of CoNLL columns from one with a sentence on each line."""
    if path.suffix.lower() in _SUFFIXES:
        return True
    sentences = list(islice(_sentences(islice(read_lines(path), 2000)), _SAMPLE))
    lines = [row.cells for rows in sentences for row in rows]
    tagged = all(len(cells) > 1 and marks_span(cells[-1]) for cells in lines)
    return len(set(map(len, lines))) == 1 and (tagged or 1 < len(sentences) < len(lines))


def read_columns(path: Path, columns: Columns, tagged: bool) -> Iterator[list[Row]]:
    """Each sentence's rows, whose cells are a word and, if `tagged`, its tag."""
    sentences = _sentences(read_lines(path))
    if not (sample := list(islice(sentences, _SAMPLE))):
        raise StriateError(f"{path} has no words.")
    width = Counter(len(row.cells) for rows in sample for row in rows).most_common(1)[0][0]
    indexed = width > 1 + tagged and all(
        row.cells[0] == str(number) for rows in sample for number, row in enumerate(rows, 1)
    )
    usual, last = columns.usual or NO_COLUMNS, 3 if indexed and width == 10 else width - 1  # CoNLL-U's UPOS
    word = _column(",".join(columns.text), ",".join(usual.text), "--text", width, default=int(indexed))
    tag = _column(columns.label, usual.label, "--label", width, default=last)
    if tagged and word == tag:
        raise StriateError(
            f"{path}, line {sample[0][0].line}: a word and its tag are needed, with a space between."
        )
    for rows in chain(sample, sentences):
        for line, cells in rows:
            if len(cells) != width:
                raise StriateError(
                    f"{path}, line {line}: {len(cells)} columns, where the other lines have {width}. "
                    "Each line holds one word and its tags."
                )
            cells[:] = (cells[word], cells[tag]) if tagged else (cells[word],)
        yield rows


def _sentences(lines: Iterable[str]) -> Iterator[list[Row]]:
    rows = (Row(line, _cells(text)) for line, text in enumerate(lines, 1) if not _NO_WORD.match(text))
    return (list(group) for filled, group in groupby(rows, lambda row: bool(row.cells)) if filled)


def _cells(text: str) -> list[str]:
    """Where there are tabs, a word may hold spaces."""
    if "\t" in text.strip():
        return [cell for part in text.split("\t") if (cell := part.strip(" "))]
    return _FIELD.findall(text) if text.strip() else []


def _column(number: str | None, usual: str | None, option: str, width: int, default: int) -> int:
    """The user's choice, else that made for training if the file is wide enough, else the default."""
    columns = {str(column + 1): column for column in range(width)}
    if number and number not in columns:
        raise StriateError(f"{option} must be a column's number, from 1 to {width}, not '{number}'.")
    return columns.get(number or usual or "", default)
