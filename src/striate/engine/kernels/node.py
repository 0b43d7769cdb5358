"""The graph that the engine runs. A node says how to compute one vector of itself, and its gradients.

Most nodes are lazy: they are computed inside whichever kernel reads them, which is all that fusion is.
"""

import copy
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Protocol, Self, cast

from ..codegen.kernel import Kernel
from ..codegen.scalars import Index
from ..codegen.stage import Stage, Template
from ..codegen.target import Target, UnsupportedError
from ..codegen.vectors import Element, Pointer, Vector
from .view import C, Shape, View

_creation = itertools.count()
_label = ContextVar("label", default="")


@contextmanager
def labelled(label: str) -> Iterator[None]:
    """Nodes made within carry the name of this layer into profiles."""
    token = _label.set(label)
    try:
        yield
    finally:
        _label.reset(token)


@dataclass
class Point:
    """Where a vector is computed: `count` channels from `c` on, of one pixel of one image."""

    k: Kernel
    n: Index
    y: Index
    x: Index
    c: Index
    count: int
    fresh: Callable[[Point], Pointer] | None = None  # finds the running convolution's result
    held: dict[View, Pointer] = field(default_factory=dict)  # where this vector of a tensor is at hand
    known: dict[Hashable, Vector] = field(default_factory=dict)

    def __getitem__(self, node: Node) -> Vector:
        if node not in self.known:
            self.known[node] = node.emit(self)
        return self.known[node]

    def moved(self, n: Index, y: Index, x: Index) -> Point:
        return replace(self, n=n, y=y, x=x, held={}, known={})

    def load(self, view: View) -> Vector:
        if view in self.held:
            return self.held[view][0]
        count = self.k.target.padded(self.count) if view.padded else self.count
        return view.at(self.n, self.y, self.x, self.c).load(count, view.strides[C])

    def store(self, view: View, value: Vector) -> None:
        if view in self.held:
            self.held[view][0] = value
            return
        count = self.k.target.padded(self.count) if view.padded else self.count
        view.at(self.n, self.y, self.x, self.c).store(value, count, view.strides[C])


class Planner(Protocol):
    """What a node that brings its own kernel may ask while stages are laid out."""

    target: Target
    threads: int

    def home(self, node: Node) -> View:
        """The memory of a stored node."""

    def expression(self, node: Node) -> Node:
        """The node in terms of loads from memory."""


type Gradients = Sequence[Node | None]


class Node(Template):
    planning_only = frozenset({"shape", "order", "label", "totals", "parents", "rule"})
    cost: int = 1  # rough instructions a vector
    computed_once = False  # if so, it or what follows it in its kernel is stored for other kernels
    element: Element = "float"

    def __init__(self, shape: Shape, *inputs: Node) -> None:
        self.shape, self.inputs, self.label = shape, inputs, _label.get()
        self.order = next(_creation)  # inputs come first, so this sorts a graph
        self.totals: dict[Shape, Node] = {}

    def emit(self, at: Point) -> Vector:
        raise NotImplementedError

    def differentiable(self) -> Sequence[Node]:
        return self.inputs

    def gradients(self, delta: Node, wanted: Sequence[bool]) -> Gradients:
        """The loss's gradient in each of `differentiable()`, given its gradient in this node."""
        raise NotImplementedError

    def plus_gradient(self, other: Node) -> Node:
        """The sum of two gradients of one tensor."""
        return self + other

    def is_pointwise(self, source: Node) -> bool:
        """Whether each vector of this node reads just the same vector of the source."""
        return False

    def rereads(self, source: Node) -> float:
        """How many times each vector of the source is read; infinite if it must be in memory."""
        return max(1, self.shape.size / source.shape.size)

    def rebuilt(self, inputs: Sequence[Node]) -> Self:
        twin = copy.copy(self)
        twin.inputs = tuple(inputs)
        return twin

    def __add__(self, other: Term) -> Node:
        return ADD(self, other)

    def __sub__(self, other: Term) -> Node:
        return SUBTRACT(self, other)

    def __mul__(self, other: Term) -> Node:
        return MULTIPLY(self, other)

    def __truediv__(self, other: Term) -> Node:
        return DIVIDE(self, other) if isinstance(other, Node) or not other else self * (1 / other)

    def __neg__(self) -> Node:
        return self * -1.0


type Term = Node | float


