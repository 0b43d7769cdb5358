"""What networks for text share. Their input is token numbers (batch, length), with 0 for padding.

Packed texts share a batch's only row, and come with the places at which they start.
"""

import torch
from torch import Tensor, nn


def token_table(tokens: int, dimension: int) -> nn.Embedding:
    """Random vectors from U(-0.25, 0.25), with gradients for only the rows in use."""
    table = nn.Embedding(
        tokens, dimension, padding_idx=0, sparse=True, _weight=torch.empty(tokens, dimension)
    )
    nn.init.uniform_(table.weight, -0.25, 0.25)
    nn.init.zeros_(table.weight[0])
    return table


def lengths_of(tokens: Tensor) -> Tensor:
    """The place after each text's last token, as (batch, 1)."""
    places = torch.arange(1, tokens.shape[1] + 1, device=tokens.device)
    return ((tokens != 0) * places).amax(1, keepdim=True)


def owners_of(tokens: Tensor, starts: Tensor) -> Tensor:
    """For each place in a packed row, the number of its text."""
    return torch.bucketize(torch.arange(tokens.shape[1], device=tokens.device), starts[1:], right=True)


def text_totals(values: Tensor, starts: Tensor | None = None) -> Tensor:
    """The sum of its text's values for each of (batch, length), or in a shape that broadcasts to that."""
    if starts is None:
        return values.sum(1, keepdim=True)
    owners = owners_of(values, starts)
    return values.new_zeros(1, len(starts)).index_add_(1, owners, values)[:, owners]
