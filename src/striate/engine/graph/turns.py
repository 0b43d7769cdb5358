"""On which axes the inputs had best lie. Their shapes cannot tell a length from features, but layers do.

A first translation notes each copy that moves a node to other axes. A second turns the inputs beforehand.
"""

from collections.abc import Sequence

from ..kernels.convolution.node import Convolution
from ..kernels.embedding import Lookup
from ..kernels.layout import Input, Rearranged
from ..kernels.node import Node
from .memory import slot_of

type Turns = dict[int, list[int]]  # by slot, the axis that each standard one becomes


class Copies:
    def __init__(self) -> None:
        self.turns: Turns = {}  # that would have spared them
        self._loose: dict[Node, Turns | None] = {}

    def loose(self, node: Node) -> Turns | None:
        """The inputs from which a node has its axes, and their turns on the way. None if a layer set them."""
        if node not in self._loose and not isinstance(node, Convolution | Lookup | Rearranged):
            found: Turns | None = {slot_of(node.view): [*range(4)]} if isinstance(node, Input) else {}
            for inherited in map(self.loose, node.inputs):
                found = None if found is None or inherited is None else found | inherited
            self._loose[node] = found
        return self._loose.get(node)

    def note(self, copy: Rearranged, old: Sequence[int], new: Sequence[int]) -> None:
        if (earlier := self.loose(copy.parents[0])) is not None:
            moves, free = dict(zip(old, new, strict=True)), (axis for axis in range(4) if axis not in new)
            turn = [moves[axis] if axis in moves else next(free) for axis in range(4)]
            self._loose[copy] = turns = {slot: [turn[axis] for axis in it] for slot, it in earlier.items()}
            self.turns |= turns