def ancestry(
    roots: Iterable[Node], parents: Callable[[Node], Iterable[Node]] = lambda node: node.inputs
) -> list[Node]:
    """The roots and all that they depend on, each after its parents."""
    found, pending = set(roots := list(roots)), roots
    while pending:
        fresh = set(parents(pending.pop())) - found
        found |= fresh
        pending += fresh
    return sorted(found, key=lambda node: node.order)


class Constant(Node):
    cost = 0

    def __init__(self, number: float, element: Element = "float") -> None:
        super().__init__(Shape(1, 1, 1, 1))
        self.number, self.element = float(number), element

    def emit(self, at: Point) -> Vector:
        number = cast(Vector, self.number)  # a float is one of the kernel's arguments
        return at.k.builder.parked(self, lambda: number.to(self.element))


class Resident(Node):
    """A node whose value is in memory, and is not computed a vector at a time."""

    def home(self, planner: Planner) -> View:
        raise NotImplementedError

    def rereads(self, source: Node) -> float:
        return float("inf")


class Load(Resident):
    def __init__(self, view: View) -> None:
        super().__init__(view.shape)
        self.view, self.element = view, view.element

    def home(self, planner: Planner) -> View:
        return self.view

    def emit(self, at: Point) -> Vector:
        return at.load(self.view)


class Store(Node):
    """Writes its input to given memory."""

    def __init__(self, source: Node, view: View) -> None:
        super().__init__(view.shape, source)
        self.view = view

    def is_pointwise(self, source: Node) -> bool:
        return source.shape == self.shape


class Computed(Node):
    """A node that a kernel of its own writes to memory."""

    computed_once = True

    def stages(self, planner: Planner) -> list[Stage]:
        raise NotImplementedError

    def rereads(self, source: Node) -> float:
        return float("inf")


@dataclass(frozen=True)
class Function:
    """An elementwise function. `derivatives(delta, result, *inputs)` gives the inputs' gradients."""

    name: str
    compute: Callable[..., Vector] = field(compare=False, repr=False)
    derivatives: Callable[..., Gradients] | None = field(default=None, compare=False, repr=False)
    cost: int = 1

    def __call__(self, *terms: Term, shape: Shape | None = None, element: Element | None = None) -> Apply:
        return Apply(
            self, [term if isinstance(term, Node) else Constant(term) for term in terms], shape, element
        )


class Apply(Node):
    """A function of inputs that broadcast together, in the first one's precision."""

    def __init__(
        self, function: Function, inputs: Sequence[Node], shape: Shape | None, element: Element | None
    ) -> None:
        shape = shape or Shape(*map(max, zip(*(source.shape for source in inputs), strict=True)))
        if any(
            length not in (1, full)
            for source in inputs
            for length, full in zip(source.shape, shape, strict=True)
        ):
            raise UnsupportedError("shapes that do not broadcast")
        super().__init__(shape, *inputs)
        self.function, self.cost, self.element = function, function.cost, element or inputs[0].element

    def emit(self, at: Point) -> Vector:
        return self.function.compute(*(at[source] for source in self.inputs)).to(self.element)

    def differentiable(self) -> Sequence[Node]:
        return self.inputs if self.function.derivatives else ()

    def gradients(self, delta: Node, wanted: Sequence[bool]) -> Gradients:
        assert self.function.derivatives
        return self.function.derivatives(delta, self, *self.inputs)

    def is_pointwise(self, source: Node) -> bool:
        return source.shape == self.shape


class Derived(Apply):
    """A value whose gradients in `parents` come from a hand-derived rule, not from its parts."""

    def __init__(self, value: Node, parents: Sequence[Node], rule: Callable[[Node], Gradients]) -> None:
        super().__init__(IDENTITY, [value], None, None)
        self.parents, self.rule = parents, rule

    def differentiable(self) -> Sequence[Node]:
        return self.parents

    def gradients(self, delta: Node, wanted: Sequence[bool]) -> Gradients:
        return self.rule(delta)


IDENTITY = Function("identity", lambda a: a, lambda d, y, a: [d], cost=0)
ADD = Function("add", lambda a, b: a + b, lambda d, y, a, b: [d, d])
SUBTRACT = Function("subtract", lambda a, b: a - b, lambda d, y, a, b: [d, -d])
MULTIPLY = Function("multiply", lambda a, b: a * b, lambda d, y, a, b: [d * b, d * a])
DIVIDE = Function("divide", lambda a, b: a / b, lambda d, y, a, b: [d / b, -(d * y / b)], cost=8)
