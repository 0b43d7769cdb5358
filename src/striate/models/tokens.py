"""What networks for text share. Their input is token numbers (batch, length), with 0 for padding.

Packed texts share a batch's only row, as `striate.nn.packed` describes.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..nn.packed import owners_of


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


def places_in(tokens: Tensor, bounds: Tensor | None = None) -> Tensor:
    """How far along its text each token is, from -1 to 1; whether it is the first; whether it is the last."""
    place = torch.ones_like(tokens).cumsum(1)
    if bounds is None:
        lengths = lengths_of(tokens)
    else:
        owners = owners_of(tokens.shape[1], bounds)
        lengths, place = F.pad(bounds.diff(), (0, 1))[owners], place - bounds[owners]
    along = (2 * place - 1) / lengths.clamp(min=1) - 1
    return (
        torch.stack([along, (place == 1).float(), (place == lengths).float()], 2) * (tokens != 0)[..., None]
    )
