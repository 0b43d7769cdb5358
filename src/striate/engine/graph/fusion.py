"""Decides when each node can be computed, and which nodes are worth memory. All the others are fused."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ..kernels.convolution.node import Convolution, WeightGradient
from ..kernels.node import Computed, Node, Resident, Store, ancestry
from ..kernels.pooling import Pool, Winner
from ..kernels.reduction import Partial

# A node that several kernels read is recomputed in each, unless that takes this many instructions a
# vector, or reads this many times the node's own size.
RECOMPUTE_COST, RECOMPUTE_TRAFFIC = 48, 2


class Moment(NamedTuple):
    """A place in the order of work: `step` barriers after the kernel of the node numbered `anchor`.

    Step 0 is that kernel itself. There, a `shrink` above 1 follows pooling over that many rows.
    """

    anchor: int
    step: int = 0
    shrink: int = 1

    def later(self) -> Moment:
        return Moment(self.anchor, self.step + 1)


class Fusion:
    def __init__(self, forward: Sequence[Node], backward: Sequence[Node], turn: int) -> None:
        """Takes the stores of both passes. Nodes of the backward pass are numbered from `turn` on."""
        self.nodes, self.turn = ancestry([*forward, *backward]), turn
        self.readers: dict[Node, list[Node]] = defaultdict(list)
        self.moments: dict[Node, Moment] = {}
        self.stored: set[Node] = set()
        self._unpooled: set[int] = set()  # convolutions that can still take a pooling
        for node in self.nodes:
            for source in dict.fromkeys(node.inputs):
                self.readers[source].append(node)
        for node in self.nodes:
            self.moments[node] = self._earliest(node)
        self._choose_stored()

    def _earliest(self, node: Node) -> Moment:
        if isinstance(node, WeightGradient):
            return self.moments[node.inputs[0]].later()
        if isinstance(node, Convolution):
            self._unpooled.add(node.order)
            return Moment(node.order)
        if isinstance(node, Computed):
            return Moment(node.order, 1)
        if (
            isinstance(node, Partial)
            and node.order > self.turn
            and (host := self._host_of_bias_gradient(node))
        ):
            return Moment(host.order)
        if isinstance(node, Pool) and node.rows.tiles and type(node.rows.size) is int and node.rows.size > 1:
            moment = self.moments[node.inputs[0]]
            if moment == Moment(moment.anchor) and moment.anchor in self._unpooled:
                self._unpooled.remove(moment.anchor)
                return Moment(moment.anchor, 0, node.rows.size)
        start = Moment(self.turn if node.order >= self.turn and not isinstance(node, Winner) else -1)
        moments = (
            self.moments[it] if node.is_pointwise(it) else self.moments[it].later() for it in node.inputs
        )
        return max([start, *moments])

    def _host_of_bias_gradient(self, partial: Partial) -> Node | None:
        """A weight gradient's kernel that goes over the same delta, if no kernel waits for this sum."""
        moment = self.moments[delta := partial.inputs[0]]
        if moment.step == 0 and moment.anchor != self.turn:
            return None  # the kernel that makes the delta sums it
        if any(
            isinstance(it, Convolution | Computed) for it in ancestry([partial], self.readers.__getitem__)
        ):
            return None
        hosts = (it for it in self.readers[delta] if isinstance(it, Convolution))
        return next((it for it in hosts if it.partner is delta and it.weights is None), None)

    def _beside(self, reader: Node, node: Node) -> bool:
        """Whether the reader is computed in the same kernel as the node."""
        return self.moments[reader][:2] == self.moments[node][:2] and not isinstance(reader, Resident)

    def _choose_stored(self) -> None:
        leaves: dict[Node, set[Node]] = {}  # what computing a node reads from memory
        work: dict[Node, set[Node]] = {}  # and the lazy nodes that it goes through
        for node in self.nodes:
            if isinstance(node, Resident):
                leaves[node], work[node] = {node}, set()
                continue
            sources = () if isinstance(node, Convolution) else node.inputs
            leaves[node] = set().union(*(leaves[source] for source in sources))
            work[node] = {node}.union(*(work[source] for source in sources))
            if self._needs_memory(node, leaves[node], work[node]):
                self.stored.add(node)
                leaves[node], work[node] = {node}, set()

    def _needs_memory(self, node: Node, leaves: set[Node], work: set[Node]) -> bool:
        if isinstance(node, Store | Computed):
            return True
        readers = [reader for reader in self.readers[node] if reader.rereads(node)]
        rereads = max((reader.rereads(node) for reader in readers), default=0)
        if rereads == float("inf"):
            return True
        escapes = not all(self._beside(reader, node) for reader in readers)
        if any(it.computed_once for it in work):
            return escapes
        cost = sum(it.cost for it in work)
        if rereads > 1 and (cost > 8 or (cost and leaves and rereads >= 4)):
            return True
        kernels = {self.moments[reader] if reader.is_pointwise(node) else reader for reader in readers}
        traffic = sum(leaf.shape.size for leaf in leaves) / node.shape.size
        return len(kernels) > 1 and (cost >= RECOMPUTE_COST or traffic >= RECOMPUTE_TRAFFIC)
