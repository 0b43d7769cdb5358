"""Wide convolutions over embeddings, under a maximum over time, as sums of table rows.

Each distinct token meets each tap of each filter once. A window's response is then a few additions.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_TABLE_VALUES = 2**23  # held at once: about what a processor's cache takes
_LANES = 16


class Added(NamedTuple):
    """A few `vectors` that are added to every token's, each in the amount that the token has of it."""

    amounts: Sequence[Tensor]  # for each batch, (texts, length, vectors)
    vectors: Tensor


def strongest_responses(
    batches: Sequence[Tensor], embed: Callable[[Tensor], Tensor], banks: Sequence[Tensor], added: Added | None
) -> Tensor:
    """Each text's response to each filter of the banks, or 0 if that is more."""
    used = torch.cat([batch.flatten() for batch in batches]).bincount().bool()
    used[0] = True  # padding keeps its number
    vectors, numbers = embed(used.nonzero()[:, 0]), used.cumsum(0, dtype=torch.int32) - 1
    blocks = [block for bank in banks for block in bank.split(_block_size(len(vectors) * bank.shape[2]))]
    texts, sizes = [*map(len, batches)], [*map(len, blocks)]
    strongest = vectors.new_empty(sum(texts), sum(sizes))
    for filters, columns in zip(blocks, strongest.split(sizes, 1), strict=True):
        table, width = _responses(vectors, filters), filters.shape[2]
        taps = torch.arange(width, dtype=torch.int32)
        added_table = _responses(added.vectors, filters) if added else None
        for number, (batch, cells) in enumerate(zip(batches, columns.split(texts), strict=True)):
            sums = F.embedding_bag(_windows(numbers[batch], width) * width + taps, table, mode="sum")
            if added and added_table is not None:
                sums.addmm_(_windows(added.amounts[number], width), added_table)
            cells.copy_(sums.unflatten(0, (len(batch), -1)).amax(1))
    return strongest.relu_()


def _block_size(rows: int) -> int:
    """As many filters as keep a table of so many rows small, in whole vector registers."""
    return max(_TABLE_VALUES // (rows * _LANES), 1) * _LANES


def _responses(vectors: Tensor, filters: Tensor) -> Tensor:
    """Each filter's, with a row for each tap of each vector.

    This is a matrix product, which PyTorch's convolution does at twice the speed on AMD's processors.
    """
    taps = filters.permute(2, 0, 1).flatten(0, 1)
    products = F.conv2d(vectors[None, None].permute(0, 3, 1, 2), taps[..., None, None])
    return products.permute(0, 2, 3, 1).reshape(-1, len(filters))


def _windows(texts: Tensor, width: int) -> Tensor:
    """A row for each window that holds any of a text."""
    padded = F.pad(texts, (0, 0) * (texts.ndim - 2) + (width - 1, width - 1))
    return padded.unfold(1, width, 1).flatten(2).flatten(0, 1)
