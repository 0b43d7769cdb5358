"""Decoding many images, in parallel and in bounded memory."""

import contextlib
import math
import statistics
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from striate.data.arrays import pixel_scale
from striate.data.images import flatten, is_grey, open_image, read_image
from striate.data.preprocessing import Preprocessing
from striate.errors import StriateError

type Picture = Path | Image.Image | NDArray[Any]  # an array is (height, width, channels)
type Pictures = Sequence[Picture] | NDArray[Any]

_BLOCK_BYTES = 2**24
_SAMPLED, _LARGE_FILE = 32, 4096  # pictures; bytes


class Block(NamedTuple):
    pixels: NDArray[np.uint8]  # (count, size, size, channels) of the readable pictures, in order
    failures: dict[int, str]  # why each of the others is not, by its position in the whole input


def survey(images: Sequence[Path] | NDArray[Any]) -> tuple[int, int]:
    """Return the channels that the images need and their typical side, from headers alone."""
    if isinstance(images, np.ndarray):
        return min(images.shape[3], 3), round(math.sqrt(images.shape[1] * images.shape[2]))
    areas, grey = [], True
    for path in images:
        with contextlib.suppress(StriateError), open_image(path) as image:  # decoding reports bad files
            areas.append(image.width * image.height)
            grey &= is_grey(image)
    return 1 if grey else 3, round(math.sqrt(statistics.median(areas or [1])))


def decode(pictures: Pictures, preprocessing: Preprocessing) -> Iterator[Block]:
    """Bring pictures to the network's size and channels, a few megabytes at a time."""
    scale = pixel_scale(pictures) if isinstance(pictures, np.ndarray) else None

    def decode_one(picture: Picture) -> NDArray[np.uint8] | StriateError:
        try:
            return preprocessing.resize(_as_image(picture, preprocessing.size, scale))
        except StriateError as error:
            return error

    count = power_of_two(_BLOCK_BYTES // math.prod(preprocessing.shape))
    # Small files are mostly Python's work, for which threads would only fight.
    sample = pictures[:: len(pictures) // _SAMPLED + 1]
    threaded = not scale and (preprocessing.size > 64 or any(map(_is_large, sample)))
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        for start in range(0, len(pictures), count):
            block = pictures[start : start + count]
            if scale and isinstance(block, np.ndarray) and block.shape[1:] == preprocessing.shape:
                yield Block(_to_bytes(block, scale), {})
                continue
            results = list((threads.map if threaded else map)(decode_one, block))
            pixels = [result for result in results if isinstance(result, np.ndarray)]
            failures = {
                i: str(error) for i, error in enumerate(results, start) if isinstance(error, Exception)
            }
            yield Block(np.array(pixels, np.uint8).reshape(-1, *preprocessing.shape), failures)


def power_of_two(most: int) -> int:
    """The largest that is allowed, or 1. Blocks of such a size split into whole batches of another."""
    return 1 << max(most.bit_length() - 1, 0)


def _is_large(picture: Picture) -> bool:
    return not isinstance(picture, Path) or not picture.is_file() or picture.stat().st_size > _LARGE_FILE


def _as_image(picture: Picture, size: int, scale: int | None) -> Image.Image:
    if isinstance(picture, Path):
        return read_image(picture, size)
    if isinstance(picture, np.ndarray):
        pixels = _to_bytes(picture, scale or pixel_scale(picture))
        picture = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return flatten(picture)


def _to_bytes(values: NDArray[Any], scale: int) -> NDArray[np.uint8]:
    return np.array(
        values if values.dtype == np.uint8 else np.round(values * float(scale)), np.uint8, order="C"
    )
