"""Finds the rule for a call in Dynamo's graph: by PyTorch's own function, whatever module called it."""

import inspect
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast

import torch
from torch import fx

from ...codegen.target import UnsupportedError
from .. import idioms

type Kind = Literal["heavy", "light", "view"]
type Size = int | Sequence[int]


@dataclass(frozen=True)
class Rule:
    """A `heavy` operation makes a region worth a native call. A `view` may share its input's memory."""

    translate: Callable[..., Any]
    kind: Kind
    signature: inspect.Signature

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise UnsupportedError(f"these arguments ({error})") from None
        return self.translate(*args, **kwargs)


_rules: dict[Any, Rule] = {}


def rule[Translate: Callable[..., Any]](
    names: str, kind: Kind = "light", functional_only: bool = False
) -> Callable[[Translate], Translate]:
    """Serves the functions, methods and operators of these names; or `torch.nn.functional`'s alone."""

    def register(translate: Translate) -> Translate:
        entry = Rule(translate, kind, inspect.signature(translate))
        for name in names.split():
            homes = (
                [torch.nn.functional]
                if functional_only
                else [torch.nn.functional, torch._C._nn, torch, operator, idioms]
            )
            _rules.update(
                {getattr(home, name): entry for home in homes if inspect.isroutine(getattr(home, name, None))}
            )
            _rules[getattr if name == "getattr" else name] = entry
        return translate

    return register


def find(node: fx.Node) -> Rule | None:
    """The engine imports nothing of Striate's, so it knows a function of that by its name."""
    if node.op == "call_function" and str(getattr(node.target, "__module__", "")).startswith("striate.nn."):
        return _rules.get(cast(Callable[..., Any], node.target).__name__)
    return _rules.get(node.target) if node.op in ("call_function", "call_method") else None


def pair(size: Size, rank: int, trivial: int) -> tuple[int, int]:
    """A setting for rows and columns. A sequence has one column, which takes the trivial value."""
    sizes = [size] if isinstance(size, int) else list(size)
    return sizes[0], sizes[-1] if rank == 4 else trivial
