"""Sentences with a tag for each word: from CoNLL columns, a table or lists."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from striate.data.columns import Columns
from striate.data.conll import read_columns
from striate.data.corpus import Corpus, Strings, numbered, strings
from striate.data.folders import user_path
from striate.data.labels import class_name
from striate.data.sources import Data
from striate.data.spans import misfit
from striate.data.split_files import read_splits, split_paths
from striate.data.tables import Row
from striate.data.word_tables import WordTable, items
from striate.errors import StriateError, listing
from striate.models.collobert import MOST_WORDS

log = logging.getLogger(__name__)


def open_tagged(data: Data, columns: Columns) -> dict[str, Corpus]:
    """Read the splits that `data` has. A sample's texts are its words, and its labels their tags."""
    if isinstance(data, tuple):
        return {"train": _from_lists(*map(list, data))}
    return read_splits(_read, split_paths(user_path(data)), columns)


def _read(path: Path, columns: Columns) -> Corpus:
    table = WordTable.open(path, columns)
    names, texts, labels, first_lines = [], [], [], dict[str, int]()
    for rows in _table_sentences(table) if table else read_columns(path, columns, tagged=True):
        _check_length(len(rows), f"{path}, line {rows[0].line}")
        words, tags = zip(*(row.cells for row in rows), strict=True)
        names.append(f"{path.name}:{rows[0].line}")
        texts.append(words)
        labels.append(tags)
        for row in rows:
            first_lines.setdefault(row.cells[1], row.line)
    if not names:
        raise StriateError(f"No row of {path} has a word and its tag.")
    places = {tag: f"{path}, line {line}" for tag, line in first_lines.items()}
    # CoNLL's defaults follow each file's shape, so only the user's own numbers are kept.
    titles = table.titles() if table else Columns(label=columns.label, text=columns.text)
    return replace(_corpus(names, texts, labels, places), columns=titles)


def _table_sentences(source: WordTable) -> Iterator[list[Row]]:
    """As `read_columns` gives them. A sentence that has no tags yet is left out."""
    path, words, tags, untagged = source.table.path, source.word_column, source.tag_column(), []
    for rows in source.sentences(source.rows()):
        if not any(any(items(row.cell(tags))) for row in rows):
            untagged.append(rows[0].line)
            continue
        sentence = []
        for row in rows:
            lists = items(row.cell(words)), items(row.cell(tags))
            if len(lists[0]) != len(lists[1]) or not all(chain(*lists)):
                raise StriateError(f"{path}, line {row.line}: each word needs a tag, and each tag a word.")
            sentence += [Row(row.line, list(pair)) for pair in zip(*lists, strict=True)]
        yield sentence
    if untagged:
        log.warning(
            "%s: sentences without tags are left out (%d): line %s", path, len(untagged), listing(untagged)
        )


def _from_lists(sentences: list[Sequence[str]], tags: list[Sequence[str]]) -> Corpus:
    names, texts, labels, places = numbered(sentences, tags), [], [], dict[str, str]()
    for name, words, row in zip(names, sentences, tags, strict=True):
        texts.append(strings(words, name))
        _check_length(len(texts[-1]), f"Sample {name}")
        labels.append(strings(row, name, len(texts[-1])))
        for tag in labels[-1]:
            places.setdefault(tag, f"Sample {name}")
    return _corpus(names, texts, labels, places)


def _check_length(count: int, place: str) -> None:
    if not 0 < count <= MOST_WORDS:
        raise StriateError(
            f"{place}: a sentence has {count:,} words, and must have from 1 to {MOST_WORDS:,}. "
            "In a file, a blank line ends each sentence."
        )


def _corpus(names: list[str], texts: list[Strings], labels: list[Strings], places: dict[str, str]) -> Corpus:
    """`places` says where each tag is first found."""
    spelled = {tag: class_name(tag) for tag in places}
    places = {spelled[tag]: place for tag, place in reversed(places.items())}
    labels = [tuple(map(spelled.__getitem__, row)) for row in labels]
    if "" in places:
        raise StriateError(f"{places['']}: a tag is empty.")
    if odd := misfit(Counter(chain.from_iterable(labels))):
        raise StriateError(
            f"{places[odd]}: the tag '{odd}' is not like the others, which are O, B-TYPE or I-TYPE."
        )
    return Corpus.of(names, texts, labels)
