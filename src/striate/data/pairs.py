"""Tables with two texts in each row, and a label if the task wants one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

from striate.data.columns import (
    LABEL_NAMES,
    NO_COLUMNS,
    TEXT_NAMES,
    Columns,
    data_rows,
    filled_in,
    has_header,
    label_column,
    pair_columns,
    text_columns,
)
from striate.data.corpus import Corpus, Strings, numbered, strings
from striate.data.folders import is_file, user_path
from striate.data.labels import class_name
from striate.data.sources import Data
from striate.data.split_files import read_splits, split_paths
from striate.data.tables import SENTENCE_ENDS, TABLE_SUFFIXES, Row, Table, read_table
from striate.data.text_inputs import STANDARD_INPUT, read_inputs
from striate.errors import StriateError, listing

USUAL_PAIRS = (
    *(("source", "target"), ("src", "tgt"), ("src", "trg"), ("source", "translation"), ("first", "second")),
    *((f"{name} {a}", f"{name} {b}") for name in ("text", "sentence", "question") for a, b in ("12", "ab")),
    *(("premise", "hypothesis"), ("question", "answer"), ("query", "document"), ("query", "passage")),
)
VERDICTS = {
    **dict.fromkeys(("1", "1.0", "true", "yes"), True),
    **dict.fromkeys(("0", "0.0", "-1", "-1.0", "false", "no"), False),
}
_HEADINGS = (*chain.from_iterable(USUAL_PAIRS), *TEXT_NAMES, *LABEL_NAMES)
NO_LABELS = "none"
_VERDICT_NAMES = ("match", "is match", "same", "duplicate", "is duplicate", "relevant", "correct", "quality")


@dataclass(frozen=True)
class PairTable:
    table: Table
    columns: list[int]
    names: list[str]  # that its header may be known by
    choices: Columns

    @classmethod
    def open(cls, path: Path, columns: Columns, option: str = "--text A,B") -> Self:
        if not path.exists():
            raise StriateError(f"{path} does not exist.")
        if path.suffix.lower() not in TABLE_SUFFIXES:
            raise StriateError(f"{path} is not a table of pairs ({listing(TABLE_SUFFIXES)}).")
        usual = (columns.usual or NO_COLUMNS).text
        numbers = [int(name) - 1 for name in usual if name.isdecimal()]
        pairs = [usual, *USUAL_PAIRS] if len(usual) == 2 > len(numbers) else USUAL_PAIRS
        names = [*columns.header_names(), *chain.from_iterable(pairs)]
        table = read_table(path, names, columns.sheet)
        if columns.text:
            chosen = _named(table, columns.text, option)
        else:
            named = ([*table.named([first]), *table.named([second])] for first, second in pairs)
            chosen = next((found for found in named if len(found) == 2), list[int]())
            chosen = chosen or pair_columns(table, columns.settled(table, _HEADINGS).label, numbers)
        if len(set(chosen)) != 2 or len(chosen) != 2:
            raise StriateError(
                f"Cannot tell which two columns of {path} hold the texts. Name them with {option}; "
                f"the columns are: {listing(filter(None, table.header.cells), 30)}."
            )
        return cls(table, chosen, names, columns)

    def is_headed(self, label: int | None = None) -> bool:
        sentences = all(cell.endswith(SENTENCE_ENDS) for cell in self.pair(self.table.header))
        return has_header(self.table, self.names, label, self.choices) and not sentences

    def titles(self, label: int | None = None) -> Columns:
        return Columns.of(self.table, self.is_headed(label), label, self.columns)

    def rows(self, label: int | None = None) -> Iterator[Row]:
        return data_rows(self.table, self.is_headed(label), self.names)

    def pair(self, row: Row) -> Strings:
        return tuple(map(row.text, self.columns))

    def complete_rows(self, label: int | None = None) -> list[Row]:
        rows = list(self.rows(label))
        for column, content in zip(self.columns, ("a first text", "a second text"), strict=True):
            rows = filled_in(rows, [column], content, self.table.path)
        return rows if label is None else filled_in(rows, [label], "a label", self.table.path)


def _named(table: Table, names: Sequence[str], option: str) -> list[int]:
    try:
        return text_columns(table, names)
    except StriateError as error:
        raise StriateError(str(error).replace("Check --text;", f"Check {option};")) from None


def _verdicts(pairs: PairTable, others: list[int]) -> int | None:
    """The column that says which rows match. Under an unknown heading, 0 and 1 could mean anything."""
    table = pairs.table
    values = {column: set(map(str.casefold, table.values(column))) for column in others}
    binary = [column for column in others if len(values[column]) == 2 and values[column] <= VERDICTS.keys()]
    named = [column for column in table.named(_VERDICT_NAMES) if column in others]
    if len(sure := named or [column for column in binary if not pairs.is_headed(column)]) == 1:
        return sure[0]
    if named or binary:
        raise StriateError(
            f"{table.path} may say which rows match, in: {listing(map(table.header.cell, named or binary))}. "
            f"Name the column with --label, or give --label {NO_LABELS} if all rows match."
        )
    return None


@dataclass(frozen=True)
class PairReader:
    labelled: bool  # otherwise a table has labels only where it names them

    def __call__(self, data: Data, columns: Columns) -> dict[str, Corpus]:
        if isinstance(data, tuple):
            return {"train": self._from_lists(*data)}
        return read_splits(self._read, split_paths(user_path(data)), columns)

    def _read(self, path: Path, columns: Columns) -> Corpus:
        pairs = PairTable.open(path, columns)
        unlabelled = not self.labelled and (columns.label or (columns.usual or NO_COLUMNS).label) == NO_LABELS
        label = None if unlabelled else self._label(pairs, columns.settled(pairs.table, _HEADINGS).label)
        if self.labelled and label is not None:
            columns.check_label(pairs.table, label, pairs.is_headed(label))
        rows = pairs.complete_rows(label)
        titles = replace(pairs.titles(), label=NO_LABELS) if unlabelled else pairs.titles(label)
        labels = None if label is None else [(class_name(row.cell(label)),) for row in rows]
        names = [f"{path.name}:{row.line}" for row in rows]
        return replace(self._corpus(names, list(map(pairs.pair, rows)), labels), columns=titles)

    def _label(self, pairs: PairTable, name: str | None) -> int | None:
        table = pairs.table
        others = [column for column in table.columns if column not in pairs.columns]
        if self.labelled and not others:
            raise StriateError(f"{table.path} has no labels. If all rows match, use --loss ranking.")
        if not (self.labelled or name or set(table.named(LABEL_NAMES)).intersection(others)):
            return _verdicts(pairs, others)
        if (label := label_column(table, name, pairs.columns)) in pairs.columns:
            raise StriateError("The column of labels cannot hold one of the texts. Check --text and --label.")
        return label

    def _from_lists(self, pairs: Any, labels: Any) -> Corpus:
        pairs = list(pairs)
        if labels is None and not self.labelled:
            names, classes = numbered(pairs), None
        else:
            labels = list(() if labels is None else labels)
            names, classes = numbered(pairs, labels), [(class_name(str(label)),) for label in labels]
            if odd := [number for number, label in enumerate(labels) if label is None or label != label]:
                raise StriateError(f"These pairs have no label: number {listing(odd)}.")
        return self._corpus(
            names, [strings(p, name, 2) for name, p in zip(names, pairs, strict=True)], classes
        )

    def _corpus(self, names: list[str], texts: list[Strings], labels: Sequence[Strings] | None) -> Corpus:
        # For ranking, a first text's partners stay together. Otherwise a pair and its mirror image do.
        return Corpus.of(names, texts, labels, lambda p: "\0".join(sorted(p)) if self.labelled else p[0])


def read_pair_table(path: Path, columns: Columns) -> Iterator[Strings]:
    pairs = PairTable.open(path, columns)
    return map(pairs.pair, pairs.rows())


def read_pair_inputs(arguments: Sequence[str], columns: Columns) -> Iterator[Strings]:
    """The pairs in arguments: two texts, tables, or "-" for lines with a tab between the texts."""
    if len(arguments) == 2 and not any(a == STANDARD_INPUT or is_file(user_path(a)) for a in arguments):
        yield tuple(read_inputs(arguments))
        return
    for argument in arguments:
        if argument == STANDARD_INPUT:
            for line, text in enumerate(read_inputs([argument]), 1):
                if text.count("\t") != 1 and text.strip():
                    raise StriateError(f"Standard input, line {line}: not two texts with a tab between them.")
                yield tuple(text.split("\t")) if text.strip() else ("", "")
        elif is_file(path := user_path(argument)):
            yield from read_pair_table(path, columns)
        else:
            raise StriateError(f"There is no file '{argument}'. Give two texts, or a table of pairs.")
