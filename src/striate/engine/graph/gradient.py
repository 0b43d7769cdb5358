"""Builds the backward pass from each node's own rule, as more nodes of the same graph."""

from collections.abc import Callable, Collection, Iterable, Mapping

from ..kernels.node import Node, ancestry, labelled
from ..kernels.reduction import total


def depending(outputs: Iterable[Node], is_variable: Callable[[Node], bool]) -> list[Node]:
    """The nodes on a differentiable path from a variable to an output, in order."""
    found: dict[Node, None] = {}
    for node in ancestry(outputs, lambda node: node.differentiable()):
        if is_variable(node) or any(parent in found for parent in node.differentiable()):
            found[node] = None
    return list(found)


def backward(deltas: Iterable[tuple[Node, Node]], path: Collection[Node]) -> Mapping[Node, Node]:
    """The gradients in the variables of a path, given pairs of an output and the gradient in it."""
    gradients: dict[Node, Node] = {}
    on_path = set(path)

    def receive(node: Node, gradient: Node) -> None:
        gradient = total(gradient, node.shape)  # undoes broadcasting
        gradients[node] = gradients[node].plus_gradient(gradient) if node in gradients else gradient

    for output, delta in deltas:
        receive(output, delta)
    for node in reversed(list(path)):
        if node in gradients and (parents := node.differentiable()):
            wanted = [parent in on_path for parent in parents]
            with labelled(node.label):
                for parent, gradient in zip(
                    parents, node.gradients(gradients.pop(node), wanted), strict=True
                ):
                    if gradient and parent in on_path:
                        receive(parent, gradient)
    return gradients
