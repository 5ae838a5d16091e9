"""CPU kernels: their calling convention, instruction sets, scratch memory and vector loops."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tvm import ir, tirx
from tvm.target import Target

from ..builder.formula import INNER, OUTER, UNITS, N, Size, clamp, least, round_up
from ..builder.kernel import Buffer, Cell, Dialect, KernelBuilder, sequence
from ..builder.values import (
    Expr,
    cast,
    const,
    dtype_of,
    itemsize,
    lanes_of,
    nonzero,
    reinterpret,
    select,
    smaller,
    splat,
    stored_as,
)

_BYTES_PER_THREAD = 1 << 20
"""Less work than this does not pay for waking a thread."""
CACHE_LINE = 64


@dataclass(frozen=True)
class CpuDialect(Dialect):
    target: Expr
    vector_bytes: int
    converts_float16: bool

    def function(self, kernel: KernelBuilder) -> tirx.PrimFunc:
        """`void f(const int64_t *arguments, int64_t first, int64_t last, int64_t worker)`."""
        assert isinstance(kernel, Tasks)
        pointer = ir.Var("arguments", ir.PointerType(ir.PrimType("int64"), "global"))
        words = tirx.decl_buffer((len(kernel.arguments),), "int64", "words", layout=None)
        first, last = ir.Var("first", "int64"), ir.Var("last", "int64")
        unpack = [tirx.DeclBuffer(words, data=pointer)]
        for index, argument in enumerate(kernel.arguments):
            word = tirx.BufferLoad(words, [index])
            if argument.buffer:
                word = ir.Call("tirx.reinterpret", [cast("uint64", word)], ret_ty=argument.var.ty)
            unpack.append(tirx.Bind(argument.var, word))
        loop = tirx.For(kernel.task, first, last - first, tirx.ForKind.SERIAL, kernel.body())
        body = sequence([*unpack, *kernel.views, *kernel.head, loop])
        return tirx.PrimFunc([pointer, first, last, kernel.worker], body)

    def sqrt(self, value: Expr) -> Expr:
        return tirx.call_llvm_pure_intrin(str(value.ty.dtype), "llvm.sqrt", value)

    def wrapping(self, node: Callable[[Expr, Expr], Expr], a: Expr, b: Expr) -> Expr:
        """TVM tells LLVM that words of 32 bits or more never wrap, so `0 - a` would become 0.

        At twice the width they truly do not, and LLVM narrows the operation again.
        """
        dtype = dtype_of(a)
        if itemsize(dtype) < 4:
            return node(a, b)
        wide = f"{'int' if node is tirx.Sub else 'uint'}{16 * itemsize(dtype)}"
        return cast(dtype, node(cast(wide, a), cast(wide, b)))

    def mask(self, k: KernelBuilder, value: Expr) -> Expr:
        """With AVX-512, LLVM 22 may give `(a & m) | (b & ~m)` the wrong truth table for a known m.

        See https://github.com/llvm/llvm-project/issues/157929.
        """
        return k.hidden(value) if self.vector_bytes == 64 else value

    @property
    def has_small_caches(self) -> bool:
        """Whether its caches have only eight ways, as most have that stop at AVX2."""
        return self.vector_bytes == 32

    def extreme(self, a: Expr, b: Expr, *, largest: bool) -> Expr:
        """x86's own instruction gives `b` if either is NaN. All bits set are a NaN too."""
        dtype, word = dtype_of(a), dtype_of(a).replace("float", "int")
        a, b = (splat(each, max(lanes_of(a), lanes_of(b))) for each in (a, b))
        chosen = reinterpret(word, select((tirx.GT if largest else tirx.LT)(a, b), a, b))
        spoilt = select(self.is_nan(a), splat(const(-1, word), lanes_of(a)), 0)
        return reinterpret(dtype, tirx.BitwiseOr(chosen, spoilt))

    def lanes(self, dtype: str, unroll: int = 1) -> int:
        """How many elements `unroll` vectors hold; halves count as the float32 they become."""
        return self.vector_bytes * unroll // (4 if "float16" in dtype else itemsize(dtype))

    def has_masks(self, dtype: str) -> bool:
        """Whether one instruction loads or stores just some lanes of a vector."""
        return self.vector_bytes == 64 or (self.vector_bytes == 32 and itemsize(dtype) >= 4)

    def from_float16(self, k: KernelBuilder, bits: Expr) -> Expr:
        if not self.converts_float16:
            return super().from_float16(k, bits)
        return cast("float32", reinterpret("float16", bits))

    def to_float16(self, k: KernelBuilder, value: Expr) -> Expr:
        if not self.converts_float16:
            return super().to_float16(k, value)
        return reinterpret("uint16", cast("float16", value))


