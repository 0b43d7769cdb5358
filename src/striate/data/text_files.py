"""Plain-text files in any encoding, read a line at a time."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from striate.errors import StriateError

log = logging.getLogger(__name__)

_SAMPLE_BYTES = 2**24  # that the encoding is told from


def detect_encoding(content: bytes) -> str | None:
    """The encoding of a file's first bytes, or None if they are not text."""
    import chardet  # charset-normalizer takes some valid UTF-8 for Cyrillic

    era = chardet.EncodingEra.MODERN_WEB
    encoding = chardet.detect(content, encoding_era=era, max_bytes=len(content) + 1)["encoding"]
    return "utf-8" if encoding == "ascii" else encoding


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str

    @classmethod
    def open(cls, path: Path) -> Self:
        with path.open("rb") as file:
            encoding = detect_encoding(file.read(_SAMPLE_BYTES))
        if not encoding:
            raise StriateError(f"{path} is not plain text. Save it as UTF-8.")
        if not encoding.lower().startswith("utf"):
            log.warning("%s is read as %s. If letters come out wrong, save it as UTF-8.", path, encoding)
        return cls(path, encoding)

    def lines(self) -> Iterator[str]:
        """Each line with its ending. Only CR and LF end one, and not Unicode's other breaks."""
        with self.path.open(encoding=self.encoding, newline="") as file:
            try:
                yield from file
            except UnicodeError:
                raise StriateError(
                    f"{self.path} is not {self.encoding} throughout. Save it as UTF-8."
                ) from None


def first_lines(path: Path) -> list[str]:
    """A quick look, by which to tell the file's format."""
    with path.open("rb") as file:
        start, is_whole = file.read(2**16), not file.read(1)
    lines = start.decode(detect_encoding(start) or "ascii", "replace").splitlines()
    return lines if is_whole else lines[:-1] or lines


def read_text(path: Path) -> str:
    return "".join(TextFile.open(path).lines())


def read_lines(path: Path) -> Iterator[str]:
    """Each line, without its ending."""
    return (line.rstrip("\r\n") for line in TextFile.open(path).lines())
