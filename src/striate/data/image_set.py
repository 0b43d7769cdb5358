"""Labelled images, decoded once and ready for batches."""

import hashlib
import logging
import math
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from striate.cache import cache_folder
from striate.data.decoding import decode
from striate.data.preprocessing import Preprocessing
from striate.data.samples import Samples, SampleSet
from striate.errors import StriateError, listing

log = logging.getLogger(__name__)

MEMORY_LIMIT = 2**28  # bytes of pixels; a larger set goes to disk


class DiskArray:
    """Rows in a file that vanishes with the object. They are read, not mapped, and so never count as ours."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        folder = cache_folder()  # the system's temporary folder is often in memory
        folder.mkdir(parents=True, exist_ok=True)
        self._file, self._row = tempfile.TemporaryFile(dir=folder), shape[1:]  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __setitem__(self, rows: slice, values: NDArray[np.uint8]) -> None:
        self._file.seek(rows.start * math.prod(self._row))
        self._file.write(values.data)

    def __getitem__(self, rows: NDArray[np.int64]) -> NDArray[np.uint8]:
        values = np.empty((len(rows), *self._row), np.uint8)
        for row, value in zip(rows.tolist(), values, strict=True):
            self._file.seek(row * value.nbytes)
            self._file.readinto(value.data)
        return values


@dataclass(frozen=True)
class ImageSet(SampleSet):
    store: NDArray[np.uint8] | DiskArray
    rows: NDArray[np.int64]  # each sample's place in the store

    @classmethod
    def decode(cls, samples: Samples, preprocessing: Preprocessing) -> Self:
        """Decode every sample, naming and leaving out those that cannot be read."""
        shape = (len(samples.names), *preprocessing.shape)
        store = np.empty(shape, np.uint8) if math.prod(shape) <= MEMORY_LIMIT else DiskArray(shape)
        digests: list[bytes] = []
        failures: dict[int, str] = {}
        for block in decode(samples.images, preprocessing):
            store[len(digests) : len(digests) + len(block.pixels)] = block.pixels
            digests += [hashlib.sha256(pixels.data).digest()[:8] for pixels in block.pixels]
            failures |= block.failures
        if not digests:
            raise StriateError(f"No image could be read: {listing(failures.values(), 3)}")
        if failures:
            log.warning(
                "Unreadable files are left out (%d): %s", len(failures), listing(failures.values(), 20)
            )
        kept = [index for index in range(len(samples.names)) if index not in failures]
        return cls(
            [samples.names[index] for index in kept],
            [samples.labels[index] for index in kept],
            np.frombuffer(b"".join(digests), "<u8"),
            store,
            np.arange(len(kept)),
            multi_label=samples.multi_label,
            unreadable=len(failures),
        )

    def pixels(self, indices: Tensor) -> Tensor:
        return torch.from_numpy(self.store[self.rows[indices.numpy()]])

    def pixels_on(self, device: str) -> Callable[[Tensor], Tensor]:
        """As `pixels`, on a device, to which a set that fits in memory moves once."""
        if device == "cpu" or isinstance(self.store, DiskArray):
            return lambda indices: self.pixels(indices).to(device)
        return self.pixels(torch.arange(len(self))).to(device).__getitem__

    def subset(self, chosen: NDArray[np.bool_]) -> Self:
        return replace(super().subset(chosen), rows=self.rows[chosen])

    def statistics(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Each channel's mean and deviation, for pixels from 0 to 1, over evenly spaced samples."""
        count = min(len(self), 2**23 // self.pixels(torch.tensor([0])).numel())
        pixels = self.pixels(torch.arange(count) * len(self) // count).flatten(0, 2).T.contiguous()
        std, mean = torch.std_mean(pixels / 255, 1)
        return tuple(round(m, 4) for m in mean.tolist()), tuple(max(round(s, 4), 0.01) for s in std.tolist())
