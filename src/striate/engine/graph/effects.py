"""What calls do besides computing values: they share memory, change it, and are watched through autograd."""

import functools
import inspect
import operator
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_leaves

from .examples import example, is_ordinary, tensors

_RESHAPING = {"squeeze_", "unsqueeze_", "transpose_", "t_", "swapaxes_", "swapdims_", "as_strided_"}
_RESHAPING |= {"resize_", "resize_as_", "set_"}
_WATCHING = {"grad", "backward", "retain_grad", "register_hook"}
_signature = functools.cache(inspect.signature)


def _name(node: fx.Node) -> str:
    return getattr(node.target, "__name__", str(node.target)) if node.op.startswith("call") else ""


def _settings(node: fx.Node) -> dict[str, Any]:
    """A call's arguments by name, also those given by position to `torch.nn.functional`."""
    if not inspect.isfunction(node.target) or node.target.__module__ != "torch.nn.functional":
        return node.kwargs
    bound = _signature(node.target).bind(*node.args, **node.kwargs)
    bound.apply_defaults()
    return bound.arguments


def is_state(node: fx.Node) -> bool:
    return isinstance(example(node), torch.nn.Parameter) or "_buffers_" in node.name


def is_idle_dropout(node: fx.Node) -> bool:
    """Such a call returns its very input, although its example value is a copy."""
    settings = _settings(node) if "dropout" in _name(node) else {}
    return not settings.get("inplace") and not (settings.get("training", True) and settings.get("p", True))


def storages(*nodes: fx.Node) -> set[int]:
    """The memory of these nodes' tensors, under one number where `mark_aliases` found that it is shared."""
    return {
        node.meta.get("aliases", {}).get(storage := it.untyped_storage()._cdata, storage)
        for node in nodes
        for it in tensors(node)
        if is_ordinary(it)
    }


def changed(*nodes: fx.Node) -> set[int]:
    """The storages that these calls change in place."""
    targets: list[Any] = []
    for node in nodes:
        name, settings = _name(node), _settings(node)
        is_operator = getattr(operator, name, None) is node.target and name.startswith(("i", "setitem"))
        if is_operator or name.endswith("_") or settings.get("inplace"):
            targets.append(node.args[:1] or node.all_input_nodes[:1])
        targets.append(settings.get("out"))
    return storages(*(it for it in tree_leaves(targets) if isinstance(it, fx.Node)))


def reshaped_in_place(graph: fx.Graph) -> set[int]:
    """Storages whose example values show only their last shape."""
    return changed(*(node for node in graph.nodes if _name(node) in _RESHAPING))


def mark_aliases(graph: fx.Graph) -> None:
    """Tells `storages` of the sharing that example values do not show."""
    aliases: dict[int, int] = {}
    for node in graph.nodes:
        node.meta["aliases"] = aliases
        if is_idle_dropout(node):
            aliases.update(zip(storages(node), storages(node.all_input_nodes[0]), strict=False))
    # Arguments may overlap in a later call: Dynamo has no guard against that.
    arguments = storages(*(node for node in graph.find_nodes(op="placeholder") if not is_state(node)))
    if arguments & changed(*graph.nodes):
        merged = arguments | {copy for copy, original in aliases.items() if original in arguments}
        aliases.update(dict.fromkeys(merged, min(arguments)))


def _learns(node: fx.Node) -> bool:
    return node.op.startswith("call") and any(it.requires_grad for it in tensors(node))


def is_watched(node: fx.Node) -> bool:
    """Whether the program may ask for this tensor's gradient, so that autograd must see all of it."""
    return _learns(node) and any(user.op == "output" or _name(user) in _WATCHING for user in node.users)


def networks(graph: fx.Graph) -> dict[fx.Node, fx.Node]:
    """For each call with a gradient, the first of those connected to it. Each such group, like an actor
    and a critic, may get a backward pass of its own."""
    learning = dict.fromkeys(filter(_learns, graph.nodes))
    firsts: dict[fx.Node, fx.Node] = {}
    for first in learning:
        pending = [first]
        while pending:
            if (node := pending.pop()) in learning and node not in firsts:
                firsts[node] = first
                pending += [*node.all_input_nodes, *node.users]
    return firsts
