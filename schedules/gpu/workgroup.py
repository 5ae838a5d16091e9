"""What the threads of a workgroup do together, and the dialect that a GPU target fills in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tvm import ir, tirx

from ..builder.formula import Formula, Size, ceil_div, least, log2_up, most
from ..builder.kernel import Buffer, Cell, Cells, Dialect, KernelBuilder, sequence
from ..builder.values import (
    Expr,
    cast,
    const,
    dtype_of,
    equal,
    held_as,
    itemsize,
    nonzero,
    reinterpret,
    smaller,
    unsigned,
)

Merge = Callable[[KernelBuilder, list[Expr], list[Expr]], list[Expr]]
SECTOR = 32
"""The least that device memory reads or writes, in bytes."""
MAX_TASKS = 2**31 - 1
"""The most workgroups in a launch."""
MAX_STEPS = 1024
"""The most times that a thread repeats an outer loop, over tiles or over batch entries.

Mesa's lavapipe silently ends a thread's loops once they have run 65,535 times between them.
"""


@dataclass(frozen=True)
class GpuDialect(Dialect):
    """A GPU target's limits.

    Its source must define the functions that kernels call: `tk_atomic_add`, `tk_atomic_max`,
    `tk_device_barrier`, `tk_sqrt`, `tk_from_float16`, `tk_to_float16`; if `warp` is above 1,
    `tk_shuffle_xor`; and with `pairs`, `tk_min_uint16x2`, with its like for `max` and `int`.
    """

    target: Expr
    warp: int
    """How many neighbouring threads exchange registers; with 1, they use shared memory."""
    shared_bytes: int
    max_threads: int
    pairs: bool = False
    """Whether one instruction takes the minimum or maximum of both halves of a word."""
    is_short_of_shared: bool = False
    """Whether a multiprocessor's shared memory holds no more than one workgroup may have."""
    max_iterations: int | None = None
    """How many steps all of a thread's loops may take between them, if there is a limit."""

    def function(self, kernel: KernelBuilder) -> tirx.PrimFunc:
        assert isinstance(kernel, Workgroup)
        group = ir.Var("group", "int32")
        task = tirx.Bind(kernel.task, cast("int64", group))
        body = sequence([*kernel.head, task, kernel.body()])
        axes = ((kernel.thread, "threadIdx.x", kernel.threads), (group, "blockIdx.x", 2**31 - 1))
        for var, tag, extent in axes:
            axis = tirx.IterVar(None, var, tirx.IterVar.ThreadIndex, tag)
            body = tirx.AttrStmt(axis, "thread_extent", const(extent, "int32"), body)
        function = tirx.PrimFunc([a.var for a in kernel.arguments], sequence([*kernel.views, body]))
        return function.with_attr(
            {
                "calling_conv": int(ir.CallingConv.DEVICE_KERNEL_LAUNCH),
                "tirx.kernel_launch_params": ["blockIdx.x", "threadIdx.x"],
                "tirx.is_global_func": True,
            }
        )

    def sqrt(self, value: Expr) -> Expr:
        return tirx.call_pure_extern(dtype_of(value), "tk_sqrt", value)

    def from_float16(self, k: KernelBuilder, bits: Expr) -> Expr:
        return tirx.call_pure_extern("float32", "tk_from_float16", bits)

    def to_float16(self, k: KernelBuilder, value: Expr) -> Expr:
        return tirx.call_pure_extern("uint16", "tk_to_float16", value)

    def negation(self, k: KernelBuilder, value: Expr) -> Expr:
        """NVIDIA's assembler may drop a negation when it joins two minima or maxima into one
        instruction. A 0 that the launch supplies makes it an ordinary difference or product."""
        return k.let(value + k.size(most(0, 0), dtype_of(value)))

    def load_input(self, k: KernelBuilder, buffer: Buffer, index: Expr, counts: Expr) -> Expr:
        """An element of memory that the kernel does not write, if it `counts`; otherwise 0."""
        return load_where(k, buffer, index, counts)

    def store_output(
        self, k: KernelBuilder, buffer: Buffer, index: Expr, counts: Expr, value: Expr
    ) -> None:
        """Into memory that the kernel does not read, if it `counts`."""
        with k.when(counts):
            buffer[index] = value

    def lowered(self, word: Expr, shift: int, bits: int) -> Expr:
        """A word whose lowest `bits` are those from `shift` up; the rest may be anything."""
        return word >> const(shift, dtype_of(word))

    def interleave(self, low: Expr, high: Expr, bits: int, *, upper: bool) -> Expr:
        """In every pair of fields of `bits`: the lower (or upper) one of `low`, then of `high`."""
        shift, lower = const(bits, "uint32"), const(0xFFFFFFFF // (2**bits + 1), "uint32")
        low, high = (low >> shift, high) if upper else (low, high << shift)
        return high ^ ((low ^ high) & lower)

    def fit_threads(self, wanted: int, shared_per_thread: int = 0) -> int:
        """`wanted`, halved until the target can run it."""
        while wanted > self.max_threads or wanted * shared_per_thread > self.shared_bytes:
            wanted //= 2
        return wanted


def load_where(k: KernelBuilder, buffer: Buffer, index: Expr, counts: Expr) -> Expr:
    value = Cell(k, const(0, buffer.held))
    with k.when(counts):
        value.set(buffer[index])
    return value.get()


class Workgroup(KernelBuilder):
    """A kernel that `threads` threads run for each task."""

    dialect: GpuDialect

    def __init__(
        self, dialect: GpuDialect, name: str, tasks: Size, threads: int, vector: int = 1
    ) -> None:
        super().__init__(dialect, name, tasks, threads=threads, vector=vector)
        self.thread = ir.Var("thread", "int32")
        self.residents = 1
        """How many workgroups a multiprocessor should hold, where a compiler can be told so."""

    def divide(self, value: Expr, size: Size) -> tuple[Expr, Expr]:
        """Quotient and remainder of a value below 2³¹, by a reciprocal that the launch supplies."""
        value = self.let(cast("int32", value))
        if isinstance(size, int):
            return self.split(value, size)
        shift = 31 + log2_up(size)
        reciprocal = ceil_div(Formula("shift", (1, shift)), size)
        packed = self.size(Formula("shift", (shift, 32)) + reciprocal, "uint64")
        product = cast("uint64", cast("uint32", value)) * cast("uint64", cast("uint32", packed))
        quotient = self.let(cast("int32", product >> (packed >> 32)))
        return quotient, self.let(value - quotient * self.small(size))

    def divide_small(self, value: Expr, size: Formula) -> tuple[Expr, Expr]:
        """The same in fewer steps, where both are below 2¹⁶ and the size is above 1."""
        reciprocal = cast("uint64", self.size(ceil_div(2**32, most(size, 2)), "uint32"))
        product = cast("uint64", cast("uint32", value)) * reciprocal
        quotient = self.let(cast("int32", product >> const(32, "uint64")))
        return quotient, self.let(value - quotient * self.small(size))

    def divide_large(self, value: Expr, size: Formula, bound: Formula) -> tuple[Expr, Expr]:
        """The same for a value below `bound`; a 64-bit division is left for when that is large."""
        parts = Cells(
            self, [cast("int64", part) for part in self.divide(value, least(size, 2**31 - 1))]
        )
        with self.when(self.size(bound) >= 2**31 - 1):
            parts.set(self.split(value, self.size(size)))
        quotient, remainder = parts.get()
        return quotient, remainder

    def deal(self, count: Size, each: int) -> tuple[Expr, Expr, list[Expr]]:
        """Deal out `count` things, `each` to a thread: this workgroup's first, how many it has,
        and this thread's places among them."""
        first = self.let(self.task * (self.threads * each))
        left = self.let(cast("int32", smaller(self.size(count) - first, self.threads * each)))
        return first, left, [self.let(self.thread + i * self.threads) for i in range(each)]

    def barrier(self) -> None:
        self.emit(tirx.Evaluate(tirx.call_intrin("int32", "tirx.tvm_storage_sync", "shared")))

    def device_barrier(self) -> None:
        """A barrier after which the threads also see what the others wrote to device memory."""
        self.emit(tirx.Evaluate(tirx.call_extern("int32", "tk_device_barrier")))

    def atomic_add(self, buffer: Buffer, index: Expr, value: Expr) -> Expr:
        """On 32-bit words, which every target can do. Gives the old value."""
        address = buffer.address(self.let(index))
        return self.let(tirx.call_extern("uint32", "tk_atomic_add", address, value))

    def atomic_max(self, buffer: Buffer, index: Expr, value: Expr) -> None:
        """On 32-bit unsigned words."""
        address = buffer.address(self.let(index))
        self.let(tirx.call_extern("uint32", "tk_atomic_max", address, value))

    def interleave(self, low: Expr, high: Expr, bits: int, *, upper: bool) -> Expr:
        return self.let(self.dialect.interleave(low, high, bits, upper=upper))

    def exchange(self, values: Sequence[Expr], distance: Expr) -> list[Expr]:
        """Each value from the thread of this warp whose number differs by the bit `distance`."""
        words = [
            self.let(tirx.call_extern("uint32", "tk_shuffle_xor", word, distance))
            for word in to_words(self, values)
        ]
        return from_words(self, words, [dtype_of(value) for value in values])

    def merge_rows(self, states: StateWords, rows: Expr, width: Expr, merge: Merge) -> None:
        """Merge a (rows, width) array of states in shared memory into its first row."""
        left = Cell(self, -rows)  # negated, to count upwards
        self.barrier()
        with self.repeat_while(left, const(-1, "int32")) as negated:
            kept = self.let((1 - negated) >> 1)
            with self.loop(self.thread, (-negated - kept) * width, self.threads) as slot:
                states[slot] = merge(self, states[slot], states[slot + kept * width])
            self.barrier()
            left.set(-kept)

    def merge_span(self, state: Cells, span_size: Formula, merge: Merge) -> None:
        """Merge each aligned group of `span` threads, a power of two, into its first thread."""
        warp, span = self.dialect.warp, self.small(span_size)
        if warp > 1:
            with self.doubling(self.let(smaller(span, warp))) as distance:
                mine = state.get()
                state.set(merge(self, mine, self.exchange(mine, distance)))
        shared = StateWords.shared(self, [dtype_of(x) for x in state.get()], self.threads // warp)
        with self.when(span > warp):
            groups = self.small(self.threads // span_size)
            group, lane = self.divide(self.thread, span_size)
            with self.when(equal(lane & (warp - 1), 0)):
                shared[tirx.truncdiv(lane, warp) * groups + group] = state.get()
            self.merge_rows(shared, self.let(tirx.truncdiv(span, warp)), groups, merge)
            state.set(shared[group])


def _word_count(dtypes: Sequence[str]) -> int:
    return sum(max(itemsize(dtype) // 4, 1) for dtype in dtypes)


def to_words(k: KernelBuilder, values: Sequence[Expr]) -> list[Expr]:
    words = []
    for value in values:
        bits = k.let(reinterpret(unsigned(dtype_of(value)), k.let(value)))
        words.append(k.let(cast("uint32", bits)))
        if dtype_of(bits) == "uint64":
            words.append(k.let(cast("uint32", bits >> 32)))
    return words


def from_words(k: KernelBuilder, words: Sequence[Expr], dtypes: Sequence[str]) -> list[Expr]:
    rest, values = iter(words), []
    for dtype in dtypes:
        bits = cast(unsigned(dtype), next(rest))
        if itemsize(dtype) == 8:
            bits = bits | (cast("uint64", next(rest)) << 32)
        value = nonzero(bits) if dtype == "bool" else reinterpret(held_as(dtype), k.let(bits))
        values.append(k.let(value))
    return values


class StateWords:
    """An array of tuples, held as one plane of 32-bit words for each word of a tuple."""

    def __init__(
        self, k: KernelBuilder, words: Buffer, dtypes: Sequence[str], count: Expr | int
    ) -> None:
        self._k, self._words, self._dtypes, self._count = k, words, dtypes, count

    @staticmethod
    def shared(k: KernelBuilder, dtypes: Sequence[str], count: int) -> StateWords:
        return StateWords(
            k, k.array("uint32", count * _word_count(dtypes), "shared"), dtypes, count
        )

    @staticmethod
    def partial(
        k: KernelBuilder, dtypes: Sequence[str], count: Size, kept: Size | None = None
    ) -> StateWords:
        """The states that one launch leaves for the next; `kept` of them are allocated."""
        size = (count if kept is None else kept) * _word_count(dtypes)
        return StateWords(k, k.temporary("partial", "uint32", size), dtypes, k.size(count))

    def __getitem__(self, slot: Expr) -> list[Expr]:
        slot = self._k.let(slot)
        planes = range(_word_count(self._dtypes))
        words = [self._words[slot + plane * self._count] for plane in planes]
        return from_words(self._k, words, self._dtypes)

    def __setitem__(self, slot: Expr, values: Sequence[Expr]) -> None:
        slot = self._k.let(slot)
        for plane, word in enumerate(to_words(self._k, values)):
            self._words[slot + plane * self._count] = word
