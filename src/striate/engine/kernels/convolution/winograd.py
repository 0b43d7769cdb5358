"""Winograd's minimal filtering: its matrices, derived from their points, and the code that applies one.

F(m, r) gives m outputs of an r-tap filter with m + r - 1 multiplications, as
`output @ ((weights @ taps) * (source @ samples))`. It is polynomial multiplication by evaluation and
interpolation, transposed (Lavin and Gray 2016, "Fast algorithms for convolutional neural networks").
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots, polyval, polyvander
from numpy.typing import NDArray

from ...codegen.kernel import Kernel
from ...codegen.scalars import Index
from ...codegen.vectors import Pointer, Vector

type Matrix = NDArray[np.float64]


class Matrices(NamedTuple):
    source: Matrix  # points x samples
    weights: Matrix  # points x taps
    output: Matrix  # outputs x points

    def error_growth(self) -> float:
        """How many times the rounding error of a plain sum each output has, on random data."""
        noise = (self.source**2).sum(1) * (self.weights**2).sum(1)
        return math.sqrt((self.output**2 @ noise).mean() / self.weights.shape[1])


def finite_points(count: int) -> list[float]:
    """Zero and opposite pairs, which share arithmetic; an even count takes infinity too.

    Errors are least for points spread about evenly round the projective line. Sixteenths multiply exactly.
    """
    sizes = [round(16 * math.tan(math.pi * i / count) ** 0.85) / 16 for i in range(1, (count + 1) // 2)]
    return [0.0, *(sign * size for size in ([1.0] if count <= 4 else sizes) for sign in (1, -1))]


@functools.cache
def minimal_filter(outputs: int, taps: int) -> Matrices:
    if taps == 1:
        return Matrices(np.eye(outputs), np.ones((outputs, 1)), np.eye(outputs))
    count = outputs + taps - 1
    points = finite_points(count)
    source, weights, output = np.zeros((count, count)), np.zeros((count, taps)), np.zeros((count, outputs))
    for i, point in enumerate(points):
        lagrange = polyfromroots(points[:i] + points[i + 1 :])
        source[i, : len(lagrange)] = lagrange
        weights[i] = polyvander(point, taps - 1) / polyval(point, lagrange)
        output[i] = polyvander(point, outputs - 1)
    if len(points) < count:  # infinity picks the leading coefficients
        source[-1], weights[-1, -1], output[-1, -1] = polyfromroots(points), 1, 1
    return Matrices(source, weights, output.T)


def _mirrored(a: Matrix, b: Matrix) -> bool:
    """Whether two rows are even + odd and even - odd, with enough terms for that to save work."""
    return bool(
        (abs(abs(a) - abs(b)) < 1e-12).all()
        and (a * b > 0).any()
        and (a * b < 0).any()
        and np.count_nonzero(a) > 2
    )


def _combine(row: Matrix, values: Sequence[Vector]) -> Vector:
    terms = sorted(
        (term for term in zip(map(float, row), values, strict=True) if term[0]), key=lambda term: term[0] != 1
    )
    if not terms:
        return values[0].like(0)
    (factor, total), *rest = terms
    total = total if factor == 1 else total * factor
    for factor, value in rest:
        total = _add_multiple(total, factor, value)
    return total


def _add_multiple(total: Vector, factor: float, value: Vector) -> Vector:
    return total + value if factor == 1 else total - value if factor == -1 else value.fma(factor, total)


def multiply(matrix: Matrix, values: Sequence[Vector]) -> Iterator[Vector]:
    """matrix @ values, sharing the work of neighbouring rows or columns that come from opposite points."""
    matrix, values, rows = matrix.copy(), list(values), iter(range(len(matrix)))
    for i in range(len(values) - 1):
        if _mirrored(a := matrix[:, i].copy(), b := matrix[:, i + 1].copy()):
            values[i : i + 2] = values[i] + values[i + 1], values[i] - values[i + 1]
            matrix[:, i], matrix[:, i + 1] = a * (a * b > 0), a * (a * b < 0)
    for i in rows:
        if i + 1 < len(matrix) and _mirrored(a := matrix[i], b := matrix[i + 1]):
            even, odd = a * (a * b > 0), a * (a * b < 0)
            factor = float(odd[np.flatnonzero(odd)[-1]])
            shared, opposed = _combine(even, values), _combine(odd / factor, values)
            yield from (_add_multiple(shared, sign * factor, opposed) for sign in (1, -1))
            next(rows)
        else:
            yield _combine(matrix[i], values)


def transform(
    k: Kernel, matrix: Matrix, source: Pointer, source_step: Index, out: Pointer, out_step: Index, run: int
) -> None:
    """Multiply the matrix by rows of `run` floats that lie `source_step` apart."""
    for offset in k.loop(run, k.lanes):
        values = [(source + i * source_step)[offset] for i in range(matrix.shape[1])]
        for i, value in enumerate(multiply(matrix, values)):
            (out + i * out_step)[offset] = value
