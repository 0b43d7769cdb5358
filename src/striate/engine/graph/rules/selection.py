"""Choices between values: by a mask, by size, or by bounds."""

import math

from ...kernels.activations import CLAMP, LARGER, WHERE
from ..operand import Operand
from .elementwise import Value, apply, neg, with_settings
from .registry import rule


@rule("masked_fill masked_fill_")
def masked_fill(input: Operand, mask: Operand, value: Value) -> Operand:
    return apply(WHERE, mask, value, input)


@rule("where")
def where(condition: Operand, input: Value, other: Value) -> Operand:
    return apply(WHERE, condition, input, other)


@rule("maximum")
def maximum(input: Operand, other: Operand) -> Operand:
    return apply(LARGER, input, other)


@rule("minimum")
def minimum(input: Operand, other: Operand) -> Operand:
    return neg(maximum(neg(input), neg(other)))


@rule("clamp clamp_ clip clip_")
def clamp(input: Operand, min: float | None = None, max: float | None = None) -> Operand:
    return with_settings(CLAMP, input, -math.inf if min is None else min, math.inf if max is None else max)
