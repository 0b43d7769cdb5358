"""Convolution in the graph. Both of its gradients are convolutions again."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ...codegen.stage import Address, Block, Stage
from ...codegen.target import Target
from ..node import Computed, Gradients, Node, Planner
from ..pooling import Unpool
from ..sweep import Sweep
from ..view import Shape
from .algorithm import Algorithm
from .blocking import Problem, blocking
from .choice import best_algorithm, least_cycles
from .geometry import Geometry
from .kernel import Convolve, Packed
from .sparse import sparse_gradients
from .staging import Staged
from .weights import Filters, Repack

SPARSE_FROM = 4  # positions under one maximum


class Convolution(Node):
    """The source convolved with the weights. With a partner, `WeightGradient` comes from the same kernel."""

    computed_once = True

    def __init__(
        self,
        source: Node,
        weights: Node | None,
        geometry: Geometry,
        shape: Shape,
        target: Target,
        threads: int,
        partner: Node | None = None,
    ) -> None:
        super().__init__(shape, *(node for node in (source, weights, partner) if node))
        self.source, self.weights, self.partner = source, weights, partner
        unit = target.lanes if geometry.in_lanes else 1
        shapes = [it._replace(channels=it.channels // unit) for it in (source.shape, shape)]
        self.problem = Problem(geometry, shapes[0], shapes[1], bool(weights), bool(partner), target, threads)
        self.gradient: WeightGradient | None = None

    def rereads(self, source: Node) -> float:
        return float("inf") if source is self.weights else 1

    def gradients(self, delta: Node, wanted: Sequence[bool]) -> Gradients:
        assert self.weights
        source, weights, geometry = self.source, self.weights, self.problem.geometry
        if isinstance(delta, Unpool) and self._is_sparse(delta):
            return sparse_gradients(source, weights, geometry.rows, *delta.inputs)
        machine = self.problem.target, self.problem.threads
        for_source = Convolution(delta, weights, geometry.transposed(), source.shape, *machine)
        for_weights = Convolution(source, None, geometry, self.shape, *machine, partner=delta)
        if all(wanted):
            together = least_cycles(replace(for_source.problem, gradient=True))
            if together <= least_cycles(for_source.problem) + least_cycles(for_weights.problem):
                for_source = for_weights = Convolution(
                    delta, weights, geometry.transposed(), source.shape, *machine, partner=source
                )
        return [for_source, WeightGradient(for_weights, weights.shape) if wanted[1] else None]

    def _is_sparse(self, delta: Unpool) -> bool:
        geometry, windows = self.problem.geometry, delta.rows
        return (
            len(delta.inputs) == 2
            and (windows.count, windows.padding) == (1, 0)
            and self.shape.height >= SPARSE_FROM
            and self.source.shape.width == self.shape.width == 1
            and geometry == Geometry(geometry.rows)
        )

    def stages(
        self, planner: Planner, sweeps: Callable[[int], list[tuple[Sweep, int]]], shrink: int
    ) -> list[Stage]:
        """`sweeps(bands)` gives what is fused after it, which pools up to `shrink` rows into one."""
        algorithm = best_algorithm(self.problem)
        blocks = blocking(self.problem, algorithm, shrink)
        weights, before = self._packed(planner, algorithm, self.weights)
        gradient, after = self._packed(planner, algorithm, self.gradient, blocks.parts)
        source = Staged(planner.expression(self.source), self.source.shape, algorithm.source)
        partner = (
            Staged(planner.expression(self.partner), self.shape, algorithm.result) if self.partner else None
        )
        main = Convolve(
            algorithm, blocks, self.shape, source, weights, sweeps(blocks.bands), partner, gradient
        )
        main.label = str(algorithm)
        return [*before, main, *after]

    def _packed(
        self, planner: Planner, algorithm: Algorithm, node: Node | None, parts: int | None = None
    ) -> tuple[Packed | None, list[Stage]]:
        if node is None:
            return None, []
        filters = Filters(planner.home(node), self.problem.geometry, algorithm)
        if algorithm.chunk:
            return Packed(None, filters), []
        memory = Address(Block(4 * (parts or 1) * algorithm.slices * algorithm.weight_steps["slice"]))
        return Packed(memory, None), [Repack(filters, memory, planner.threads, parts)]


class WeightGradient(Computed):
    def __init__(self, convolution: Convolution, shape: Shape) -> None:
        super().__init__(shape, convolution)
        convolution.gradient = self

    def rereads(self, source: Node) -> float:
        return 0

    def stages(self, planner: Planner) -> list[Stage]:
        return []
