"""The records in each format of table, before any is known to be the header."""

import csv
import json
import logging
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

from striate.data.text_files import TextFile
from striate.errors import StriateError

log = logging.getLogger(__name__)

_SAMPLE_LINES = 500  # that the separator is told from
_SEPARATORS = "\t,;|"
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')

csv.field_size_limit(2**31 - 1)


def read_separated(file: TextFile) -> Iterator[tuple[int, list[str]]]:
    sample = list(islice(file.lines(), _SAMPLE_LINES))

    def split_rows(separator: str) -> int:
        """Count the first rows that this separator splits into the same number of cells."""
        quoted = csv.reader(sample, delimiter=separator)
        rows = (line.split("\t") for line in sample) if separator == "\t" else quoted
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    separator = max(_SEPARATORS, key=split_rows)
    is_tsv, first = file.path.suffix.lower() == ".tsv", "".join(sample[:1])
    if 4 * split_rows(separator) < sum(map(bool, csv.reader(sample))) or (is_tsv and separator not in first):
        separator = "\t" if is_tsv else ","  # one column, some of whose texts hold a separator
    # Programs write tab-separated files with quote marks as plain text. Then each line is a whole row.
    tabs = (line.count("\t") for line in file.lines() if line.strip())
    if separator == "\t" and len(set(dropwhile(lambda count: not count, tabs))) == 1:  # below any title
        for line, text in enumerate(file.lines(), 1):
            yield line, [_unquoted(cell.strip()) for cell in text.split("\t")]
        return
    reader = csv.reader(file.lines(), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if separator == "\t" and reader.line_num > line and any("\t" in cell for cell in cells):
                log.warning(
                    "%s: quote marks make one row of lines %d to %d.", file.path, line, reader.line_num
                )
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise StriateError(f"{file.path}, line {line}: {error}. Check the quotes.") from None


def rough_cells(line: str, separators: str = _SEPARATORS) -> list[str]:
    """Those of a line that may be a header, in a file that may be no table."""
    return [cell.strip(' "') for cell in re.split(f"[{separators}]", line)]


def _unquoted(cell: str) -> str:
    return quoted[1].replace('""', '"') if (quoted := _QUOTED.fullmatch(cell)) else cell


def read_json_lines(file: TextFile) -> Iterator[tuple[int, Iterable[object]]]:
    def records() -> Iterator[tuple[int, Mapping[str, object]]]:
        for line, text in enumerate(file.lines(), 1):
            if text.strip():
                try:
                    yield line, {**json.loads(text, parse_float=str)}
                except ValueError, TypeError, RecursionError:
                    raise StriateError(f"{file.path}, line {line}: not a JSON object.") from None

    columns = list(dict.fromkeys(name for _, record in records() for name in record))
    yield 0, columns
    for line, record in records():
        yield line, [record.get(name) for name in columns]


def read_parquet(path: Path) -> Iterator[Iterable[object]]:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            yield file.schema_arrow.names
            for batch in file.iter_batches(4096):
                yield from (record.values() for record in batch.to_pylist())
    except pyarrow.ArrowInvalid as error:
        raise StriateError(f"{path} is not a readable Parquet file: {error}") from None


def visible_sheets(book: Any) -> dict[str, Any]:
    return {page.title: page for page in book.worksheets if page.sheet_state == "visible"}


def open_workbook(path: Path, read_only: bool = False) -> Any:
    """The workbook, with each formula's last value in its place."""
    import openpyxl

    try:
        return openpyxl.load_workbook(path, read_only, data_only=True)
    except zipfile.BadZipFile, KeyError, SyntaxError:
        raise StriateError(f"{path} is not a readable xlsx workbook.") from None
