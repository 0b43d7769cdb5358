"""The commands that look into a model."""

import json
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from typer import Argument, Option

import striate
from striate.cli import display
from striate.cli.destinations import Overwrite, destination
from striate.cli.options import (
    Data,
    Device,
    Engine,
    Json,
    LabelColumn,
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

if TYPE_CHECKING:
    from striate.tasks.classify.model import Classifier

log = logging.getLogger(__name__)

Folder = Annotated[
    Path | None, Option(help="The folder to write. By default, a new one.", show_default=False)
]


def explain(
    model: Model,
    inputs: Annotated[
        list[str], Argument(help="Image files or folders; or texts, files of texts, tables or -.")
    ],
    methods: Annotated[
        str | None,
        Option(
            "--methods",
            "--method",
            help="all; or for images any of grad-cam,occlusion,maps,deconvnet,filters,patches,combinations, "
            "and for texts words,phrases. By default, grad-cam and occlusion, or words.",
        ),
    ] = None,
    target: Annotated[
        str | None, Option(help="The class to find evidence for. By default, the answer.")
    ] = None,
    layer: Annotated[
        str | None, Option(help="The layer to look at. `striate models NAME` lists them.")
    ] = None,
    channel: Annotated[int | None, Option(min=0, help="One channel, or filter, of that layer.")] = None,
    out: Folder = None,
    overwrite: Overwrite = False,
    engine: Engine = None,
    device: Device = "auto",
    text: TextColumns = None,
    sheet: Sheet = None,
) -> None:
    """Show why a model answers as it does: write a page and pictures, and print CSV."""
    folder = destination(out, "explanation", "", overwrite)
    loaded = _classifier(model, engine, device)
    from striate.tasks.classify.insight.lens import lens_for

    read = lens_for(loaded).from_arguments
    explanations = loaded.explain(
        read(inputs, **given(read, text=text, sheet=sheet)),
        methods,
        target=target,
        layer=layer,
        channel=channel,
    )
    page = explanations.save(folder)
    if explanations:
        write_csv(sys.stdout, explanations.table())
    log.info("Open %s.", page)


@with_group
def report(
    model: Model,
    data: Data,
    out: Annotated[
        Path | None, Option(help="The .html file to write. By default, a new one.", show_default=False)
    ] = None,
    no_samples: Annotated[
        bool, Option("--no-samples", help="Leave the samples and their names out.")
    ] = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
    engine: Engine = None,
    device: Device = "auto",
    **tables: Unpack[Tables],
) -> None:
    """Write the HTML report for any labelled data: its test split, if it has one."""
    file = destination(out, "report", ".html", overwrite)
    share_cores()
    loaded = striate.load(model, engine=engine, device=device)
    results = loaded.report(data, file, samples=not no_samples, **given(loaded.evaluate, **tables))
    display.show_results(results | {"report": str(file)}, loaded.verdict(results), as_json)
    log.info("Open %s.", file)


def attack(
    model: Model,
    inputs: Annotated[list[str] | None, Argument(help="Labelled data, or image files and folders.")] = None,
    methods: Annotated[
        str | None,
        Option(
            "--methods",
            "--method",
            help="all, or any of lbfgs,fgsm,pgd, which change the inputs, and ascent,pixels,patterns, which "
            "make images from nothing. By default, the first three if there are inputs, else the last three.",
        ),
    ] = None,
    target: Annotated[str | None, Option(help="The class to aim at, for all but fgsm and pgd.")] = None,
    count: Annotated[int | None, Option(min=1, help="Images to draw. Default 100, or 20 photos.")] = None,
    seed: Annotated[int, Option(min=0, max=2**63 - 1, help="Decides the draw and the noise.")] = 0,
    out: Folder = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
    engine: Engine = None,
    device: Device = "auto",
    path: PathColumn = None,
    label: LabelColumn = None,
    sheet: Sheet = None,
) -> None:
    """Check how easily your model is fooled, and save the images that do it."""
    folder = destination(out, "attack", "", overwrite)
    loaded = _classifier(model, engine, device)
    from striate.tasks.classify.insight import attacks
    from striate.tasks.classify.insight.explanations import PAGE

    results = attacks.attack(
        loaded, inputs or [], folder, methods, target, count, seed, path=path, label=label, sheet=sheet
    )
    if as_json:
        print(json.dumps(results | {"folder": str(folder)}))
    else:
        print(*attacks.summary(results), sep="\n")
    log.info("Open %s.", folder / PAGE)


def _classifier(model: str, engine: str | None, device: str) -> Classifier[Any]:
    from striate.tasks.classify.model import Classifier

    share_cores()
    if not isinstance(loaded := striate.load(model, engine=engine, device=device), Classifier):
        raise StriateError(f"This command is for classifiers, and {model} is none.")
    return loaded
