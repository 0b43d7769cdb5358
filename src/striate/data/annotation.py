"""A user's table, written again with our answers beside its own columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from itertools import chain, tee
from pathlib import Path

from striate.data.table_formats import open_workbook
from striate.data.tables import LIST_SEPARATOR, Row
from striate.data.text_inputs import TextTable
from striate.output import fill_cell, replacing, save_table

type Answering = Callable[[Iterable[Row]], Iterator[Sequence[object]]]  # headings, then each row's cells


def save_annotated(source: TextTable, answering: Answering, path: Path) -> None:
    """Write CSV or a workbook. From a workbook, a workbook keeps its other sheets, types and formats."""
    table = source.table
    rows, asked = tee(source.rows())
    answers = answering(asked)
    own = table.header.cells if source.headed else []
    taken = {name.casefold() for name in own}
    headings = [str(name) for name in next(answers)]
    while taken.intersection(headings):
        headings = [f"predicted_{name}" for name in headings]
    lines = chain([(table.header, headings)] * source.headed, zip(rows, answers, strict=True))
    width = len(table.header.cells)
    if table.sheet is None or path.suffix.lower() != ".xlsx":
        save_table(path, _joined(lines, width, source.spaced))
        return
    book = open_workbook(table.path)
    sheet = book[table.sheet]
    for row, ours in lines:
        for column, value in enumerate(ours, width + 1):
            cell = fill_cell(sheet.cell(row.line, column), value)
            cell.font = copy(sheet.cell(row.line, source.columns[0] + 1).font)
    with replacing(path) as partial:
        book.save(partial)


def _joined(
    lines: Iterable[tuple[Row, Sequence[object]]], width: int, spaced: bool
) -> Iterator[list[object]]:
    last = None
    for row, ours in lines:
        if spaced and last and row.line > last + 1:
            yield []
        yield [*(_plain(row.cell(column)) for column in range(width)), *ours]
        last = row.line


def _plain(cell: str) -> str:
    return ";".join(cell.removeprefix(LIST_SEPARATOR).split(LIST_SEPARATOR))
