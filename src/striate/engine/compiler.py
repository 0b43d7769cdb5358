"""The `torch.compile` backend: it swaps each run of known calls in Dynamo's graph for one native region."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from .codegen.target import UnsupportedError, host
from .graph.examples import foreign, tensors
from .graph.partition import Partition, is_heavy, replace_run
from .runtime.region import Region, hide_backward_from_dynamo, notice
from .runtime.threads import parallel_for

# Dynamo's default of 8 is shared by all `nn.Sequential` models of a process, and then it runs them eagerly.
RECOMPILE_LIMIT = 256


def rewrite(module: fx.GraphModule) -> dict[fx.Node, str]:
    """Changes the module in place. Gives each call that stays with PyTorch, and why."""
    try:
        target, _ = host(), parallel_for()
    except UnsupportedError as error:
        notice(str(error))
        return dict.fromkeys(module.graph.nodes, str(error))
    partition = Partition(module.graph, target)
    for node in filter(is_heavy, partition.reasons):
        if reason := foreign(tensors(node)[0], target):
            notice(reason)
    for run in partition.runs:
        replace_run(module.graph, run, lambda inner, count: Region(inner, count, target))
    module.recompile()
    return partition.reasons


def backend(module: fx.GraphModule, example_inputs: Sequence[Any], **options: Any) -> Callable[..., Any]:
    """`options` are `torch.compile`'s `mode` and `options`, which are Inductor's and mean nothing here."""
    config = torch._dynamo.config
    config.recompile_limit = max(config.recompile_limit, RECOMPILE_LIMIT)
    hide_backward_from_dynamo()
    rewrite(module)
    return module.forward
