"""Elementwise functions, each written once with its derivative, for every kernel to fuse.

A derivative is stated in the function's result where that is possible, as the input then needs no memory.
"""

import math
from collections.abc import Callable

from ..codegen import functions
from ..codegen.vectors import Vector
from .node import Function, Gradients, Node


def activation(
    name: str,
    cost: int,
    forward: Callable[..., Vector],
    backward: Callable[..., Vector],
    *,
    from_result: bool,
) -> Function:
    """From `forward(x, *settings)` and `backward(delta, x or the result, *settings)`."""
    chain = Function(f"{name} backward", backward, cost=2 if from_result else cost)

    def derivatives(delta: Node, result: Node, x: Node, *settings: Node) -> Gradients:
        return [chain(delta, result if from_result else x, *settings), *(None for _ in settings)]

    return Function(name, forward, derivatives, cost)


def _gelu_backward(delta: Vector, x: Vector) -> Vector:
    return delta * x.fma(functions.normal_density(x), functions.normal_probability(x))


def _gelu_gate(x: Vector) -> Vector:
    """(1 + tanh(u)) / 2 with u = sqrt(2 / pi) (x + 0.044715 x^3)."""
    return functions.sigmoid(x * (x * x).fma(0.044715, 1.0) * math.sqrt(8 / math.pi))


def _gated_backward(delta: Vector, x: Vector, gate: Vector, inner_slope: Vector | float) -> Vector:
    """For x sigmoid(u(x)), given that sigmoid and the slope of u."""
    return delta * gate * (x * inner_slope).fma(1 - gate, 1.0)


def _gelu_tanh_backward(delta: Vector, x: Vector) -> Vector:
    return _gated_backward(delta, x, _gelu_gate(x), (x * x).fma(3 * 0.044715, 1.0) * math.sqrt(8 / math.pi))


def _mish_gate(x: Vector) -> Vector:
    """tanh(softplus(x))."""
    grown = functions.exp(x.at_most(20.0))
    return grown * (grown + 2) / grown.fma(grown + 2, 2.0)


def _mish_backward(delta: Vector, x: Vector) -> Vector:
    gate = _mish_gate(x)
    return delta * (x * functions.sigmoid(x)).fma(1 - gate * gate, gate)


def _power(x: Vector, exponent: Vector) -> Vector:
    """For an exponent that is not whole."""
    return functions.exp(functions.log(x) * exponent)


def _ramp(x: Vector) -> Vector:
    return (x + 3).at_least(0.0).at_most(6.0) * (1 / 6)


def _zero_if_outside(value: Vector, x: Vector, low: Vector | float, high: Vector | float) -> Vector:
    return value.like(0).where((x <= low) | (x >= high), value)


def _zero_unless_between(value: Vector, x: Vector, low: Vector, high: Vector) -> Vector:
    """An infinite bound is none."""
    return value.where(((x > low) | low.equals(-math.inf)) & ((x < high) | high.equals(math.inf)), 0.0)


RELU = activation(
    "relu", 1, lambda x: x.at_least(0.0), lambda d, y: d.like(0).where(y <= 0, d), from_result=True
)
_LEAK = Function("leak", lambda d, x, slope: d.where(x > 0, d * slope), cost=3)
LEAKY_RELU = Function(
    "leaky relu",
    lambda x, slope: x.where(x > 0, x * slope),
    lambda d, y, x, slope: [_LEAK(d, x, slope), d * -RELU(-x)],
    cost=3,
)
HARDTANH = activation(
    "hardtanh", 2, lambda x, low, high: x.at_least(low).at_most(high), _zero_if_outside, from_result=True
)
HARDSIGMOID = activation(
    "hardsigmoid", 4, _ramp, lambda d, x: _zero_if_outside(d * (1 / 6), x, -3, 3), from_result=False
)
HARDSWISH = activation(
    "hardswish",
    5,
    lambda x: x * _ramp(x),
    lambda d, x: d.where(x >= 3, d.like(0).where(x <= -3, d * x.fma(1 / 3, 0.5))),
    from_result=False,
)
ELU = activation(
    "elu",
    18,
    lambda x, alpha, rate: x.where(x > 0, functions.expm1(x.at_most(0.0) * rate) * alpha),
    lambda d, y, alpha, rate: d.where(y > 0, d * (y + alpha) * rate),
    from_result=True,
)
TANH = activation("tanh", 22, functions.tanh, lambda d, y: d * (1 - y * y), from_result=True)
SIGMOID = activation("sigmoid", 22, functions.sigmoid, lambda d, y: d * y * (1 - y), from_result=True)
SILU = activation(
    "silu",
    23,
    lambda x: x * functions.sigmoid(x),
    lambda d, x: _gated_backward(d, x, functions.sigmoid(x), 1.0),
    from_result=False,
)
GELU = activation(
    "gelu", 24, lambda x: x * functions.normal_probability(x), _gelu_backward, from_result=False
)
GELU_TANH = activation("tanh gelu", 26, lambda x: x * _gelu_gate(x), _gelu_tanh_backward, from_result=False)
MISH = activation("mish", 28, lambda x: x * _mish_gate(x), _mish_backward, from_result=False)
RSQRT = activation("rsqrt", 16, lambda x: 1 / x.sqrt(), lambda d, y: d * y * y * y * -0.5, from_result=True)
SQRT = activation("sqrt", 8, Vector.sqrt, lambda d, y: d / (y + y), from_result=True)
ABS = activation("abs", 1, abs, lambda d, x: d.where(x > 0, (-d).where(x < 0, 0.0)), from_result=False)
EXP = activation("exp", 16, functions.exp, lambda d, y: d * y, from_result=True)
LOG = activation("log", 24, functions.log, lambda d, x: d / x, from_result=False)
POWER = activation("power", 40, _power, lambda d, x, p: d * p * _power(x, p - 1), from_result=False)
SOFTPLUS = activation(
    "softplus",
    48,
    lambda x, limit: x.where(x > limit, functions.softplus(x)),
    lambda d, x, limit: d.where(x > limit, d * functions.sigmoid(x)),
    from_result=False,
)
CLAMP = activation("clamp", 2, HARDTANH.compute, _zero_unless_between, from_result=False)
WHERE: Function = Function(
    "where",
    lambda mask, a, b: a.where(mask > 0, b),
    lambda d, y, mask, a, b: [None, WHERE(mask, d, 0), WHERE(mask, 0, d)],
    cost=2,
)
_WON = Function("won", lambda d, a, b: d.like(0).where(a < b, (d * 0.5).where(a.equals(b), d)), cost=4)
LARGER = Function(
    "larger",
    lambda a, b: b.where(b.is_nan(), a.at_least(b)),
    lambda d, y, a, b: [_WON(d, a, b), _WON(d, b, a)],
    cost=3,
)
