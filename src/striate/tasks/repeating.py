"""The command that repeats a run or a report."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence

from striate.tasks.options import CUSTOM


def command(name: str, arguments: Sequence[object], options: Mapping[str, object]) -> str:
    """As a shell takes it; or in Python, if it needs arrays or a module that only Python can give."""
    options = {key: value for key, value in options.items() if value not in (None, [])}
    values = [*arguments, *options.values()]
    if options.get("model") == CUSTOM or any(isinstance(value, tuple) for value in values):
        words = [
            *map(_in_python, arguments),
            *(f"{key}={_in_python(value)}" for key, value in options.items()),
        ]
        return f"striate.{name}({', '.join(words)})".replace(f"model='{CUSTOM}'", "model=module")
    words = ["./" * str(argument).startswith("-") + str(argument) for argument in arguments]
    for key, value in options.items():
        flag = "--" + key.replace("_", "-")
        for item in value if isinstance(value, list) else [value]:
            words += [flag] if item is True else [flag, str(item)]
    return " ".join(map(quoted_for_windows if os.name == "nt" else shlex.quote, ["striate", name, *words]))


def _in_python(value: object) -> str:
    if isinstance(value, tuple):
        return "(samples, labels)"
    return repr(os.fspath(value) if isinstance(value, os.PathLike) else value)


def quoted_for_windows(word: str) -> str:
    """For cmd and PowerShell, to which `&` and `;` mean something. Both still expand variables in quotes."""
    if re.fullmatch(r"[\w.:/\\-]+", word):
        return word
    # Backslashes are literal, except before a quote.
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""') + '"'
