"""The command line: a thin skin on the Python interface.

Each command imports what it needs when it runs, so that --help answers at once.
"""

import atexit
import gc
import glob
import os
import sys
import warnings
from typing import Annotated, NoReturn

import typer

from striate import __version__
from striate.cli import commands, generate, go, insight, painting, train
from striate.errors import StriateError
from striate.notices import showing_notices
from striate.output import printable

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (
    *(train.train, commands.evaluate, commands.predict, commands.export, commands.models),
    *(insight.explain, insight.report, insight.attack, painting.dream, painting.stylize, generate.generate),
):
    app.command()(command)
app.add_typer(go.app, name="go")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"striate {__version__}")
        raise typer.Exit


@app.callback()
def striate_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Train convolutional networks on the computer you already have."""


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # which would list its objects as leaks
        gc.freeze()


def main() -> None:
    # Importing PyTorch makes many lasting objects. Scanning them again and again takes a third of a second.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    warnings.filterwarnings("ignore", module="PIL")  # odd metadata, in files that decode all the same
    try:
        with showing_notices():
            app(with_wildcards(sys.argv[1:]) if os.name == "nt" else sys.argv[1:], prog_name="striate")
    except StriateError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else str(error))


def with_wildcards(arguments: list[str]) -> list[str]:
    """Windows' shells leave *.jpg to the program. Typer's expansion would also rewrite $ and % in texts."""
    return [name for argument in arguments for name in sorted(glob.glob(argument)) or [argument]]  # noqa: PTH207


def _fail(message: str) -> NoReturn:
    print(f"Error: {printable(message)}", file=sys.stderr)
    sys.exit(1)
