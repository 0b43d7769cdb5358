"""Pictures and samples as a page holds them, in a bounded number of bytes."""

import base64
import io
import math
from collections.abc import Iterable
from typing import Any

from PIL.Image import Image

from ..output import printable
from .contents import Review, Sample

_PICTURE_SIDE = 1024
_THUMBNAIL_PIXELS = 5_000_000  # of all together: even as noise they stay under 6 MB
_THUMBNAIL_SIDE = 160
_LOSSLESS_BYTES = 1024
_TEXT_BYTES = 3_000_000
_TEXT_LENGTH = 600


def address(picture: Image, side: int = _PICTURE_SIDE) -> str:
    """The picture as a data URL, shrunk to fit a square of `side`."""
    if max(picture.size) > side:
        (picture := picture.copy()).thumbnail((side, side))
    buffer = io.BytesIO()
    if math.prod(picture.size) * len(picture.getbands()) <= _LOSSLESS_BYTES:
        picture.save(buffer, "WEBP", lossless=True, quality=20, method=1)
    else:
        picture.save(buffer, "WEBP", quality=85, method=2)
    return f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def script_data(review: Review) -> dict[str, Any]:
    """Each sample once, and everything else as places in that list."""
    numbers: dict[tuple[str, ...], int] = {}
    samples: list[Sample] = []

    def listed(group: Iterable[Sample]) -> list[int]:
        places = []
        for sample in group:
            places.append(
                numbers.setdefault((sample.name, sample.split, sample.label, sample.answer), len(samples))
            )
            if places[-1] == len(samples):
                samples.append(sample)
        return places

    data = {
        "classes": list(map(printable, review.classes)),
        "multiLabel": review.multi_label,
        "corrections": [list(map(printable, row)) for row in review.corrections],
        # These come first, since only they have their confidence.
        "confusions": {f"{c.given}:{c.answer}": listed(c.samples) for c in review.confusions if c.samples},
        "suspects": listed(review.suspects),
        "duplicates": [listed(group) for group in review.duplicates],
        "points": [
            (round(x, 4), round(y, 4), kind, *listed([sample])) for x, y, kind, sample in review.points
        ],
    }
    side = min(_THUMBNAIL_SIDE, math.isqrt(_THUMBNAIL_PIXELS // max(len(samples), 1)))
    length = min(_TEXT_LENGTH, _TEXT_BYTES // 6 // max(len(samples), 1))  # JSON spells a character in up to 6
    return data | {"samples": [_entry(sample, side, length) for sample in samples]}


def _entry(sample: Sample, side: int, length: int) -> dict[str, Any]:
    entry: dict[str, Any] = {
        field: printable(getattr(sample, field)) for field in ("name", "split", "label", "answer")
    }
    if sample.confidence is not None:
        entry["confidence"] = round(sample.confidence, 4)
    match sample.content and sample.content():
        case str(text):
            entry["text"] = printable(" ".join(text[:length].split())) + "…" * (len(text) > length)
        case Image() as picture:
            entry["picture"] = address(picture, side)
    return entry
