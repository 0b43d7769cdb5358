"""What a layer outputs."""

import torch
from torch import Tensor, nn

from .probe import Anatomy, borrowed, reading


def feature_maps(model: nn.Module, inputs: Tensor, layer: str | nn.Module | None = None) -> Tensor:
    """A layer's output for each input. By default, the maps halfway up the network."""
    with borrowed(model) as model, torch.no_grad():
        anatomy = Anatomy(model, inputs)
        with reading(model, [anatomy.maps(None, 0.5) if layer is None else anatomy.find(layer)]) as read:
            return torch.cat([read(batch)[0] for batch in inputs.split(anatomy.batch_size)])


def hidden_features(model: nn.Module, inputs: Tensor) -> Tensor:
    """What the last layer with weights reads: (samples, features)."""
    with borrowed(model) as model, torch.no_grad():
        anatomy = Anatomy(model, inputs)
        with reading(model, [anatomy.last_hidden()]) as read:
            return torch.cat([read(batch)[0].flatten(1) for batch in inputs.split(anatomy.batch_size)])
