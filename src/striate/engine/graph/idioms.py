"""Rewrites calls, and chains of calls, into the forms that the rules know."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx


def k_max(input: Tensor, k: int, dim: int) -> Tensor:
    """The k largest values along a dimension, in their order."""
    return input.gather(dim, input.topk(k, dim).indices.sort(dim).values)


def shuffled_channels(input: Tensor, groups: int) -> Tensor:
    """`torch.channel_shuffle`, but always contiguous."""
    return input.unflatten(1, (groups, -1)).transpose(1, 2).contiguous().flatten(1, 2)


def takes_field(node: fx.Node, name: str) -> bool:
    """Whether the node picks the `values` or the `indices` of a pair."""
    position = ("values", "indices").index(name)
    return (node.target, *node.args[1:]) in ((operator.getitem, position), (getattr, name))


def join_idioms(graph: fx.Graph) -> None:
    for node in list(graph.nodes):
        if gather := _arguments(node, "gather", input=None, dim=None, index=None):
            _join_k_max(node, **gather)
        if _is_one_of(node, "view", "reshape", "flatten"):
            _join_channel_shuffle(node)
        if node.op == "call_method" and (
            where := _arguments(node, "where", x=None, condition=None, other=None)
        ):
            _retarget(node, torch.where, where["condition"], where["x"], where["other"])
        for name, elementwise in (("max", torch.maximum), ("min", torch.minimum)):
            if (pair := _arguments(node, name, input=None, other=None)) and _is_tensor(pair["other"]):
                _retarget(node, elementwise, pair["input"], pair["other"])


def _is_tensor(argument: Any) -> bool:
    return isinstance(argument, fx.Node) and isinstance(argument.meta.get("example_value"), Tensor)


def _retarget(node: fx.Node, function: Callable[..., Tensor], *arguments: Any) -> None:
    node.op, node.target, node.args, node.kwargs = "call_function", function, arguments, {}


def _join_k_max(node: fx.Node, input: fx.Node, dim: Any, index: fx.Node) -> None:
    chain = [node]
    for _ in range(4):
        chain.append(chain[-1].prev)
    (_, values, sort, indices, topk), rank = chain, node.meta["example_value"].ndim
    sorting = _arguments(sort, "sort", input=None, dim=-1)
    choosing = _arguments(topk, "topk", input=None, k=None, dim=-1)
    if (
        sorting
        and choosing
        and all(list(earlier.users) == [later] for later, earlier in itertools.pairwise(chain))
        and (index, choosing["input"]) == (values, input)
        and takes_field(values, "values")
        and takes_field(indices, "indices")
        and isinstance(dim, int)
        and {sorting["dim"], choosing["dim"]} <= {dim, dim - rank, dim + rank}
    ):
        _retarget(node, k_max, input, choosing["k"], dim)
        for used in chain[1:]:
            node.graph.erase_node(used)


def _join_channel_shuffle(node: fx.Node) -> None:
    """Channels are split into groups, exchanged with them and joined again, which takes five dimensions."""
    chain = [node]
    for names in (["contiguous"], ["transpose", "permute"], ["view", "reshape", "unflatten"]):
        if _is_one_of(earlier := chain[-1].all_input_nodes[0], *names) and len(earlier.users) == 1:
            chain.append(earlier)
        elif names != ["contiguous"]:
            return
    from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq  # imports SymPy

    *_, exchange, split = chain
    source = split.all_input_nodes[0]
    before, grouped, after = (it.meta["example_value"].shape for it in (source, split, node))
    dimensions = [*itertools.chain(*(it if isinstance(it, Sequence) else [it] for it in exchange.args[1:]))]
    if (
        all(later.prev is earlier for later, earlier in itertools.pairwise(chain))
        and dimensions in ([1, 2], [2, 1], [0, 2, 1, 3, 4])
        and (len(before), len(grouped), len(after)) == (4, 5, 4)
        and isinstance(groups := grouped[1], int)
        and all(statically_known_true(it > 1) for it in grouped[1:3])  # or the result would be a view
        and statically_known_true(sym_eq(before, after))
        and statically_known_true(sym_eq(before, (grouped[0], groups * grouped[2], *grouped[3:])))
    ):
        _retarget(node, shuffled_channels, source, groups)
        for used in chain[1:]:
            node.graph.erase_node(used)


def _is_one_of(node: fx.Node, *names: str) -> bool:
    targets = [*names, *(getattr(torch, name, None) for name in names)]
    return node.op.startswith("call") and node.target in targets


def _arguments(node: fx.Node, name: str, **defaults: Any) -> dict[str, Any] | None:
    """A call's arguments by name, if it is to this function or method and gives no others."""
    if not node.op.startswith("call") or node.target not in (name, getattr(torch, name)):
        return None
    given = dict(zip(defaults, node.args, strict=False)) | node.kwargs
    return defaults | given if len(node.args) <= len(defaults) and given.keys() <= defaults.keys() else None
