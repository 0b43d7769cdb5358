"""Records a network's calls as a graph like Dynamo's, by running its Python on blank tensors."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.overrides import TorchFunctionMode

from ..codegen.target import Target, UnsupportedError
from .effects import changed, is_idle_dropout
from .examples import example, tensors, translated_alone
from .operand import Operand, packed_like
from .rules import find

# What a network may ask of a tensor. Anything more would depend on its values, which are not there.
_FACTS = {"shape", "size", "dim", "ndim", "numel", "__len__", "dtype", "device"}
_FACTS |= {"is_floating_point", "sym_max"}


class Recorder(TorchFunctionMode):
    """The graph's placeholders are the blank `inputs`, then the `state`: all other tensors that calls read.

    No real tensor is changed. Calls that the engine knows are not even run: their rules give the shapes.
    """

    def __init__(self, inputs: Sequence[Tensor], target: Target) -> None:
        super().__init__()
        self.graph, self._target = fx.Graph(), target
        self.state: list[Tensor] = []
        self.nodes: dict[Tensor, fx.Node] = {}
        self._last_placeholder: fx.Node | None = None
        for tensor in inputs:
            self.nodes[tensor] = self._placeholder(tensor)

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name = (function.__self__ if function.__name__ == "__get__" else function).__name__
        if name in _FACTS:
            return function(*args, **kwargs or {})
        arguments, keywords = fx.node.map_aggregate((tuple(args), kwargs or {}), self._node_of)
        node = self.graph.create_node(*_as_dynamo_has_it(function, name, arguments), keywords)
        if (result := self._unrun(node)) is None:
            arguments, keywords = fx.node.map_arg((arguments, keywords), example)
            result = function(*arguments, **keywords)
        if name != "__setitem__":
            self._remember(node, result, name)
        return result

    def _node_of(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        if value not in self.nodes:
            self.state.append(value)
            self.nodes[value] = self._placeholder(nn.Parameter(blank(value.shape, value.dtype), False))
        return self.nodes[value]

    def _placeholder(self, tensor: Tensor) -> fx.Node:
        last = self._last_placeholder
        with self.graph.inserting_after(last) if last else self.graph.inserting_before():
            self._last_placeholder = node = self.graph.placeholder(f"tensor_{len(self.nodes)}")
        node.meta["example_value"] = tensor
        return node

    def _unrun(self, node: fx.Node) -> Tensor | None:
        """A blank for the new tensor that a call would give, laid out as the engine likes it."""
        if not (rule := find(node)) or rule.kind == "view" or changed(node) or is_idle_dropout(node):
            return None
        if not any(it.dtype is torch.float32 for it in tensors(*node.all_input_nodes)):
            return None  # a sum of masks, say, is no float
        try:
            result, _ = translated_alone(node, self._target)
        except UnsupportedError:
            return None
        if not isinstance(result, Operand):
            return None
        strides = packed_like(result.shape, [4 - axis for axis in result.axes])
        return torch.empty_strided(result.shape, strides, dtype=torch.float32, device="cpu")

    def _remember(self, node: fx.Node, result: Any, name: str) -> None:
        node.meta["example_value"] = result
        if isinstance(result, Tensor):
            self.nodes[result] = node
        elif isinstance(result, tuple):
            for i, part in enumerate(result):
                self._remember(self.graph.call_function(operator.getitem, (node, i)), part, name)
        else:
            raise TypeError(f"A network that calls `{name}` cannot be traced. Use torch.compile.")


def blank(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Memory that is never touched costs nothing. Integers may be indices, so they are zero."""
    return (torch.empty if dtype.is_floating_point else torch.zeros)(shape, dtype=dtype, device="cpu")


def _as_dynamo_has_it(
    function: Callable[..., Any], name: str, args: tuple[Any, ...]
) -> tuple[str, Any, tuple[Any, ...]]:
    """A node's kind, target and arguments."""
    if function.__name__ == "__get__":
        return "call_function", getattr, (*args, name)
    if name.startswith("__") and hasattr(operator, name):
        return "call_function", getattr(operator, name), args
    if name in ("__rsub__", "__rdiv__", "__rfloordiv__", "__rpow__"):
        return "call_function", getattr(operator, "truediv" if name == "__rdiv__" else name[3:-2]), args[::-1]
    if function.__qualname__.startswith(("Tensor.", "TensorBase.")):
        return "call_method", name, args
    return "call_function", function, args
