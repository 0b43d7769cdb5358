"""Vectors, and the memory that they are loaded from. Their operators emit instructions."""

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from llvmlite import ir

from .scalars import I64, Condition, Index, Mask, Scalar, raw_index

type Element = Literal["float", "double", "int", "long"]
I32, POINTER = ir.IntType(32), ir.PointerType()
TYPES = {"float": ir.FloatType(), "double": ir.DoubleType(), "int": I32, "long": I64}
BYTES = {"float": 4, "double": 8, "int": 4, "long": 8}


class Builder(ir.IRBuilder):  # type: ignore[misc]
    """LLVM's builder, with a stack frame."""

    def __init__(self, function: ir.Function, lanes: int) -> None:
        super().__init__(function.append_basic_block())
        self.lanes = lanes  # of the vectors that are being emitted
        self._register = lanes
        self._parked: dict[Hashable, Pointer] = {}

    def stack(self, count: int, element: Element = "float") -> Pointer:
        with self.goto_block(entry := self.function.entry_basic_block):
            self.position_at_start(entry)
            slot = self.alloca(ir.ArrayType(TYPES[element], count))
        slot.align, slot.type = 64, POINTER
        return Pointer(self, slot, element)

    def parked(self, key: Hashable, make: Callable[[], Vector]) -> Vector:
        """A number that is known on entry, from the stack, where instructions take it as an operand.

        As a literal it would hold a register throughout a loop, or cost two instructions at each use.
        """
        if key not in self._parked:
            with self.goto_entry_block():
                constant = make()
            self._parked[key] = slot = self.stack(self._register, constant.element)
            with self.goto_entry_block():
                slot.store(constant.shuffled([0] * self.lanes), self._register)
                self.asm(
                    ir.FunctionType(ir.VoidType(), [POINTER]), "", "r", [slot.raw], True
                )  # hides it from LLVM
        return self._parked[key].load(self._register)


def literal(element: Element, numbers: Iterable[float]) -> ir.Constant:
    numbers = tuple(numbers)
    return _literal(element, numbers, repr(numbers[0]))


@functools.lru_cache(maxsize=1024)
def _literal(element: Element, numbers: tuple[float, ...], first: str) -> ir.Constant:
    """Making and printing these took a third of the time to emit a kernel. `first` tells -0.0 from 0.0."""
    return ir.VectorType(TYPES[element], len(numbers))(list(numbers))


