"""Results and tables on standard output."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from striate.output import printable

if TYPE_CHECKING:
    from striate.models import Layer

_MOST_CLASSES = 30


def show_results(results: Mapping[str, Any], verdict: str, as_json: bool) -> None:
    if as_json:
        print(json.dumps(results))
        return
    classes = [(name, figures) for name, figures in results.get("per_class", {}).items() if figures["count"]]
    if len(classes) > _MOST_CLASSES:
        print(f"The {_MOST_CLASSES} classes with the lowest recall (--json gives them all):")
        classes = sorted(classes, key=lambda entry: entry[1]["recall"])[:_MOST_CLASSES]
    rows = [(name, f"{c['precision']:.1%}", f"{c['recall']:.1%}", f"{c['count']:,}") for name, c in classes]
    if rows:
        _show_table(("Class", "Precision", "Recall", "Count"), rows, numeric=3)
    print(verdict)


def show_architectures(catalogue: Mapping[str, Any]) -> None:
    rows = [
        (name, entry.task, "yes" if getattr(entry, "weights", None) else "", entry.summary)
        for name, entry in catalogue.items()
    ]
    _show_table(("Model", "Task", "Pretrained", "Description"), rows, numeric=0)


def show_layers(layers: Sequence[Layer]) -> None:
    rows = [
        (row.name, row.kind, "x".join(map(str, row.shape)), row.parameters, row.connections) for row in layers
    ]
    rows.append(("Total", "", "", sum(row[3] for row in rows), sum(row[4] for row in rows)))
    cells = [(*row[:3], f"{row[3]:,}", f"{row[4]:,}") for row in rows]
    _show_table(("Layer", "Kind", "Output", "Parameters", "Connections"), cells, numeric=2)


def _show_table(header: Sequence[str], rows: Iterable[Sequence[str]], numeric: int) -> None:
    """The last `numeric` columns align to the right. Cells are plain text, never markup."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    first = len(header) - numeric
    columns = [
        Column(name, justify="right" if i >= first else "left", overflow="fold")
        for i, name in enumerate(header)
    ]
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    console.width = console.width if console.is_terminal else 200
    console.print(table)
