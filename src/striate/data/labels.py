"""How classes are spelled."""

import unicodedata

Labels = tuple[str, ...]  # one sample's classes


def class_name(text: str) -> str:
    """Give a label one spelling: macOS and Windows store accented letters differently."""
    return unicodedata.normalize("NFC", text.strip())