def intrinsic(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return builder.call(function, arguments)


@dataclass(frozen=True, eq=False)
class Vector:
    """A register of floats, doubles or 32-bit integers."""

    builder: Builder
    raw: ir.Value
    element: Element = "float"

    @property
    def lanes(self) -> int:
        return self.raw.type.count

    def like(self, other: Operand) -> Vector:
        if isinstance(other, Vector):
            return other.to(self.element)
        number = int(other) if self.element == "int" else float(other)
        constant = self._wrap(literal(self.element, [number] * self.lanes))
        return constant if number == 0 else self.builder.parked((self.element, number), lambda: constant)

    def _wrap(self, raw: ir.Value) -> Vector:
        return Vector(self.builder, raw, self.element)

    def _emit(self, name: str, other: Operand) -> Vector:
        if self.element == "int":
            return self._wrap(getattr(self.builder, name)(self.raw, self.like(other).raw))
        return self._wrap(
            getattr(self.builder, f"f{name}")(self.raw, self.like(other).raw, flags=["contract"])
        )

    def _compare(self, operator: str, other: Operand) -> Mask:
        compare = self.builder.icmp_signed if self.element == "int" else self.builder.fcmp_ordered
        return Mask(self.builder, compare(operator, self.raw, self.like(other).raw))

    def _call(self, name: str, *others: Operand) -> Vector:
        overload = f"llvm.{name}.v{self.lanes}f{8 * BYTES[self.element]}"
        arguments = (self.like(other).raw for other in others)
        return self._wrap(intrinsic(self.builder, overload, self.raw.type, self.raw, *arguments))

    def __add__(self, other: Operand) -> Vector:
        return self._emit("add", other)

    def __sub__(self, other: Operand) -> Vector:
        return self._emit("sub", other)

    def __mul__(self, other: Operand) -> Vector:
        return self._emit("mul", other)

    def __truediv__(self, other: Operand) -> Vector:
        return self._emit("div", other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> Vector:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Vector:
        return self.like(other) / self

    def __neg__(self) -> Vector:
        return self._wrap(self.builder.fneg(self.raw))

    def __abs__(self) -> Vector:
        return self._call("fabs")

    def __xor__(self, other: Operand) -> Vector:
        return self._emit("xor", other)

    def __lshift__(self, bits: int) -> Vector:
        return self._wrap(self.builder.shl(self.raw, literal(self.element, [bits] * self.lanes)))

    def __rshift__(self, bits: int) -> Vector:
        return self._wrap(self.builder.lshr(self.raw, literal(self.element, [bits] * self.lanes)))

    def __lt__(self, other: Operand) -> Mask:
        return self._compare("<", other)

    def __le__(self, other: Operand) -> Mask:
        return self._compare("<=", other)

    def __gt__(self, other: Operand) -> Mask:
        return self._compare(">", other)

    def __ge__(self, other: Operand) -> Mask:
        return self._compare(">=", other)

    def equals(self, other: Operand) -> Mask:
        return self._compare("==", other)

    def is_nan(self) -> Mask:
        return Mask(self.builder, self.builder.fcmp_unordered("uno", self.raw, self.raw))

    def where(self, condition: Condition, otherwise: Operand) -> Vector:
        """This vector where the condition holds."""
        if isinstance(condition, bool):
            return self if condition else self.like(otherwise)
        return self._wrap(self.builder.select(condition.raw, self.raw, self.like(otherwise).raw))

    def at_least(self, bound: Operand) -> Vector:
        """The maximum, with this vector's NaN kept."""
        return self.like(bound).where(self < bound, self)

    def at_most(self, bound: Operand) -> Vector:
        return self.like(bound).where(self > bound, self)

    def fma(self, factor: Operand, addend: Operand) -> Vector:
        return self._call("fma", factor, addend)

    def sqrt(self) -> Vector:
        return self._call("sqrt")

    def with_sign_of(self, other: Vector) -> Vector:
        return self._call("copysign", other)

    def to(self, element: Element) -> Vector:
        """The same numbers as floats or doubles."""
        if element == self.element:
            return self
        convert = self.builder.fpext if element == "double" else self.builder.fptrunc
        return Vector(self.builder, convert(self.raw, ir.VectorType(TYPES[element], self.lanes)), element)

    def bits_as(self, element: Element) -> Vector:
        kind = ir.VectorType(TYPES[element], self.lanes)
        return Vector(self.builder, self.builder.bitcast(self.raw, kind), element)

    def index(self, lane: int) -> Scalar:
        """One lane of integers."""
        return Scalar(self.builder, self.builder.sext(self.builder.extract_element(self.raw, I32(lane)), I64))

    def shuffled(self, lanes: Sequence[int], second: Vector | None = None) -> Vector:
        """The given lanes of this vector followed by the second."""
        order = literal("int", lanes)
        return self._wrap(self.builder.shuffle_vector(self.raw, (second or self).raw, order))


type Operand = Vector | float


def lane_totals(vectors: Sequence[Vector]) -> Vector:
    """The sum of each vector's lanes, in the lane of its own number."""
    lanes = vectors[0].lanes
    for _ in range(lanes.bit_length() - 1):
        pairs = [(vectors[i], vectors[min(i + 1, len(vectors) - 1)]) for i in range(0, len(vectors), 2)]
        vectors = [
            a.shuffled(range(0, 2 * lanes, 2), b) + a.shuffled(range(1, 2 * lanes, 2), b) for a, b in pairs
        ]
    return vectors[0]


def transposed(rows: Sequence[Vector]) -> list[Vector]:
    """A square of vectors, by exchanging ever larger blocks across its diagonal."""
    rows, lanes = list(rows), len(rows)
    for size in (1 << level for level in range(lanes.bit_length() - 1)):
        low = [lanes + lane - size if lane & size else lane for lane in range(lanes)]
        for i in (i for i in range(lanes) if not i & size):
            a, b = rows[i], rows[i + size]
            rows[i], rows[i + size] = a.shuffled(low, b), a.shuffled([lane + size for lane in low], b)
    return rows


def splat(builder: Builder, scalar: ir.Value, element: Element, lanes: int) -> Vector:
    first = builder.insert_element(literal(element, [0] * lanes), scalar, I32(0))
    return Vector(builder, first, element).shuffled([0] * lanes)


@dataclass(frozen=True, eq=False)
class Pointer:
    """An address; offsets count elements. `p[i]` is the whole vector that starts at element i."""

    builder: Builder
    raw: ir.Value
    element: Element = "float"

    @property
    def lanes(self) -> int:
        return self.builder.lanes

    def __add__(self, offset: Index) -> Pointer:
        if offset == 0:
            return self
        raw = self.builder.gep(self.raw, [raw_index(offset)], source_etype=TYPES[self.element])
        return Pointer(self.builder, raw, self.element)

    def __getitem__(self, offset: Index) -> Vector:
        return (self + offset).load(self.lanes)

    def __setitem__(self, offset: Index, value: Vector) -> None:
        (self + offset).store(value, self.lanes)

    def of(self, element: Element) -> Pointer:
        return Pointer(self.builder, self.raw, element)

    def _read(self, kind: ir.Type) -> ir.Value:
        return self.builder.load(self.raw, align=BYTES[self.element], typ=kind)

    def index(self) -> Scalar:
        """The one integer here."""
        raw = self._read(TYPES[self.element])
        return Scalar(self.builder, self.builder.sext(raw, I64))

    def put(self, word: Index | Pointer) -> None:
        """Store one 64-bit integer or address."""
        self.builder.store(word.raw if isinstance(word, Pointer) else raw_index(word), self.raw)

    def broadcast(self) -> Vector:
        return splat(self.builder, self._read(TYPES[self.element]), self.element, self.lanes)

    def load(self, count: int, stride: Index = 1) -> Vector:
        """`count` elements and not a byte more; the lanes beyond them hold anything."""
        if stride == 0 or count == 1:
            return self.broadcast()
        if stride == 1:
            vector = Vector(self.builder, self._read(ir.VectorType(TYPES[self.element], count)), self.element)
            return vector if count == self.lanes else vector.shuffled([i % count for i in range(self.lanes)])
        return self.gather(lane * stride for lane in range(count))

    def store(self, value: Vector, count: int, stride: Index = 1) -> None:
        """Write the first `count` lanes."""
        value, align = value.to(self.element), BYTES[self.element]
        if stride == 1:
            part = value if count == self.lanes else value.shuffled(range(count))
            self.builder.store(part.raw, self.raw, align)
        else:
            self.scatter(value, (lane * stride for lane in range(count)))

    def gather(self, offsets: Iterable[Index]) -> Vector:
        """Read each of the first lanes from an offset of its own."""
        first, *others = (self + offset for offset in offsets)
        raw = first.broadcast().raw
        for lane, place in enumerate(others, 1):
            raw = self.builder.insert_element(raw, place._read(TYPES[self.element]), I32(lane))
        return Vector(self.builder, raw, self.element)

    def scatter(self, value: Vector, offsets: Iterable[Index]) -> None:
        for lane, offset in enumerate(offsets):
            number = self.builder.extract_element(value.raw, I32(lane))
            self.builder.store(number, (self + offset).raw, BYTES[self.element])

    def prefetch(self) -> None:
        """Start bringing this line into the second-level cache."""
        intrinsic(self.builder, "llvm.prefetch.p0", ir.VoidType(), self.raw, I32(0), I32(2), I32(1))
