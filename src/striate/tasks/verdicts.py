"""The wording that tasks' verdicts share."""

from collections.abc import Mapping
from typing import Any


def counted(results: Mapping[str, Any], noun: str, key: str = "count") -> str:
    """Such as "2,012 test sentences"."""
    count, plural = results[key], noun + ("es" if noun.endswith("ch") else "s")
    return " ".join(filter(None, [f"{count:,}", results.get("split"), noun if count == 1 else plural]))
