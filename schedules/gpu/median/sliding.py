"""Longer windows: a thread slides a sorted one along a stretch of a line."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...builder.formula import (
    INNER,
    OUTER,
    UNITS,
    N,
    Size,
    ceil_div,
    choose,
    clamp,
    least,
    most,
    round_up,
    symbol,
)
from ...builder.kernel import Route
from ...builder.values import Expr, both, cast, itemsize, larger, smaller
from ...forms.medians import Medians
from ...forms.windows import RADIUS
from ...parameters import Parameters
from ...ranks.windows import WIDTH, Element, Keys, Reader, SortedWindow, Stretches
from ..fused.lines import Words, word_for
from ..workgroup import GpuDialect, Workgroup

_CHUNK = 16
_CACHED = 1 << 25
"""The bytes of sorted windows that stay in a large card's cache."""
_BLOCK, _AT_ONCE = 32, 16
"""The steps in a block, which is longer than any window in registers; and a thread's loads."""
_PITCH = 2 * _BLOCK + 1
"""Odd, so that threads meet in no bank."""
_EMULATED = symbol("emulated")


def _stretches(dialect: GpuDialect, threads: Size, loops: Size) -> tuple[Stretches, Size]:
    """For about so many threads; and whether an emulated device allows that many loop steps."""
    pieces = clamp(ceil_div(threads, OUTER * INNER), 1, ceil_div(N, WIDTH))
    if not dialect.max_iterations:
        return Stretches(pieces), 1
    longest = dialect.max_iterations // (loops + 1) - 50 - 2 * RADIUS
    fewest = ceil_div(N, most(longest, 1))
    return Stretches(choose(_EMULATED, most(pieces, fewest), pieces)), (longest > 0) >= _EMULATED


def _slide(k: Workgroup, form: Medians, stretches: Stretches, keys: Keys) -> None:
    reader, x, out = Reader(k, form, 1), k.buffer("x", form.dtype), k.buffer("out", form.result)
    first, step = k.let(k.task * k.threads + k.thread), k.size(k.tasks * k.threads)
    with k.loop(first, k.size(stretches.jobs), step) as job:
        stretches.slide(reader, job, keys, x.load, out.__setitem__)
    reader.report()


class _InRegisters:
    def __init__(self, k: Workgroup, dtype: str, capacity: int) -> None:
        self.capacity: Size = capacity
        self._keys, self._indices = k.array(dtype, capacity + 2), range(capacity + 1)

    def chunks(self) -> Iterator[Sequence[int]]:
        yield self._indices

    def __getitem__(self, index: Expr | int) -> Expr:
        return self._keys[index]

    def __setitem__(self, index: Expr | int, key: Expr) -> None:
        self._keys[index] = key


def in_registers(dialect: GpuDialect, form: Medians, p: Parameters, capacity: int) -> Route:
    threads = dialect.fit_threads(p["threads"])
    stretches, _ = _stretches(dialect, UNITS * p["waves"] * threads, 1)
    k = Workgroup(dialect, "registers", ceil_div(stretches.jobs, threads), threads)
    _slide(k, form, stretches, _InRegisters(k, form.key, capacity))
    return Route("registers", capacity >= WIDTH, [k])


def staged(dialect: GpuDialect, form: Medians, p: Parameters, capacity: int) -> Route:
    """For rows, where the threads' stretches lie far apart. They pass through shared memory in
    blocks, so that memory is read and written in its own order."""
    word = max(word_for(form.dtype), word_for(form.result))
    threads = dialect.fit_threads(p["threads"], _PITCH * itemsize(word) + 8)
    stretches, _ = _stretches(dialect, UNITS * p["waves"] * threads, 2)
    k = Workgroup(dialect, "staged", ceil_div(stretches.jobs, threads), threads)
    # Threads beyond the last stretch repeat it.
    job = k.let(smaller(k.task * threads + k.thread, k.size(stretches.jobs - 1)))
    (start, first), reader = stretches.locate(k, job), Reader(k, form, 1)
    rings = _Rings(k, form, word, k.let(start + first))
    window = SortedWindow(reader, _InRegisters(k, form.key, capacity))
    first, radius, length = k.let(cast("int32", first)), k.small(RADIUS), k.small(stretches.length)

    def element(step: Expr, *, checks: bool) -> Element:
        is_inside = cast("uint32", first + step + radius) < k.size(N, "uint32")
        return reader.element(rings.entering(step), checks=checks).within(k, is_inside)

    with k.loop(-_BLOCK, length, _BLOCK) as block:
        rings.load(block)
        begin = larger(block, k.small(0 - stretches.lead))
        with k.loop(begin, smaller(block + _BLOCK, length)) as step:
            old = element(k.let(step - k.small(WIDTH)), checks=False).within(k, step > 0)
            window.replace(old, element(step, checks=True))
            rings.keep(step, window.median())
        rings.store(block, length)
    reader.report()
    are_rows = INNER.equals(1) & (N >= 2 * _BLOCK) & (N < 2**30)
    return Route("staged rows", are_rows & (capacity >= WIDTH), [k])


