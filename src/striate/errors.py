"""The one exception for mistakes that a user can put right."""

import difflib
import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

_FEW = 10  # choices, which are read at a glance


class StriateError(ValueError):
    """Bad input or options. The message names the cause, and the command line prints it alone."""


class IncompleteError(StriateError):
    """Some inputs had no answer. Raised after the others' answers, which are still good."""


def listing(items: Iterable[object], most: int = 10) -> str:
    """Join the first few items for a message, and count the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def check_choice(kind: str, name: str, choices: Collection[str]) -> None:
    if name not in choices:
        close = difflib.get_close_matches(str(name).lower(), list(choices), 1) if len(choices) > _FEW else []
        guess = f" Did you mean {close[0]}?" if close else ""
        raise StriateError(f"There is no {kind} '{name}'.{guess} Choose from: {', '.join(choices)}.")


def check_range(name: str, value: float | None, low: float, high: float = math.inf) -> None:
    if value is not None and not (low <= value <= high and math.isfinite(value)):
        bounds = f"at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise StriateError(f"{name} must be {bounds}, not {value:,}.")


@contextmanager
def as_user_error() -> Iterator[None]:
    """Pass on the ValueError with which a layer or a network refuses what the user chose."""
    try:
        yield
    except ValueError as error:
        raise StriateError(str(error)) from None
