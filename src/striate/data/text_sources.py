"""Labelled texts from tables, fastText's lines, class folders and lists."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from striate.data.columns import (
    Columns,
    data_rows,
    filled_in,
    has_header,
    label_column,
    read_labels,
    text_columns,
)
from striate.data.folders import OTHER_TASKS
from striate.data.labels import Labels, class_name
from striate.data.samples import Samples
from striate.data.sources import Data, open_class_folders
from striate.data.split_files import read_splits, split_tables
from striate.data.tables import TABLE_SUFFIXES, Row, read_table
from striate.data.text_files import detect_encoding, first_lines, read_lines
from striate.data.text_set import TextSet
from striate.errors import StriateError, listing

log = logging.getLogger(__name__)

LABEL_PREFIX = "__label__"


def open_text_splits(data: Data, columns: Columns) -> dict[str, TextSet]:
    """Read the splits that `data` has. Data that has none of its own is all "train"."""
    if isinstance(data, tuple):
        return {"train": _from_lists(*data)}
    path = Path(data).expanduser()
    if not path.exists():
        raise StriateError(f"{path} does not exist.")
    if not path.is_dir():
        return {"train": _read_file(path, columns)}
    if files := split_tables(path, columns):
        return read_splits(_read_file, files, columns)
    return {split: _read_class_files(files, path) for split, files in open_class_folders(path).items()}


def has_label_lines(path: Path) -> bool:
    """Whether a file is in fastText's format."""
    if path.suffix.lower() in set(TABLE_SUFFIXES) - {".txt"}:  # a table's labels may keep the prefix
        return False
    return any(LABEL_PREFIX in line for line in first_lines(path))


def without_labels(line: str) -> str:
    if LABEL_PREFIX not in line:
        return line
    return " ".join(word for word in line.split() if not word.startswith(LABEL_PREFIX))


def joined(row: Row, columns: Sequence[int]) -> str:
    return "\n".join(filter(None, map(row.text, columns)))


def _read_file(path: Path, columns: Columns) -> TextSet:
    if has_label_lines(path):
        return _read_label_lines(path)
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise StriateError(
            f"{path} is not labelled text. Give a table ({listing(TABLE_SUFFIXES)}), lines with "
            f"{LABEL_PREFIX} in front, or a folder of class folders."
        )
    table = read_table(path, columns.header_names(), columns.sheet)
    names, settled = columns.header_names(), columns.settled(table)
    try:
        texts = text_columns(table, settled.text)
        column = label_column(table, settled.label, texts)
    except StriateError as error:
        if columns.usual or columns.text or columns.label:  # the task is not in doubt
            raise
        raise StriateError(f"{error} {OTHER_TASKS}") from None
    if column in texts:
        raise StriateError("The column of labels cannot also be a column of texts. Check --text and --label.")
    if len(table.header.cells) > len(texts) + 1:
        chosen = listing(map(table.header.cell, texts)), table.header.cell(column)
        log.info("%s: the texts are taken from '%s', and the labels from '%s'.", path, *chosen)
    headed = has_header(table, names, column, columns)
    columns.check_label(table, column, headed)
    rows = filled_in(list(data_rows(table, headed, names)), texts, "a text", path)
    rows, labels, multi_label = read_labels(rows, column, columns, path)
    places = [f"{path.name}:{row.line}" for row in rows]
    samples = TextSet.of(places, [joined(row, texts) for row in rows], labels, multi_label)
    return replace(samples, columns=Columns.of(table, headed, column, texts))


def _read_label_lines(path: Path) -> TextSet:
    rows = []
    for line, text in enumerate(read_lines(path), 1):
        if words := text.split():
            names = {class_name(w.removeprefix(LABEL_PREFIX)) for w in words if w.startswith(LABEL_PREFIX)}
            rows.append(Row(line, [without_labels(text), " ".join(sorted(names - {""}))]))
    rows = filled_in(filled_in(rows, [1], "a label", path), [0], "a text", path)
    labels = [tuple(row.cell(1).split()) for row in rows]
    multi_label = any(len(names) > 1 for names in labels)
    return TextSet.of([f"{path.name}:{r.line}" for r in rows], [r.cell(0) for r in rows], labels, multi_label)


def _read_class_files(files: Samples, root: Path) -> TextSet:
    texts = {index: text for index, name in enumerate(files.names) if (text := read_document(Path(name)))}
    left_out = [name for index, name in enumerate(files.names) if index not in texts]
    if not texts:
        raise StriateError(f"No file in {root} holds plain text.")
    if left_out:
        log.warning(
            "Files that are empty or not plain text are left out (%d): %s", len(left_out), listing(left_out)
        )
    names, labels = [files.names[i] for i in texts], [files.labels[i] for i in texts]
    return TextSet.of(names, list(texts.values()), labels, unreadable=len(left_out))


def read_document(path: Path) -> str | None:
    """All of a file as one text, or None if it is not text."""
    content = path.read_bytes()
    encoding = detect_encoding(content)
    return content.decode(encoding, "replace").strip() if encoding else None


def _from_lists(texts: Iterable[Any], labels: Iterable[Any]) -> TextSet:
    texts, labels = list(texts), list(labels)
    if len(texts) != len(labels):
        raise StriateError(f"There are {len(texts):,} texts but {len(labels):,} labels.")
    if odd := [index for index, text in enumerate(texts) if not isinstance(text, str)]:
        raise StriateError(f"These texts are not strings: number {listing(odd)}.")
    if odd := [index for index, label in enumerate(labels) if label is None or label != label]:
        raise StriateError(f"These texts have no label: number {listing(odd)}.")
    several = [isinstance(label, list | tuple | set) for label in labels]
    sets = [label if listed else [label] for label, listed in zip(labels, several, strict=True)]
    names: list[Labels] = [tuple(sorted({class_name(str(name)) for name in each})) for each in sets]
    return TextSet.of([str(index) for index in range(len(texts))], texts, names, any(several))
