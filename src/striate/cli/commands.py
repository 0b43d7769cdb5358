"""The commands that serve every task: evaluate, predict, export and models."""

import logging
import sys
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Unpack

from typer import Argument, Option

import striate
from striate.cli import display
from striate.cli.destinations import Overwrite
from striate.cli.options import (
    Beam,
    Data,
    Device,
    Engine,
    Json,
    Model,
    PathColumn,
    Sheet,
    Tables,
    TextColumns,
    given,
    share_cores,
    with_group,
)
from striate.errors import StriateError
from striate.output import write_csv

log = logging.getLogger(__name__)


@with_group
def evaluate(
    model: Model,
    data: Data,
    as_json: Json = False,
    engine: Engine = None,
    device: Device = "auto",
    beam: Beam = None,
    **tables: Unpack[Tables],
) -> None:
    """Score a model on labelled data: its test split, if it has one."""
    share_cores()
    loaded = striate.load(model, engine=engine, device=device)
    results = loaded.evaluate(data, **given(loaded.evaluate, beam=beam, **tables))
    display.show_results(results, loaded.verdict(results), as_json)


def predict(
    model: Model,
    inputs: Annotated[
        list[str] | None,
        Argument(help="Images, texts or games: files, folders, tables, texts, or - for standard input."),
    ] = None,
    out: Annotated[Path | None, Option(help="A .csv or .xlsx file to write, rather than print.")] = None,
    overwrite: Overwrite = False,
    top: Annotated[
        int | None, Option(min=1, help="Add columns for the next likeliest classes, up to this rank.")
    ] = None,
    beam: Beam = None,
    engine: Engine = None,
    device: Device = "auto",
    path: PathColumn = None,
    text: TextColumns = None,
    sheet: Sheet = None,
) -> None:
    """Answer for each input, and print CSV: input,label,confidence."""
    share_cores()
    loaded = striate.load(model, engine=engine, device=device)
    options = given(loaded.answers, top=top, beam=beam, path=path, text=text, sheet=sheet)
    if not inputs and (sys.stdin.isatty() or loaded.task == "classify-images"):
        raise StriateError("Give the inputs to answer for, after the model.")
    inputs = inputs or ["-"]
    if out:
        loaded.save_answers(inputs, out, overwrite, **options)
        log.info("Wrote %s.", out)
    else:
        rows = loaded.answers(inputs, **options)
        write_csv(sys.stdout, chain(list(islice(rows, 2)), rows))  # no header before a mistake's message


def export(model: Model, file: Annotated[Path, Argument(help="The .onnx file to write.")]) -> None:
    """Write a model as one ONNX file, checked against the model."""
    share_cores()
    striate.load(model).export(file)
    log.info("Wrote %s, which gives the model's answers.", file)


def models(name: Annotated[str | None, Argument(help="A network whose layers to show.")] = None) -> None:
    """List the networks, or show one's layers, shapes, parameters and connections."""
    from striate.models import CATALOGUE, layer_table

    if name is None:
        display.show_architectures(CATALOGUE)
    else:
        display.show_layers(layer_table(name))
