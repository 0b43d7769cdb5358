"""The sentences that a user asks a tagger about."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from striate.data.columns import Columns
from striate.data.conll import has_columns, read_columns
from striate.data.folders import is_file, user_path
from striate.data.tables import TABLE_SUFFIXES
from striate.data.text_inputs import read_inputs
from striate.data.word_tables import PLAIN_SUFFIXES, WordTable

log = logging.getLogger(__name__)

type Sentence = str | Sequence[str]  # running text, or its words


def read_sentences(argument: str | os.PathLike[str], columns: Columns) -> Iterable[Sentence]:
    if is_file(path := user_path(argument)):
        if source := word_table(path, columns):
            return map(source.words, source.sentences(source.rows()))
        if is_conll(path):
            log.info("%s is read as CoNLL columns, with a word on each line.", path)
            return ([row.cells[0] for row in rows] for rows in read_columns(path, columns, tagged=False))
    return read_inputs([argument], replace(columns, usual=None))


def word_table(path: Path, columns: Columns) -> WordTable | None:
    source = WordTable.open(path, columns)
    return source if source and source.has_words else None


def is_conll(path: Path) -> bool:
    return path.suffix.lower() not in {*TABLE_SUFFIXES} - {*PLAIN_SUFFIXES} and has_columns(path)
