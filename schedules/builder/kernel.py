"""A builder for one TIR kernel, and what a target must tell it (`Dialect`)."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace

from tvm import ir, tirx

from . import halves
from .formula import Size, Table, symbol, with_symbols
from .values import (
    Expr,
    cast,
    const,
    div,
    dtype_of,
    held_as,
    itemsize,
    lanes_of,
    mod,
    nonzero,
    ramp,
    reinterpret,
    splat,
    stored_as,
    unsigned,
    vector_type,
)

FLAG = "flag"
"""A 32-bit word that the runtime clears before a call and reads after it."""


@dataclass(frozen=True)
class Argument:
    """A kernel parameter: the integer `value`, or a pointer `value` bytes into `buffer`."""

    var: Expr
    value: Size
    buffer: str | None = None


class Dialect(ABC):
    """What differs between targets inside a kernel."""

    target: Expr
    fuses_on_request = False
    """Whether its compiler joins a product and a sum only where the source calls `fma`."""
    tests_second_for_nan = False
    """Whether `extreme` does, so that a minimum and a maximum of one term share the test."""

    @abstractmethod
    def function(self, kernel: KernelBuilder) -> tirx.PrimFunc:
        """The kernel's body inside this target's calling convention."""

    @abstractmethod
    def sqrt(self, value: Expr) -> Expr: ...

    def wrapping(self, node: Callable[[Expr, Expr], Expr], a: Expr, b: Expr) -> Expr:
        """An `Add`, `Sub` or `Mul` of unsigned integers, which may wrap."""
        return node(a, b)

    def divided_by_count(self, a: Expr, b: Expr) -> Expr:
        """A quotient of floats whose divisor is a whole number, far from the largest."""
        return tirx.Div(a, b)

    def opaque(self, k: KernelBuilder, value: Expr) -> Expr:
        """A constant that a driver may fold wrongly: 0.0 in arithmetic, or a bound on an int64."""
        return value

    def mask(self, k: KernelBuilder, value: Expr) -> Expr:
        """A constant that keeps some bits of a word, other than just its lowest."""
        return value

    def extreme(self, a: Expr, b: Expr, *, largest: bool) -> Expr | None:
        """The larger or smaller float, or NaN if either is, where the target has a quick way."""
        return None

    def negation(self, k: KernelBuilder, value: Expr) -> Expr:
        """The 0 of `0 - x`, or the -1 of `x * -1`, in integers."""
        return value

    def magnitude_mask(self, k: KernelBuilder, value: Expr) -> Expr:
        """The constant that clears a float64's sign bit."""
        return value

    def moved(self, pointer: Expr, nbytes: Expr) -> Expr:
        return ir.Call("tirx.handle_add_byte_offset", [pointer, nbytes], ret_ty=pointer.ty)

    def unlikely(self, condition: Expr) -> Expr:
        """A condition that seldom holds, marked so for the target's compiler."""
        return condition

    def is_nan(self, value: Expr) -> Expr:
        return tirx.isnan(value)

    def from_float16(self, k: KernelBuilder, bits: Expr) -> Expr:
        return halves.from_float16(k, bits)

    def to_float16(self, k: KernelBuilder, value: Expr) -> Expr:
        return halves.to_float16(k, value)


class Buffer:
    """Flat memory of one element type."""

    def __init__(self, k: KernelBuilder, var: Expr, dtype: str, pointer: Expr = None) -> None:
        self._k, self._var, self.dtype, self.held = k, var, dtype, held_as(dtype)
        self.pointer = pointer

    def load(self, index: Expr | int, lanes: int = 1) -> Expr:
        value = self._k.let(tirx.BufferLoad(self._var, [self._index(index, lanes)]))
        return self._k.let(nonzero(value)) if self.dtype == "bool" else value

    __getitem__ = load

    def __setitem__(self, index: Expr | int, value: Expr) -> None:
        """A vector fills consecutive elements."""
        if self.dtype == "bool":
            value = cast("uint8", value)
        lanes = 1 if "x" in self.dtype else lanes_of(value)
        self._k.emit(tirx.BufferStore(self._var, value, [self._index(index, lanes)]))

    def address(self, index: Expr) -> Expr:
        return tirx.address_of(tirx.BufferLoad(self._var, [index]))

    def word(self, index: Expr) -> Expr:
        """An element's address as an integer."""
        return ir.Call("tirx.reinterpret", [self.address(index)], ret_ty=ir.PrimType("uint64"))

    def _index(self, index: Expr | int, lanes: int) -> Expr:
        return ramp(const(index, "int32") if isinstance(index, int) else index, lanes)


