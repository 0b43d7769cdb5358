"""The arguments and options that several commands share."""

import inspect
import os
from collections.abc import Callable
from typing import Annotated, Any, TypedDict, get_args, get_type_hints

from typer import Argument, Option

from striate.errors import StriateError


def panel(name: str, text: str) -> Any:
    """An option that --help lists under a heading."""
    return Option(help=text, rich_help_panel=name, show_default=False)


Data = Annotated[
    str,
    Argument(
        help="Class folders; a table of texts or image paths; IDX, CIFAR, NumPy, CoNLL or SGF files; or one "
        "of the sets digits, mnist, fashion-mnist and cifar10."
    ),
]
Model = Annotated[str, Argument(help="A run's folder, a model file, or a pretrained name such as resnet18.")]
Engine = Annotated[str | None, Option(help="striate or torch.", show_default=False)]
Device = Annotated[str, Option(help="auto, cpu or cuda.")]
Json = Annotated[bool, Option("--json", help="Print the results as one JSON object.")]
Beam = Annotated[int | None, Option(min=1, help="Translations to keep while searching.", show_default=False)]
PathColumn = Annotated[str | None, panel("Tables", "The column of image files.")]
TextColumns = Annotated[list[str] | None, panel("Tables", "The column of texts. Repeat it for several.")]
LabelColumn = Annotated[str | None, panel("Tables", "The column of labels.")]
SourceColumn = Annotated[str | None, panel("Tables", "The column, or file suffix, to translate from.")]
TargetColumn = Annotated[str | None, panel("Tables", "The column, or file suffix, to translate into.")]
Sheet = Annotated[str | None, panel("Tables", "The sheet of a workbook.")]


class Tables(TypedDict, total=False):
    path: PathColumn
    text: TextColumns
    label: LabelColumn
    source: SourceColumn
    target: TargetColumn
    sheet: Sheet


def with_group[Command: Callable[..., None]](command: Command) -> Command:
    """Show Typer `**name: Unpack[Group]` as the group's options, each None unless it is given."""
    signature = inspect.signature(command)
    *own, rest = signature.parameters.values()
    group = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint)
        for name, hint in get_type_hints(get_args(rest.annotation)[0], include_extras=True).items()
    ]
    command.__signature__ = signature.replace(parameters=own + group)  # type: ignore[attr-defined]
    return command


def chosen(**options: Any) -> dict[str, Any]:
    """Without the options that the user left out."""
    return {name: value for name, value in options.items() if value not in (None, [])}


def given(method: Callable[..., Any], **options: Any) -> dict[str, Any]:
    """The options that the user gave, all of which a model's method must take."""
    options = chosen(**options)
    if unused := options.keys() - inspect.signature(method).parameters.keys():
        raise StriateError(f"--{min(unused).replace('_', '-')} does not apply to this model.")
    return options


def share_cores() -> None:
    """PyTorch counts the machine's cores, even where a container's quota grants fewer."""
    if "OMP_NUM_THREADS" not in os.environ:
        import joblib
        import torch

        torch.set_num_threads(min(torch.get_num_threads(), joblib.cpu_count()))
