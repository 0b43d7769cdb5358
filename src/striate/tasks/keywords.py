"""The keywords of `striate.train`, as programs give them, brought to the command line's types."""

import os
from typing import Any, get_args, get_type_hints

import numpy as np

from striate.errors import StriateError, check_choice
from striate.tasks.options import Options

_TYPES = {name: get_args(hint)[0] for name, hint in get_type_hints(Options).items()}
_DESCRIPTIONS = {int: "a whole number", float: "a number", str: "a string"}


def as_options(**keywords: Any) -> Options:
    return Options(**{name: _checked(name, value) for name, value in keywords.items()})


def _checked(name: str, value: Any) -> Any:
    check_choice("option", name, _TYPES)
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif isinstance(value, np.generic | np.ndarray | tuple | list):  # such as a parameter grid's
        value = np.asarray(value).tolist()
    if value is None or name == "widths":
        return value
    if name == "text":
        return [str(column) for column in (value if isinstance(value, list) else [value])]
    if name == "augment" and isinstance(value, list):
        return ",".join(map(str, value)) or "none"
    if name == "label" and isinstance(value, int):
        return str(value)
    if not isinstance(value, int | float if _TYPES[name] is float else _TYPES[name]):
        raise StriateError(f"{name} must be {_DESCRIPTIONS[_TYPES[name]]}, not {value!r:.60}.")
    return value
