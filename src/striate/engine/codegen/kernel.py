"""One emitted function: its arguments, loops, branches and variables.

`for i in k.loop(n)` and `for _ in k.when(c)` emit their body once, as a run-time loop or branch.
A plain Python loop over `range` unrolls.
"""

from collections.abc import Iterator

from llvmlite import ir

from .scalars import I64, Condition, Index, Scalar, least, raw_index
from .target import Target
from .vectors import I32, POINTER, Builder, Element, Pointer, Vector, intrinsic, literal, splat

# The callback of PyTorch's `torch_parallel_for`: first task, end task, context.
TASK_FUNCTION = ir.FunctionType(ir.VoidType(), [I64, I64, POINTER])
X86_FLUSH_DENORMALS, ARM_FLUSH_DENORMALS = 0x8040, 1 << 24


class Variable:
    """A vector that loops and branches can change. LLVM keeps it in a register."""

    def __init__(self, k: Kernel, start: Vector) -> None:
        self._slot = k.stack(k.lanes, start.element)
        self.value = start

    @property
    def value(self) -> Vector:
        return self._slot[0]

    @value.setter
    def value(self, value: Vector) -> None:
        self._slot[0] = value


class Kernel:
    """A function of a range of tasks and a context: the stage's record, and the call's base addresses.

    A record is a row of 64-bit words: the function, the number of tasks, then the arguments.
    """

    def __init__(self, name: str, target: Target) -> None:
        self.target = target
        self.module = ir.Module(name)
        self._function = ir.Function(self.module, TASK_FUNCTION, name)
        self._function.attributes.add("nounwind")
        self.builder = Builder(self._function, target.lanes)
        self.stack = self.builder.stack
        self.first, self.end = (Scalar(self.builder, raw) for raw in self._function.args[:2])
        self.context = Pointer(self.builder, self._function.args[2], "long")

    @property
    def lanes(self) -> int:
        return self.builder.lanes

    def follow(self, word: Pointer) -> Pointer:
        """The address that a word holds."""
        return Pointer(self.builder, self.builder.load(word.raw, typ=POINTER), "long")

    def constant(self, number: float, element: Element = "float") -> Vector:
        return Vector(self.builder, literal(element, [number] * self.lanes), element)

    def integers(self, index: Index) -> Vector:
        """The low 32 bits of an index, in every lane."""
        if isinstance(index, int):
            return self.constant(0, "int").like(index)
        return splat(self.builder, self.builder.trunc(raw_index(index), I32), "int", self.lanes)

    def lane_numbers(self) -> Vector:
        return Vector(self.builder, literal("int", range(self.lanes)), "int")

    def loop(self, stop: Index, step: Index = 1, start: Index = 0) -> Iterator[Index]:
        if (
            isinstance(stop, int)
            and isinstance(step, int)
            and isinstance(start, int)
            and stop - start <= step
        ):
            yield from range(start, stop, step)
            return
        builder, before = self.builder, self.builder.block
        head, body, after = (self._function.append_basic_block() for _ in range(3))
        builder.branch(head)
        builder.position_at_end(head)
        index = builder.phi(I64)
        index.add_incoming(raw_index(start), before)
        builder.cbranch(builder.icmp_signed("<", index, raw_index(stop)), body, after)
        builder.position_at_end(body)
        yield Scalar(builder, index)
        index.add_incoming(builder.add(index, raw_index(step), flags=["nsw"]), builder.block)
        builder.branch(head)
        builder.position_at_end(after)

    def when(self, condition: Condition) -> Iterator[None]:
        if condition is True:
            yield
        elif condition is not False:
            with self.builder.if_then(condition.raw):
                yield

    def tiles(self, count: int, size: int) -> Iterator[tuple[Index, int]]:
        """Starts and sizes: a loop over the whole tiles, and then what is left."""
        whole = count - count % size
        for start in self.loop(whole, size):
            yield start, size
        if whole < count:
            yield whole, count - whole

    def channels(self, total: int, first: Index = 0, width: int | None = None) -> Iterator[tuple[Index, int]]:
        """Offsets from `first`, and counts, of the vectors among the next `width` of `total` channels."""
        if width is None or width >= total:
            yield from self.tiles(total, self.lanes)
            return
        left, tail = total - first, total % self.lanes
        for offset in self.loop(width if total % width == 0 else least(left - tail, width), self.lanes):
            yield offset, self.lanes
        for _ in self.when(bool(tail) and left < width):
            yield left - tail, tail

    def channel_pairs(
        self, total: int, first: Index = 0, width: int | None = None
    ) -> Iterator[tuple[Index, int]]:
        """As `channels`, two registers at a time where they can be had.

        That halves the work on addresses, and a long formula no longer waits for each of its own steps.
        """
        single, sliced = self.lanes, width is not None and width < total
        if width is not None and sliced and (width % (2 * single) or total % (2 * single)):
            yield from self.channels(total, first, width)
            return
        paired = total - total % (2 * single)
        self.builder.lanes = 2 * single
        yield from self.channels(paired, first, width if sliced else None)
        self.builder.lanes = single
        for offset in range(paired, total, single):
            yield offset, min(single, total - offset)

    def clear(self, memory: Pointer, count: Index) -> None:
        """Zero `count` elements, rounded up to whole vectors."""
        for offset in self.loop(count, self.lanes):
            memory[offset] = self.constant(0, memory.element)

    def without_denormals(self) -> Iterator[None]:
        """Flush denormals to zero within the body, and then restore the caller's mode."""
        builder, void = self.builder, ir.VoidType()
        if self.target.is_x86:
            saved, flushing = self.stack(1, "int").raw, self.stack(1, "int").raw
            intrinsic(builder, "llvm.x86.sse.stmxcsr", void, saved)
            builder.store(builder.or_(builder.load(saved, typ=I32), I32(X86_FLUSH_DENORMALS)), flushing)
            setter = "llvm.x86.sse.ldmxcsr"
        else:
            saved = intrinsic(builder, "llvm.aarch64.get.fpcr", I64)
            flushing, setter = builder.or_(saved, I64(ARM_FLUSH_DENORMALS)), "llvm.aarch64.set.fpcr"
        intrinsic(builder, setter, void, flushing)
        yield
        intrinsic(builder, setter, void, saved)
