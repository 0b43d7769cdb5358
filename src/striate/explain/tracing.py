"""Functions of Striate's own networks, on the engine without Dynamo."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..engine.tracing import traced


class _Call(nn.Module):
    """A function as a module, which is what the engine traces."""

    def __init__(self, function: Callable[[Tensor], Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, inputs: Tensor) -> Any:
        return self.function(inputs)


def traced_for(function: Callable[[Tensor], Any], batch: int) -> Callable[[Tensor], Any]:
    """`function` gives a batch, or a list of them, for a batch of inputs. Smaller ones are filled up."""
    run = traced(_Call(function))

    def padded(inputs: Tensor) -> Any:
        """Repeats are cheaper than compiling for another size."""
        count = len(inputs)
        outputs = run(inputs[torch.arange(batch) % count] if count < batch else inputs)
        return outputs[:count] if isinstance(outputs, Tensor) else [part[:count] for part in outputs]

    return padded