class Cell:
    """A variable that can be assigned to; it lives in a register."""

    def __init__(self, k: KernelBuilder, initial: Expr) -> None:
        self._k, self.dtype, self._lanes = k, dtype_of(initial), lanes_of(initial)
        # TVM's LLVM generator stores vectors of booleans wrongly.
        self._held = "uint8" if self.dtype == "bool" and self._lanes > 1 else self.dtype
        self._var = k.allocate(vector_type(self._held, self._lanes), 1, "local")
        self.set(initial)

    def get(self) -> Expr:
        value = self._k.let(tirx.BufferLoad(self._var, [0]))
        return value if self._held == self.dtype else nonzero(value)

    def set(self, value: Expr) -> None:
        self._k.emit(tirx.BufferStore(self._var, splat(cast(self._held, value), self._lanes), [0]))


class Cells:
    """A tuple of cells, read and assigned together."""

    def __init__(self, k: KernelBuilder, initial: Sequence[Expr]) -> None:
        self._cells = [Cell(k, value) for value in initial]

    def get(self) -> list[Expr]:
        return [cell.get() for cell in self._cells]

    def set(self, values: Sequence[Expr]) -> None:
        for cell, value in zip(self._cells, values, strict=True):
            cell.set(value)


class KernelBuilder:
    """Collects the statements that one task runs, and the arguments that they need.

    A launch runs `tasks` of them: workgroups on a GPU, loop iterations shared among `workers`
    threads on a CPU.
    """

    def __init__(
        self, dialect: Dialect, name: str, tasks: Size, *, threads: int = 1, vector: int = 1
    ) -> None:
        self.dialect, self.name, self.tasks = dialect, name, tasks
        self.threads, self.vector = threads, vector
        self.workers: Size = 1
        self.task = ir.Var("task", "int64")
        self.arguments: list[Argument] = []
        """Pointers first, then integers."""
        self.scalars: dict[str, str] = {}
        self.temporaries: dict[str, Size] = {}
        self.views: list[tirx.Stmt] = []
        self.head: list[tirx.Stmt] = []
        self._blocks: list[list[tirx.Stmt]] = [[]]
        self._known: dict[object, Expr] = {}
        self._formulas, self._names = Table(), 0
        self._rename: Callable[[str], str] = str

    # Arguments

    def size(self, value: Size, dtype: str = "int64") -> Expr:
        """The value of a formula inside the kernel."""
        if isinstance(value, int):
            return const(value, dtype)
        row = self._formulas.add(value)
        if row not in self._known:
            self._known[row] = self.var("s", "int64")
            self.arguments.append(Argument(self._known[row], value))
        return cast(dtype, self._known[row])

    def given(self, **symbols: int) -> KernelBuilder:
        """One of several launches of a finished kernel, whose arguments have symbols of its own."""
        launch = copy.copy(self)
        launch.arguments = [
            replace(a, value=with_symbols(a.value, symbols)) for a in self.arguments
        ]
        return launch

    def small(self, value: Size) -> Expr:
        """A formula known to fit 32 bits, which GPUs compute with much faster."""
        return self.size(value, "int32")

    def scalar(self, name: str, dtype: str) -> Expr:
        """A named scalar of the expression; the runtime passes a float as its bits."""
        name = self._rename(name)
        if (name, dtype) not in self._known:
            word, self.scalars[name] = self.size(symbol(name)), dtype
            self._blocks.append([])
            bits = nonzero(word) if dtype == "bool" else self.let(cast(unsigned(dtype), word))
            self._known[name, dtype] = self.let(reinterpret(dtype, bits))
            self.head += self._blocks.pop()
        return self._known[name, dtype]

    @contextmanager
    def renaming(self, rename: Callable[[str], str]) -> Iterator[None]:
        """For an expression whose scalars have other names in this kernel."""
        outer, self._rename = self._rename, rename
        yield
        self._rename = outer

    def buffer(self, name: str, dtype: str, offset: Size = 0, lanes: int = 1) -> Buffer:
        """An operand or temporary, from `offset` bytes on, as elements of `lanes` x `dtype`."""
        key = (name, dtype, offset, lanes)
        if key not in self._known:
            element = vector_type(stored_as(dtype), lanes)
            pointer = self.var(name, ir.PointerType(ir.PrimType(element), "global"))
            self.arguments.insert(len(self.views), Argument(pointer, offset, name))
            view = self._declare(element, 1, "global")
            self.views.append(tirx.DeclBuffer(view, data=pointer))
            self._known[key] = Buffer(self, view, vector_type(dtype, lanes), pointer)
        return self._known[key]  # type: ignore[no-any-return]

    def buffer_from(self, name: str, dtype: str, first: Expr) -> Buffer:
        """An operand from its element `first` on. A GPU adds a 32-bit index to such a pointer in
        one instruction, and takes six for a sum of 64-bit indices."""
        whole, offset = self.buffer(name, dtype).pointer, self.let(first * itemsize(dtype))
        return self._pointed_to(self.dialect.moved(whole, offset), dtype)

    def buffer_at(self, address: Expr, dtype: str) -> Buffer:
        """The memory from a `word` on. TVM tells LLVM that two buffers never overlap, so what
        is read through this one must be written through it too."""
        kind = ir.PointerType(ir.PrimType(stored_as(dtype)), "global")
        return self._pointed_to(ir.Call("tirx.reinterpret", [address], ret_ty=kind), dtype)

    def _pointed_to(self, address: Expr, dtype: str) -> Buffer:
        pointer = self.var("at", address.ty)
        self.emit(tirx.Bind(pointer, address))
        view = self._declare(stored_as(dtype), 1, "global")
        self.emit(tirx.DeclBuffer(view, data=pointer))
        return Buffer(self, view, dtype, pointer)

    def temporary(self, name: str, dtype: str, count: Size) -> Buffer:
        """Memory that lasts for the whole call; launches share it by name."""
        self.temporaries[name] = count * itemsize(dtype)
        return self.buffer(name, dtype)

    def flag(self, which: Expr | int = 1) -> None:
        """Tell the runtime that one of the expression's checks failed."""
        self.buffer(FLAG, "uint32")[0] = cast("uint32", which)

    # Values

    def var(self, hint: str, dtype: object) -> Expr:
        self._names += 1
        return ir.Var(f"{hint}_{self._names}", dtype)

    def let(self, value: Expr) -> Expr:
        """Compute a value here, once. Naming it also undoes C's promotion of narrow integers."""
        if isinstance(value, ir.Var):
            return value
        var = self.var("v", value.ty)
        self.emit(tirx.Bind(var, value))
        return var

    def split(self, index: Expr, size: Expr | int) -> tuple[Expr, Expr]:
        """Quotient and remainder."""
        return self.let(div(index, size)), self.let(mod(index, size))

    def divide(self, value: Expr, size: Size) -> tuple[Expr, Expr]:
        """Quotient and remainder by a formula."""
        return self.split(value, self.size(size))

    def hidden(self, value: Expr) -> Expr:
        """The value, mixed with a 0 that no compiler can foresee."""
        dtype, word = dtype_of(value), unsigned(dtype_of(value))
        zero = splat(self.let(cast(word, self.task >> 62)), lanes_of(value))
        mixed = tirx.BitwiseXor(self.let(reinterpret(word, value)), zero)
        return self.let(reinterpret(dtype, self.let(mixed)))

    def allocate(self, dtype: str, count: int, scope: str) -> Expr:
        var = self._declare(dtype, count, scope)
        self.head.append(tirx.AllocBuffer(var))
        return var

    def array(self, dtype: str, count: int, scope: str = "local") -> Buffer:
        """A fixed-size array: one a thread ("local") or one a workgroup ("shared")."""
        return Buffer(self, self.allocate(stored_as(dtype), count, scope), dtype)

    def _declare(self, dtype: str, count: int, scope: str) -> Expr:
        self._names += 1
        element, _, lanes = dtype.partition("x")
        # Alignment lets a compiler merge neighbouring accesses to shared memory.
        size = 16 if scope == "shared" else itemsize(element) * int(lanes or 1)
        return tirx.decl_buffer(
            (count,),
            dtype,
            f"{scope}_{self._names}",
            scope=scope,
            layout=None,
            elem_offset=const(0, "int32"),
            data_alignment=min(size, 16),
        )

    # Statements

    def emit(self, statement: tirx.Stmt) -> None:
        self._blocks[-1].append(statement)

    def body(self) -> tirx.Stmt:
        return sequence(self._blocks[0])

    @contextmanager
    def unrolled(self, count: int) -> Iterator[Expr]:
        """`for i in range(count)`, which the target's compiler is to write out."""
        index = self.var("i", "int32")
        self._blocks.append([])
        yield index
        self.emit(tirx.For(index, 0, count, tirx.ForKind.UNROLLED, sequence(self._blocks.pop())))

    @contextmanager
    def loop(self, start: Expr | int, stop: Expr | int, step: Expr | int = 1) -> Iterator[Expr]:
        """`for i in range(start, stop, step)`, in the type of the first bound that has one."""
        dtype = next((dtype_of(x) for x in (start, stop) if not isinstance(x, int)), "int32")
        start, stop, step = (
            const(x, dtype) if isinstance(x, int) else self.let(cast(dtype, x))
            for x in (start, stop, step)
        )
        index = self.var("i", dtype)
        self._blocks.append([])
        yield index
        body = sequence(self._blocks.pop())
        self.emit(tirx.For(index, start, stop - start, tirx.ForKind.SERIAL, body, step=step))

    @contextmanager
    def repeat_while(self, cell: Cell, limit: Expr) -> Iterator[Expr]:
        """Loop while `cell < limit`, giving the cell's value; the body advances the cell."""
        going = self.allocate("int32", 1, "local")

        def test() -> None:
            self.emit(tirx.BufferStore(going, cast("int32", cell.get() < limit), [0]))

        test()
        self._blocks.append([])
        yield cell.get()
        test()
        body = sequence(self._blocks.pop())
        self.emit(tirx.While(nonzero(tirx.BufferLoad(going, [0])), body))

    @contextmanager
    def doubling(self, limit: Expr) -> Iterator[Expr]:
        """Loop over 1, 2, 4, ... below `limit`."""
        distance = Cell(self, const(1, dtype_of(limit)))
        with self.repeat_while(distance, limit) as value:
            yield value
            distance.set(value * 2)

    @contextmanager
    def when(self, condition: Expr | None) -> Iterator[None]:
        """`if condition:`, or no branch at all for None."""
        if condition is None:
            yield
            return
        self._blocks.append([])
        yield
        then = sequence(self._blocks.pop())
        self.emit(tirx.IfThenElse(condition, then, None))

    def rarely(self, condition: Expr | None) -> AbstractContextManager[None]:
        """`when`, for a branch that is seldom taken."""
        return self.when(condition if condition is None else self.dialect.unlikely(condition))

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """The `else` of the `when` just before it."""
        branch = self._blocks[-1].pop()
        self._blocks.append([])
        yield
        other = sequence(self._blocks.pop())
        self.emit(tirx.IfThenElse(branch.condition, branch.then_case, other))


def sequence(statements: Sequence[tirx.Stmt]) -> tirx.Stmt:
    if len(statements) > 1:
        return tirx.SeqStmt(list(statements))
    return statements[0] if statements else tirx.Evaluate(0)


@dataclass(frozen=True)
class Route:
    """The launches that serve the problems for which `when` holds. The first match is taken.

    A launch of zero tasks is left out.
    """

    regime: str
    when: Size
    launches: Sequence[KernelBuilder]
