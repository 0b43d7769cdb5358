"""Texts with their translations: in two files that match line by line, or in a table."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from operator import itemgetter
from pathlib import Path

from striate.data.columns import NO_COLUMNS, Columns, filled_in
from striate.data.corpus import Corpus, numbered, strings
from striate.data.folders import contents, user_path
from striate.data.pairs import USUAL_PAIRS, PairTable
from striate.data.sources import Data
from striate.data.split_files import by_split, read_splits
from striate.data.tables import TABLE_SUFFIXES, Row
from striate.data.text_files import read_lines
from striate.errors import StriateError, listing

log = logging.getLogger(__name__)

_OPTIONS = "--source and --target"


@dataclass(frozen=True)
class ParallelReader:
    """Reads splits of (source, target) texts. `source` and `target` name file suffixes or columns."""

    source: str | None = None
    target: str | None = None

    def __call__(self, data: Data, columns: Columns) -> dict[str, Corpus]:
        if isinstance(data, tuple):
            sources, targets = map(list, data)
            names = numbered(sources, targets)
            pairs = [strings(pair, name, 2) for name, *pair in zip(names, sources, targets, strict=True)]
            return {"train": Corpus.of(names, pairs, identity=itemgetter(0))}
        path = user_path(data)
        if not path.is_dir():
            return {"train": self._read(path, columns)}
        stems = {file if _is_table(file) else _bare(file).with_suffix("") for file in contents(path)[1]}
        return read_splits(self._read, by_split(path, sorted(stems)), columns)

    def _read(self, path: Path, columns: Columns) -> Corpus:
        if _is_table(path):
            pairs = self._table(path, columns)
            rows = [Row(row.line, list(pairs.pair(row))) for row in pairs.complete_rows()]
            titles = pairs.titles()
        else:
            path, translations = self._files(path, (columns.usual or NO_COLUMNS).text)
            rows = _aligned(path, translations)
            titles = Columns(text=(_language(path), _language(translations)))
        names = [f"{path.name}:{row.line}" for row in rows]
        corpus = Corpus.of(names, [tuple(row.cells) for row in rows], identity=itemgetter(0))
        return replace(corpus, columns=titles)

    def _table(self, path: Path, columns: Columns) -> PairTable:
        if bool(self.source) != bool(self.target):
            raise StriateError(f"For a table, give both {_OPTIONS}.")
        chosen = [self.source, self.target] if self.source and self.target else []
        pairs = PairTable.open(path, replace(columns, text=chosen), _OPTIONS)
        if not chosen and (titles := pairs.titles().text) != (columns.usual or NO_COLUMNS).text:
            log.info("%s: translating '%s' into '%s'. To choose, give %s.", path, *titles, _OPTIONS)
        return pairs

    def _files(self, path: Path, languages: Sequence[str]) -> tuple[Path, Path]:
        """`path` is the source's file, or the name that the two files share."""
        stem = _bare(path).with_suffix("") if path.is_file() else path
        siblings = contents(stem.parent)[1] if stem.parent.is_dir() else []
        named = ((_bare(file), file) for file in siblings if not _is_table(file))
        files = {name.suffix[1:]: file for name, file in named if name.stem == stem.name and name.suffix}
        if not files and not path.exists():
            raise StriateError(f"{path} does not exist.")
        if not files:
            raise StriateError(f"{path} is no table, and no pair of files such as train.de and train.en.")
        source, target = self.source, self.target
        if not source and not target:
            usual = (
                pair for pair in (languages, *USUAL_PAIRS) if len(pair) == 2 and files.keys() >= set(pair)
            )
            source, target = next(usual, (_language(path) if path.is_file() else None, None))
        if len(others := [name for name in files if name not in (source, target)]) == 1:
            source, target = source or others[0], target or others[0]
        if source is None or target is None or source == target or not files.keys() >= {source, target}:
            raise StriateError(
                f"Cannot tell which two files to translate between. Give their suffixes with {_OPTIONS}; "
                f"{stem} has: {listing(files)}."
            )
        return files[source], files[target]


def _is_table(path: Path) -> bool:
    """A .txt file is a table if most of its lines have a tab."""
    if path.suffix.lower() != ".txt" or not path.is_file():
        return path.suffix.lower() in TABLE_SUFFIXES
    with path.open("rb") as file:
        start = file.read(2**16)
    return 2 * start.count(b"\t") > start.count(b"\n")


def _bare(path: Path) -> Path:
    """train.de.txt stands for train.de."""
    return path.with_suffix("") if path.suffix.lower() == ".txt" else path


def _language(path: Path) -> str:
    return _bare(path).suffix[1:]


def _aligned(source: Path, target: Path) -> list[Row]:
    rows = []
    for line, texts in enumerate(zip_longest(read_lines(source), read_lines(target)), 1):
        if None in texts and any(text.strip() for text in texts if text):
            longer, shorter = (target, source) if texts[0] is None else (source, target)
            raise StriateError(
                f"{longer}, line {line}: {shorter} has ended. The two must match line by line."
            )
        if any(cells := [(text or "").strip() for text in texts]):
            rows.append(Row(line, cells))
    return filled_in(filled_in(rows, [0], "a text", source), [1], "a text", target)
