"""The wording that tasks' verdicts share."""

from collections.abc import Mapping
from typing import Any


def counted(results: Mapping[str, Any], noun: str) -> str:
    """Such as "2,012 test sentences"."""
    return " ".join(filter(None, [f"{results['count']:,}", results.get("split"), noun]))
