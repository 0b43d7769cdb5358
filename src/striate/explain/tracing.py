"""Functions of Striate's own networks, on the engine without Dynamo."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from ..data.batching import filled
from ..engine.tracing import traced


def traced_for(function: Callable[[Tensor], Any], batch: int) -> Callable[[Tensor], Any]:
    """`function` gives a batch, or a list of them, for a batch of inputs. Smaller ones are filled up."""
    run = traced(function)

    def padded(inputs: Tensor) -> Any:
        count, outputs = len(inputs), run(filled(inputs, batch))
        return outputs[:count] if isinstance(outputs, Tensor) else [part[:count] for part in outputs]

    return padded
