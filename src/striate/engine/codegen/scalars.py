"""Indices and conditions. Their operators emit instructions where Python's would compute.

An `Index` is a Python int while it is known at compile time and a `Scalar` otherwise, so one
expression serves both cases and constants fold before LLVM sees them.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from llvmlite import ir

I64 = ir.IntType(64)
_constant = functools.lru_cache(maxsize=4096)(I64.__call__)


@dataclass(frozen=True, eq=False)
class Mask:
    """One truth value, or one a lane."""

    builder: ir.IRBuilder
    raw: ir.Value

    def __bool__(self) -> bool:
        raise TypeError("a run-time condition needs Kernel.when or choose")

    def __and__(self, other: Condition) -> Condition:
        if isinstance(other, bool):
            return other and self
        return Mask(self.builder, self.builder.and_(self.raw, other.raw))

    __rand__ = __and__

    def __or__(self, other: Condition) -> Condition:
        if isinstance(other, bool):
            return other or self
        return Mask(self.builder, self.builder.or_(self.raw, other.raw))

    def __invert__(self) -> Mask:
        return Mask(self.builder, self.builder.not_(self.raw))


@dataclass(frozen=True, eq=False)
class Scalar:
    """A 64-bit integer known at run time. Division is for non-negative numbers."""

    builder: ir.IRBuilder
    raw: ir.Value

    def _emit(self, operation: Callable[..., ir.Value], other: Index) -> Scalar:
        return Scalar(self.builder, operation(self.raw, raw_index(other)))

    def _compare(self, operator: str, other: Index) -> Mask:
        return Mask(self.builder, self.builder.icmp_signed(operator, self.raw, raw_index(other)))

    def __add__(self, other: Index) -> Scalar:
        return self if other == 0 else self._emit(self.builder.add, other)

    def __sub__(self, other: Index) -> Scalar:
        return self if other == 0 else self._emit(self.builder.sub, other)

    def __rsub__(self, other: int) -> Scalar:
        return Scalar(self.builder, I64(other)) - self

    def __mul__(self, other: Index) -> Index:
        return 0 if other == 0 else self if other == 1 else self._emit(self.builder.mul, other)

    def __floordiv__(self, other: Index) -> Scalar:
        return self if other == 1 else self._emit(self.builder.udiv, other)

    def __rfloordiv__(self, other: int) -> Scalar:
        return Scalar(self.builder, I64(other)) // self

    def __mod__(self, other: Index) -> Index:
        return 0 if other == 1 else self._emit(self.builder.urem, other)

    def __rmod__(self, other: int) -> Index:
        return Scalar(self.builder, I64(other)) % self

    __radd__, __rmul__ = __add__, __mul__

    def __lt__(self, other: Index) -> Mask:
        return self._compare("<", other)

    def __le__(self, other: Index) -> Mask:
        return self._compare("<=", other)

    def __gt__(self, other: Index) -> Mask:
        return self._compare(">", other)

    def __ge__(self, other: Index) -> Mask:
        return self._compare(">=", other)

    def equals(self, other: Index) -> Mask:
        return self._compare("==", other)

    def is_multiple_of(self, other: Index) -> Mask:
        return self._emit(self.builder.urem, other).equals(0)


type Index = int | Scalar
type Condition = bool | Mask


def raw_index(index: Index) -> ir.Value:
    return index.raw if isinstance(index, Scalar) else _constant(index)


def choose(condition: Condition, yes: Index, no: Index) -> Index:
    if isinstance(condition, bool):
        return yes if condition else no
    return Scalar(condition.builder, condition.builder.select(condition.raw, raw_index(yes), raw_index(no)))


def least(a: Index, b: Index) -> Index:
    return choose(a < b, a, b)


def greatest(a: Index, b: Index) -> Index:
    return choose(a > b, a, b)


def clip(index: Index, low: Index, high: Index) -> Index:
    return least(greatest(index, low), high)


def pick(index: Index, options: Sequence[int]) -> Index:
    """`options[index]`, for a short list."""
    result: Index = options[0]
    for position, option in enumerate(options):
        if position and option != options[position - 1]:
            result = choose(index >= position, option, result)
    return result


def ceil_div[Count: (int, Index)](count: Count, size: Count) -> Count:
    return (count + size - 1) // size
