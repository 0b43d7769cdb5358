"""Arithmetic, activations and dropout."""

import functools
import math

from ...kernels import activations as f
from ...kernels.dropout import dropout
from ...kernels.node import ADD, DIVIDE, MULTIPLY, SUBTRACT, Function, Term
from ...kernels.view import Shape
from ..operand import Operand, aligned, onto, require
from .registry import rule
from .shapes import chunk

type Value = Operand | float


def apply(function: Function, *values: Value) -> Operand:
    require(
        all(isinstance(value, Operand | int | float) for value in values), "an operand that is no real number"
    )
    operands = [value for value in values if isinstance(value, Operand)]
    nodes, axes = aligned(*operands)
    terms: list[Term] = [nodes.pop(0) if isinstance(value, Operand) else value for value in values]
    return operands[0].like(function(*terms), axes)


def with_settings(function: Function, x: Operand, *settings: float) -> Operand:
    require(not any(isinstance(setting, Operand) for setting in settings), "a tensor as a setting")
    return apply(function, x, *settings)


def _plain(function: Function, input: Operand, inplace: bool = False) -> Operand:
    return apply(function, input)


for _function in (
    f.RELU,
    f.TANH,
    f.SIGMOID,
    f.SILU,
    f.MISH,
    f.HARDSWISH,
    f.HARDSIGMOID,
    f.RSQRT,
    f.SQRT,
    f.ABS,
    f.EXP,
    f.LOG,
):
    rule(f"{_function.name} {_function.name}_")(functools.partial(_plain, _function))


def _scaled(value: Value, factor: float) -> Value:
    return (
        value
        if factor == 1
        else apply(MULTIPLY, value, factor)
        if isinstance(value, Operand)
        else value * factor
    )


@rule("add add_ iadd")
def add(input: Value, other: Value, *, alpha: float = 1) -> Operand:
    return apply(ADD, input, _scaled(other, alpha))


@rule("sub sub_ isub")
def sub(input: Value, other: Value, *, alpha: float = 1) -> Operand:
    return apply(SUBTRACT, input, _scaled(other, alpha))


@rule("mul mul_ imul")
def mul(input: Value, other: Value) -> Operand:
    return apply(MULTIPLY, input, other)


@rule("div div_ truediv itruediv")
def div(input: Value, other: Value) -> Operand:
    return apply(DIVIDE, input, other) if isinstance(other, Operand) or not other else mul(input, 1 / other)


@rule("neg")
def neg(input: Operand) -> Operand:
    return mul(input, -1)


@rule("pow square")
def power(input: Operand, exponent: float = 2) -> Operand:
    require(isinstance(exponent, int | float) and math.isfinite(exponent), "a tensor as an exponent")
    if exponent % 1:
        return apply(f.POWER, input, exponent)
    require(1 <= exponent <= 4, "a whole power above the fourth or below the first")
    return functools.reduce(mul, [input] * int(exponent))


@rule("softplus")
def softplus(input: Operand, beta: float = 1, threshold: float = 20) -> Operand:
    return div(with_settings(f.SOFTPLUS, mul(input, beta), threshold), beta)


@rule("leaky_relu leaky_relu_")
def leaky_relu(input: Operand, negative_slope: float = 0.01, inplace: bool = False) -> Operand:
    return with_settings(f.LEAKY_RELU, input, negative_slope)


@rule("prelu")
def prelu(input: Operand, weight: Operand) -> Operand:
    slope = weight.reshaped([weight.node.shape.size, *[1] * (input.rank - 2)][: input.rank])
    return apply(f.LEAKY_RELU, input, slope)


@rule("hardtanh hardtanh_")
def hardtanh(input: Operand, min_val: float = -1, max_val: float = 1, inplace: bool = False) -> Operand:
    return with_settings(f.HARDTANH, input, min_val, max_val)


@rule("relu6")
def relu6(input: Operand, inplace: bool = False) -> Operand:
    return hardtanh(input, 0, 6)


@rule("elu elu_")
def elu(input: Operand, alpha: float = 1, inplace: bool = False) -> Operand:
    require(alpha > 0 and isinstance(inplace, bool), "a scale, or an alpha that is not positive")
    return with_settings(f.ELU, input, alpha, 1)


@rule("celu celu_")
def celu(input: Operand, alpha: float = 1, inplace: bool = False) -> Operand:
    require(alpha > 0, "an alpha that is not positive")
    return with_settings(f.ELU, input, alpha, 1 / alpha)


@rule("selu selu_")
def selu(input: Operand, inplace: bool = False) -> Operand:
    return mul(elu(input, 1.6732632423543772), 1.0507009873554805)


@rule("gelu")
def gelu(input: Operand, approximate: str = "none") -> Operand:
    return apply(f.GELU_TANH if approximate == "tanh" else f.GELU, input)


@rule("glu")
def glu(input: Operand, dim: int = -1) -> Operand:
    value, gate = chunk(input, 2, dim)
    return mul(value, apply(f.SIGMOID, gate))


def _drop(
    rank: int | None, input: Operand, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Operand:
    """Drops single values; or, given the rank that it is for, whole channels."""
    if not (training and p):
        return input
    require(rank in (None, input.rank), "an input without a batch dimension")
    shape = input.node.shape if rank is None else Shape(*onto(input.axes[:2], input.shape[:2], 1))
    return input.like(dropout(input.node, p, shape, input.builder.seed()))


for _name, _rank in (("dropout", None), ("dropout1d", 3), ("dropout2d", 4)):
    rule(_name, functional_only=True)(functools.partial(_drop, _rank))
