"""An epoch's batches; for texts, of token numbers, end to end or of like length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Generator, Tensor

PAD = 0
FINE, COARSE = 8, 2  # lengths an octave, where each new one takes time to prepare for
_POOL = 128  # batches that are sorted together: enough to leave little padding, and few enough to vary


@dataclass(frozen=True)
class Ragged:
    """Sequences of numbers, end to end."""

    values: Tensor
    starts: Tensor
    lengths: Tensor

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int]], offset: int = 0) -> Self:
        """Pack sequences, adding `offset` to each number."""
        lengths = torch.from_numpy(np.fromiter(map(len, sequences), np.int64, len(sequences)))
        values = np.fromiter(chain(chain.from_iterable(sequences), [PAD - offset]), np.int64) + offset
        return cls(torch.from_numpy(values), lengths.cumsum(0) - lengths, lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> Tensor:
        return self.values[self.starts[index] :][: self.lengths[index]]

    def padded(self, indices: Tensor, steps: int | None = None, least: int = 1) -> Tensor:
        """Some sequences as rows, padded on the right to the longest, which is rounded up given `steps`."""
        lengths = self.lengths[indices, None]
        longest = max(int(lengths.max()), least)
        positions = torch.arange(round_up(longest, steps) if steps else longest)
        return self.values[torch.where(positions < lengths, self.starts[indices, None] + positions, -1)]

    def packed(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        """Some sequences end to end in one row; and where each starts, then where the last ends."""
        lengths = self.lengths[indices]
        bounds = F.pad(lengths.cumsum(0), (1, 0))
        shifts = (self.starts[indices] - bounds[:-1]).repeat_interleave(lengths)
        row = self.values[torch.arange(len(shifts)) + shifts]
        return F.pad(row, (0, round_up(len(row), 16) - len(row)), value=PAD)[None], bounds


def round_up(length: int, steps: int = COARSE) -> int:
    """To one of so many lengths an octave, from 8 on. With 2, they are 8, 12, 16, 24, 32, 48 and so on."""
    step = max((1 << (length - 1).bit_length()) // (2 * steps), 1)
    return max(-(-length // step) * step, 8)


def shuffled(count: int, size: int, random: Generator) -> Tensor:
    """An epoch's order, with repeats to fill the last batch."""
    order = torch.randperm(count, generator=random)
    return torch.cat([order, order[: -count % size]])


def shuffled_batches(lengths: Tensor, size: int, random: Generator) -> Iterator[Tensor]:
    """An epoch's batches, each of like lengths, in random order."""
    order = shuffled(len(lengths), size, random)
    pools = order.tensor_split(list(range(0, len(order) - size * _POOL // 2, size * _POOL))[1:])
    batches = torch.cat([pool[lengths[pool].argsort(stable=True)] for pool in pools]).view(-1, size)
    return iter(batches[torch.randperm(len(batches), generator=random)])


def even_batches(lengths: Tensor, size: int, random: Generator) -> Tensor:
    """An epoch's batches, all of about one total length: each draws a sample from every band of lengths."""
    order = shuffled(len(lengths), size, random)
    bands = order[lengths[order].argsort(stable=True)].view(size, -1)[torch.randperm(size, generator=random)]
    return bands.gather(1, torch.rand(bands.shape, generator=random).argsort(1)).T.contiguous()


def sorted_batches(lengths: Tensor, size: int) -> Sequence[Tensor]:
    """Every sample once, shortest first."""
    return lengths.argsort(stable=True).split(size)


def filled(batch: Tensor, size: int) -> Tensor:
    """With repeats up to that size, which cost the engine less than planning for another."""
    return batch[torch.arange(size) % len(batch)] if len(batch) < size else batch
