"""Texts that lie end to end in a batch's only row.

Their `bounds` are the place at which each starts, then the end of the last. What follows that is never read.
"""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import wrap_torch_function


def owners_of(length: int, bounds: Tensor) -> Tensor:
    """For each place in the row, the number of its text. What follows the last counts as one more."""
    return torch.bucketize(torch.arange(length, device=bounds.device), bounds[1:], right=True)


@wrap_torch_function(lambda *tensors: tensors)  # so that a trace keeps it as one call, which the engine has
def packed_maxima(input: Tensor, weight: Tensor, bounds: Tensor) -> Tensor:
    """The maxima (texts, filters) of each text's own wide convolution, or 0 where that is more."""
    (_, channels, length), gap = input.shape, weight.shape[2] - 1
    places = torch.arange(length + len(bounds) * gap, device=bounds.device)
    spaced = input.new_zeros(1, channels, len(places) + gap)
    spaced = spaced.index_copy(2, places[:length] + (owners_of(length, bounds) + 1) * gap, input)
    first_windows = bounds + gap * torch.arange(len(bounds), device=bounds.device)
    return F.embedding_bag(places, F.conv1d(spaced, weight)[0].T, first_windows, mode="max")[:-1].relu()