class _Rings:
    """Each thread has room for the elements that enter its window in two blocks of steps. A result
    takes the place of the one that entered a block earlier, which has left by then."""

    def __init__(self, k: Workgroup, form: Medians, word: str, origin: Expr) -> None:
        """`origin` is the index of the first result of this thread's stretch."""
        self._k, self._form, words = k, form, k.array(word, k.threads * _PITCH, "shared")
        self._values, self._results = Words(k, words, form.dtype), Words(k, words, form.result)
        self._origins = k.array("int64", k.threads, "shared")
        self._origins[k.thread] = origin
        self._lane = k.let(k.thread & (_BLOCK - 1))

    def _slot(self, thread: Expr, step: Expr) -> Expr:
        return self._k.let(thread * _PITCH + (step & (2 * _BLOCK - 1)))

    def _owners(self) -> Iterator[list[Expr]]:
        """Emit a loop over the threads for which this one moves an element, a few at a time."""
        k, first = self._k, self._k.let(self._k.thread - self._lane)
        k.barrier()
        with k.loop(first, first + _BLOCK, _AT_ONCE) as owner:
            yield [k.let(owner + i) for i in range(_AT_ONCE)]
        k.barrier()

    def load(self, block: Expr) -> None:
        """Beyond the array, an end of it is repeated."""
        k, x, step = self._k, self._k.buffer("x", self._form.dtype), block + self._lane
        ahead, last = k.let(cast("int64", step + k.small(RADIUS))), k.size(OUTER * N - 1)
        for owners in self._owners():
            values = [x[larger(smaller(self._origins[each] + ahead, last), 0)] for each in owners]
            for owner, value in zip(owners, values, strict=True):
                self._values[self._slot(owner, step)] = value

    def entering(self, step: Expr) -> Expr:
        return self._values[self._slot(self._k.thread, step)]

    def keep(self, step: Expr, result: Expr) -> None:
        self._results[self._slot(self._k.thread, step - _BLOCK)] = result

    def store(self, block: Expr, length: Expr) -> None:
        k, out, step = self._k, self._k.buffer("out", self._form.result), block + self._lane
        counts = k.let(both(block >= 0, step < length))
        for owners in self._owners():
            for owner in owners:
                result = self._results[self._slot(owner, step - _BLOCK)]
                index = self._origins[owner] + cast("int64", step)
                k.dialect.store_output(k, out, index, counts, result)


class _InScratch:
    """The threads' keys of one index lie side by side."""

    def __init__(self, k: Workgroup, dtype: str, capacity: Size) -> None:
        self._k, self.capacity = k, capacity
        self._keys = k.temporary("sorted", dtype, k.tasks * k.threads * (capacity + 2))
        self._start = k.let(k.task * k.size(k.threads * (capacity + 2)) + k.thread)

    def chunks(self) -> Iterator[Sequence[Expr]]:
        with self._k.loop(0, self._k.small(self.capacity + 1), _CHUNK) as first:
            yield [first + i for i in range(_CHUNK)]

    def __getitem__(self, index: Expr | int) -> Expr:
        return self._keys[self._start + cast("int64", index) * self._k.threads]

    def __setitem__(self, index: Expr | int, key: Expr) -> None:
        self._keys[self._start + cast("int64", index) * self._k.threads] = key


def in_scratch(dialect: GpuDialect, form: Medians, p: Parameters) -> Route:
    """As many threads as the cache has room for take the stretches in turn."""
    threads, capacity = dialect.fit_threads(p["threads"]), round_up(WIDTH + 1, _CHUNK) - 1
    fitting = _CACHED // (threads * itemsize(form.key) * capacity)
    tasks = clamp(fitting, 1, UNITS * p["waves"])
    stretches, is_allowed = _stretches(dialect, tasks * threads, capacity // _CHUNK + 2)
    needed = ceil_div(stretches.jobs, threads)
    k = Workgroup(dialect, "sliding", choose(_EMULATED, needed, least(needed, tasks)), threads)
    _slide(k, form, stretches, _InScratch(k, form.key, capacity))
    return Route("sliding", is_allowed, [k])
