"""A way onto the engine that takes milliseconds, where importing and running Dynamo takes seconds."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from .codegen.target import UnsupportedError, host
from .compiler import rewrite
from .graph.examples import tensors
from .graph.recording import Recorder, blank
from .runtime.region import MOST_PROGRAMS, notice

type Kind = tuple[torch.Size, torch.dtype]


def traced(network: Callable[..., Any]) -> Callable[..., Any]:
    """What to call in place of one of Striate's own networks, or of a function of it, with tensors.

    Nothing guards a trace as Dynamo would. So the network's calls must follow from its inputs' shapes and
    its layers' modes alone, and its parameters and buffers may only change in place.
    """
    try:
        host()
    except UnsupportedError as error:
        notice(str(error))
        return network
    layers = list(network.modules()) if isinstance(network, nn.Module) else []

    @functools.lru_cache(MOST_PROGRAMS)
    def trace(kinds: tuple[Kind, ...], modes: tuple[bool, ...]) -> Trace:
        return Trace(network, layers, [blank(*kind) for kind in kinds])

    def call(*inputs: Tensor) -> Any:
        kinds = tuple([(it.shape, it.dtype) for it in inputs])
        return trace(kinds, tuple([layer.training for layer in layers]))(*inputs)

    return call


class Trace:
    def __init__(
        self, network: Callable[..., Any], layers: Sequence[nn.Module], inputs: Sequence[Tensor]
    ) -> None:
        with torch.no_grad(), torch.random.fork_rng([]), Recorder(inputs, host()) as recorder:
            results, self._structure = tree_flatten(network(*inputs))
        # A layer may keep a result for later, as an auxiliary head does.
        self._kept = [
            (layer, name)
            for layer in layers
            for name, value in vars(layer).items()
            if isinstance(value, Tensor)
            and value in recorder.nodes
            and recorder.nodes[value].op != "placeholder"
        ]
        results += [getattr(layer, name) for layer, name in self._kept]
        recorder.graph.output([recorder.nodes[result] for result in results])
        examples, module = tensors(*recorder.graph.nodes), fx.GraphModule({}, recorder.graph)
        rewrite(module)
        for example in examples:
            example.untyped_storage().resize_(0)
        self._forward, self._state = module.forward, recorder.state

    def __call__(self, *inputs: Tensor) -> Any:
        results = self._forward(*inputs, *self._state)
        for layer, name in reversed(self._kept):
            setattr(layer, name, results.pop())
        return tree_unflatten(results, self._structure)
