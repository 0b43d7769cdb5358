"""How classes are spelled."""

import re
import unicodedata

type Labels = tuple[str, ...]  # one sample's classes


def class_name(text: str) -> str:
    """Give a label one spelling: macOS and Windows store accented letters differently."""
    return unicodedata.normalize("NFC", text.strip())


def without_point(name: str) -> str:
    """1 for 1.0, as a program writes whole numbers when their column has a gap."""
    return whole[1] if (whole := re.fullmatch(r"(-?\d+)\.0+", name)) else name