def dialect(arch: str) -> CpuDialect:
    if arch == "aarch64":  # macOS reserves x18; without it the same code runs there and on Linux
        options = {"mtriple": "aarch64-linux-gnu", "mattr": ["+neon", "+reserve-x18"]}
        return CpuDialect(Target({"kind": "llvm", **options}), 16, converts_float16=True)
    vector_bytes = {"x86-64-v2": 16, "x86-64-v3": 32, "x86-64-v4": 64}[arch]
    target = Target({"kind": "llvm", "mtriple": "x86_64-linux-gnu", "mcpu": arch})
    return CpuDialect(target, vector_bytes, converts_float16=vector_bytes > 16)


def workers_for(work: Size) -> Size:
    """How many threads to wake for about `work` bytes of memory traffic."""
    return clamp(work // _BYTES_PER_THREAD, 1, UNITS)


def spare_bytes(dtype: str) -> Size:
    """What a launch's threads may take between them: 8 MiB and a 32nd of a dense input."""
    return (1 << 23) + OUTER * N * INNER * itemsize(dtype) // 32


def work_for(threads: Size, work: Size) -> Size:
    """The `work`, or less if it would wake more than so many threads."""
    return least(work, threads * _BYTES_PER_THREAD)


class Tasks(KernelBuilder):
    """A kernel whose tasks are dealt, in ranges, to as many threads as its `work` is worth."""

    dialect: CpuDialect

    def __init__(
        self, dialect: CpuDialect, name: str, tasks: Size, work: Size, vector: int = 1
    ) -> None:
        super().__init__(dialect, name, tasks, vector=vector)
        self.workers = least(workers_for(work), tasks)
        self.worker = ir.Var("worker", "int64")
        self._named: dict[int, Expr] = {}

    def let(self, value: Expr) -> Expr:
        """In a register that is assigned once.

        TVM's LLVM generator inlines and analyses every `Bind`: that takes exponential time, and
        fails on float and vector comparisons. Vectors of booleans cannot be stored, so they
        stay expressions, which LLVM merges again.
        """
        if dtype_of(value) == "bool" and lanes_of(value) > 1:
            return value
        if isinstance(value, ir.Var | tirx.IntImm) or value.__chandle__() in self._named:
            return value
        register = self.allocate(str(value.ty.dtype), 1, "local")
        self.emit(tirx.BufferStore(register, value, [0]))
        named = tirx.BufferLoad(register, [0])
        return self._named.setdefault(named.__chandle__(), named)

    @contextmanager
    def rarely(self, condition: Expr | None) -> Iterator[None]:
        """TVM tells LLVM that every `then` is very likely, so this one becomes an `else`."""
        if condition is None:
            yield
            return
        with self.when(tirx.Not(condition)):
            pass
        with self.otherwise():
            yield

    def split(self, index: Expr, size: Expr | int) -> tuple[Expr, Expr]:
        """Most sizes are 1 at run time, and a predicted branch is cheaper than a division."""
        if isinstance(size, int):
            return super().split(index, size)
        quotient, remainder = Cell(self, index), Cell(self, const(0, dtype_of(index)))
        with self.when(size > 1):
            for cell, value in zip((quotient, remainder), super().split(index, size), strict=True):
                cell.set(value)
        return quotient.get(), remainder.get()

    def scratch(self, name: str, dtype: str, count: Size) -> Scratch:
        """`count` elements of this thread's own, on cache lines of their own."""
        padded = round_up(count, CACHE_LINE)
        memory = self.temporary(name, dtype, padded * self.workers)
        return Scratch(memory, self.let(self.worker * self.size(padded)))

    def prefetch(self, buffer: Buffer, index: Expr, lanes: int, ahead: int) -> None:
        """Ask for the memory `ahead` bytes past that of a load of `lanes` elements."""
        if ahead:
            self._prefetch(buffer, index, lanes, ahead, locality=3)

    def prefetch_near(self, buffer: Buffer, index: Expr, lanes: int) -> None:
        """Ask for `lanes` elements into the first-level cache."""
        self._prefetch(buffer, index, lanes, 0, locality=3)

    def prefetch_far(self, buffer: Buffer, index: Expr, lanes: int) -> None:
        """Ask for `lanes` elements into the second-level cache, where they can wait for longer."""
        self._prefetch(buffer, index, lanes, 0, locality=2)

    def _prefetch(self, buffer: Buffer, index: Expr, lanes: int, ahead: int, locality: int) -> None:
        size = itemsize(buffer.dtype)
        for offset in range(0, lanes * size, CACHE_LINE):
            address = buffer.address(index + (ahead + offset) // size)
            hints = [const(hint, "int32") for hint in (0, locality, 1)]  # to read, as data
            self.emit(
                tirx.Evaluate(tirx.call_llvm_intrin("void", "llvm.prefetch", address, *hints))
            )

    def load_masked(self, buffer: Buffer, index: Expr, mask: Expr) -> Expr:
        """Consecutive elements. Lanes outside the mask touch no memory, and are 0."""
        zero = splat(const(0, stored_as(buffer.dtype)), lanes_of(mask))
        operands = buffer.address(index), mask, zero
        value = self.let(tirx.call_llvm_intrin(str(zero.ty.dtype), "llvm.masked.load", *operands))
        return nonzero(value) if buffer.dtype == "bool" else value

    def store_masked(self, buffer: Buffer, index: Expr, value: Expr, mask: Expr) -> None:
        operands = cast(stored_as(buffer.dtype), value), buffer.address(index), mask
        self.emit(tirx.Evaluate(tirx.call_llvm_intrin("void", "llvm.masked.store", *operands)))

    def vectors(self, count: Expr, lanes: int) -> Iterator[tuple[Expr, int]]:
        """Visit each of `count` places once: whole vectors, then single elements."""
        whole = self.let(count & -lanes)
        with self.loop(0, whole, lanes) as i:
            yield i, lanes
        with self.loop(whole, count) as i:
            yield i, 1

    def overlapping_vectors(self, count: Expr, lanes: int) -> Iterator[tuple[Expr, int]]:
        """As `vectors`, but the last vector steps back over places already visited."""
        with self.when(count >= lanes), self.loop(0, count, lanes) as i:
            yield self.let(smaller(i, count - lanes)), lanes
        with self.otherwise(), self.loop(0, count) as i:
            yield i, 1


@dataclass(frozen=True)
class Scratch:
    memory: Buffer
    start: Expr

    def load(self, index: Expr, lanes: int = 1) -> Expr:
        return self.memory.load(self.start + index, lanes)

    def __setitem__(self, index: Expr, value: Expr) -> None:
        self.memory[self.start + index] = value

    def word(self, index: Expr) -> Expr:
        return self.memory.word(self.start + index)


class States:
    """An array of tuples, held as one array for each component."""

    def __init__(self, planes: Sequence[Buffer | Scratch]) -> None:
        self._planes = planes

    @staticmethod
    def scratch(k: Tasks, dtypes: Sequence[str], count: Size) -> States:
        return States([k.scratch(f"state{i}", dtype, count) for i, dtype in enumerate(dtypes)])

    @staticmethod
    def partial(k: Tasks, dtypes: Sequence[str], count: Size) -> States:
        """The states that one launch leaves for the next."""
        return States([k.temporary(f"partial{i}", dtype, count) for i, dtype in enumerate(dtypes)])

    def planes(self, first: int, last: int) -> States:
        return States(self._planes[first:last])

    def load(self, index: Expr, lanes: int = 1) -> list[Expr]:
        return [plane.load(index, lanes) for plane in self._planes]

    def __setitem__(self, index: Expr, values: Sequence[Expr]) -> None:
        for plane, value in zip(self._planes, values, strict=True):
            plane[index] = value
