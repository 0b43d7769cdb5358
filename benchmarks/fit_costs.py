#!/usr/bin/env python3
"""Time rival algorithms on a range of layers, and fit the prices (`CYCLES`) of the engine's cost model."""

import argparse
import random
import time
from collections.abc import Callable
from unittest import mock

import numpy as np
import torch
from scipy.optimize import least_squares

from striate.engine.codegen.target import host
from striate.engine.graph.fusion import Fusion
from striate.engine.graph.memory import place
from striate.engine.graph.operand import Builder
from striate.engine.graph.schedule import Schedule
from striate.engine.kernels.activations import RELU
from striate.engine.kernels.convolution import choice, cost, node
from striate.engine.kernels.convolution.algorithm import Algorithm
from striate.engine.kernels.convolution.blocking import Problem
from striate.engine.kernels.convolution.geometry import Axis, Geometry
from striate.engine.kernels.node import Constant, Store
from striate.engine.kernels.view import C, H, N, Shape, W, dense_strides
from striate.engine.runtime.program import Pass, compile_passes

MOST_FLOATS = 1 << 23


def random_problem(chance: random.Random) -> Problem:
    """A layer of 0.1 to 6 GFLOP, forward or backward."""
    while True:
        side, taps, stride = (
            chance.choice([1, 5, 7, 10, 14, 19, 32, 56]),
            chance.choice([1, 3, 3, 3, 5]),
            chance.choice([1, 1, 2]),
        )
        widths = [3, 16, 32, 64, 96, 128, 256, 512] if side > 1 else [128, 1000, 4096]
        axis = Axis(taps, stride, padding=taps // 2) if taps > 1 < side else Axis()
        source = Shape(chance.choice([1, 8, 16, 32, 64]), side, side, chance.choice(widths))
        result = Shape(source.images, *[-(-side // axis.stride)] * 2, chance.choice(widths[1:]))
        weights = source.channels * result.channels * axis.taps**2
        flops = 2 * result.size * weights / result.channels
        if 1e8 < flops < 6e9 and max(source.size, result.size, weights) < MOST_FLOATS // 2:
            geometry, machine = Geometry(axis, axis), (host(), torch.get_num_threads())
            if chance.random() < 0.5:
                return Problem(geometry, source, result, True, False, *machine)
            return Problem(geometry.transposed(), result, source, True, True, *machine)


def timer(problem: Problem, algorithm: Algorithm, memory: torch.Tensor) -> Callable[[], float]:
    """Compiles the layer after a ReLU. Each call runs it on other memory, as a network would."""
    builder, geometry = Builder(problem.target, problem.threads), problem.geometry
    ends = problem.shape.channels, problem.source.channels
    first, last = reversed(ends) if geometry.reversed else ends
    kernel = Shape(first, geometry.rows.taps, geometry.columns.taps, last)
    x, partner, y = (
        builder.tensor(
            *([values[axis] for axis in (N, C, H, W)] for values in (shape, dense_strides(shape)))
        ).node
        for shape in (problem.source, problem.shape, problem.shape)
    )
    stored = [kernel[axis] for axis in (N, C, H, W)]
    weights, gradient = (builder.tensor(stored, dense_strides(stored)).node for _ in range(2))
    machine = problem.target, problem.threads
    layer = node.Convolution(
        RELU(x), weights, geometry, problem.shape, *machine, partner if problem.gradient else None
    )
    stores = [Store(layer, y.view)]
    if problem.gradient:
        stores.append(Store(node.WeightGradient(layer, kernel), gradient.view))
    with mock.patch.object(node, "best_algorithm", return_value=algorithm):
        stages = Pass("", Schedule(Fusion(stores, [], Constant(0).order), *machine).forward)
    _, scratch = place(stages.blocks, [])
    compile_passes([stages], problem.target)

    def seconds() -> float:
        addresses = [row.data_ptr() + 64 * random.randrange(MOST_FLOATS // 32) for row in memory]
        start = time.perf_counter()
        stages.run(0, scratch, [0, *addresses])
        return time.perf_counter() - start

    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=60)
    parser.add_argument("--rivals", type=int, default=7, help="algorithms a layer, beside the chosen one")
    options = parser.parse_args()
    chance, memory, races = random.Random(0), torch.randn(5, MOST_FLOATS), []
    for _ in range(options.layers):
        problem = random_problem(chance)
        best = choice.best_algorithm(problem)
        every = (it for schemes in choice.whole(problem) for it in choice.variants(problem, schemes))
        near = [it for it in every if cost.cycles(problem, it) < 1.35 * cost.cycles(problem, best)]
        rivals = [best, *chance.sample(near, min(len(near), options.rivals))]
        timers = [timer(problem, it, memory) for it in rivals]
        seconds = np.sort([[run() for run in timers] for _ in range(7)], axis=0)[1]
        races.append((np.array([cost.work(problem, it) for it in rivals]), seconds))
    clock = np.median([work[0] @ cost.CYCLES / seconds[0] for work, seconds in races])

    def errors(logs: np.ndarray) -> np.ndarray:
        """Ranking a layer's algorithms matters more than its absolute time. Prices stay near the old ones."""
        each = [np.log(work @ np.exp(logs) / clock / seconds) for work, seconds in races]
        return np.concatenate([*(it - 0.7 * it.mean() for it in each), 0.05 * (logs - np.log(cost.CYCLES))])

    fitted = np.exp(least_squares(errors, np.log(cost.CYCLES), loss="soft_l1", f_scale=0.08).x)
    for label, prices in (("now", np.array(cost.CYCLES)), ("fitted", fitted)):
        regret = np.mean([seconds[(work @ prices).argmin()] / seconds.min() - 1 for work, seconds in races])
        print(f"{label}: {prices.round(2).tolist()}; its choices are {regret:.1%} slower than the best timed")


if __name__ == "__main__":
    main()
