"""What Dynamo's example values tell about a call: its tensors, and whether a rule takes it."""

from functools import partial
from typing import Any

import torch
from torch import fx
from torch._subclasses import FakeTensor
from torch.utils._pytree import tree_leaves, tree_map

from ..codegen.target import Target
from .idioms import takes_field
from .memory import slot_of
from .operand import Builder, Operand, require
from .rules import find
from .translate import call

SYMBOLIC = torch.SymInt | torch.SymFloat | torch.SymBool
_INDICES = {"embedding": 0, "packed_maxima": 2}  # which input holds integers


def example(node: fx.Node) -> Any:
    return node.meta.get("example_value")


def tensors(*nodes: fx.Node) -> list[torch.Tensor]:
    return [leaf for node in nodes for leaf in tree_leaves(example(node)) if isinstance(leaf, torch.Tensor)]


def is_number(node: fx.Node) -> bool:
    leaves = tree_leaves(list(value) if isinstance(value := example(node), torch.Size) else value)
    return all(isinstance(leaf, int | float | SYMBOLIC) for leaf in leaves)


def concrete(number: Any) -> Any:
    """The value that a symbolic number had while tracing. Reading it so adds no guard."""
    if not isinstance(number, SYMBOLIC):
        return number
    require(number.node.hint is not None, "a size that depends on the data")
    return number.node.hint


def is_ordinary(tensor: torch.Tensor) -> bool:
    """Not of a subclass, sparse, or wrapped by `vmap` and its kin."""
    plain = type(tensor) in (FakeTensor, torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    return plain and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)


def foreign(tensor: torch.Tensor, target: Target) -> str | None:
    """What about a tensor keeps it from the engine."""
    if not is_ordinary(tensor) or tensor.is_neg():
        return "a special kind of tensor"
    if tensor.device.type != "cpu":
        return f"tensors on {tensor.device.type}"
    if tensor.dtype == torch.bfloat16:
        return (
            "bfloat16 on a CPU with AMX, where PyTorch is faster" if "+amx-bf16" in target.features else None
        )
    return None if tensor.dtype == torch.float32 else f"{tensor.dtype} tensors"


def rehearse(node: fx.Node, target: Target) -> list[fx.Node]:
    """Gives the inputs that a call updates, or raises `UnsupportedError` if the engine cannot take it."""
    require(find(node), "an operation that the engine does not have")
    results = tensors(node)
    if node.target in (torch.max, "max"):
        require(all(takes_field(user, "values") for user in node.users), "the positions of maxima")
        results = results[:1]
    elif takes_field(node, "values") and node.all_input_nodes[0].target in (torch.max, "max"):
        return []
    _require_native(results, target)
    operands, updated = translated_alone(node, target)
    shapes = [it.shape for it in tree_leaves(operands) if isinstance(it, Operand)]
    require(shapes == [tuple(map(concrete, tensor.shape)) for tensor in results], "an unusual shape")
    return updated


def translated_alone(node: fx.Node, target: Target) -> tuple[Any, list[fx.Node]]:
    """What a call's rule makes of its inputs' examples, and the inputs that it updates."""
    sources, builder, owners = node.all_input_nodes, Builder(target, 1), {}
    indices = _INDICES.get(getattr(node.target, "__name__", ""))
    given = tensors(*(source for place, source in enumerate(sources) if place != indices))
    _require_native([it for it in given if it.dtype is not torch.bool or not is_ordinary(it)], target)
    require(
        all(tensors(source) or is_number(source) for source in sources),
        "an argument that is no tensor or number",
    )

    def stand_in(source: fx.Node, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return concrete(value)
        owners[builder.slots] = source
        return builder.tensor([*map(concrete, value.shape)], [*map(concrete, value.stride())], value.dtype)

    values = {source: tree_map(partial(stand_in, source), _plain(example(source))) for source in sources}
    return call(node, values), [owners[slot_of(store.view)] for store in builder.updates]


def _require_native(given: list[torch.Tensor], target: Target) -> None:
    for tensor in given:
        require(not (reason := foreign(tensor, target)), reason or "")


def _plain(value: Any) -> Any:
    return tuple(value) if isinstance(value, tuple) else value
