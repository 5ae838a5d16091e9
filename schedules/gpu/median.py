"""Moving medians on a GPU: a thread takes a few short windows, or slides a longer one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tvm import te

from ..builder.formula import (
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
from ..builder.kernel import Cell, Route
from ..builder.values import Expr, both, cast, const, itemsize, larger, nonzero, select, smaller
from ..forms.medians import Medians
from ..forms.windows import RADIUS
from ..parameters import Parameters, Settings
from ..ranks.windows import SHORT_RADIUS, WIDTH, Keys, Reader, Stretches
from .workgroup import GpuDialect, Workgroup

_IN_REGISTERS = (11, 31)
"""Every window costs as much as the least of these that holds it."""
_CHUNK = 16
_ROW = 128
"""In a shorter one, too many windows are clipped."""
_CACHED = 1 << 25
"""The bytes of sorted windows that stay in a large card's cache."""
_EMULATED = symbol("emulated")


def routes(dialect: GpuDialect, outputs: Sequence[te.Tensor], settings: Settings) -> list[Route]:
    form = Medians(outputs)
    is_short, are_rows = RADIUS <= SHORT_RADIUS, INNER.equals(1) & (N >= _ROW) & (N < 2**30)
    return [
        Route("short rows", is_short & are_rows, [_in_rows(dialect, form, settings["short rows"])]),
        Route("short", is_short, [_short(dialect, form, settings["short"])]),
        *(_in_registers(dialect, form, settings["registers"], each) for each in _IN_REGISTERS),
        _in_scratch(dialect, form, settings["sliding"]),
    ]


def _short(dialect: GpuDialect, form: Medians, p: Parameters) -> Workgroup:
    threads, items = dialect.fit_threads(p["threads"]), p["items"]
    pieces = ceil_div(N, items)
    jobs = OUTER * pieces * INNER
    k = Workgroup(dialect, "short", ceil_div(jobs, threads), threads)
    reader, job = Reader(k, form, 1), k.let(k.task * threads + k.thread)
    with k.when(job < k.size(jobs)):
        rest, column = k.divide_large(job, INNER, jobs)
        outer, piece = k.divide_large(rest, pieces, jobs)
        first = k.let(piece * items)
        start = k.let((outer * k.size(N) + first) * k.size(INNER) + column)
        _short_windows(k, reader, start, first, items)
        reader.report()
    return k


def _short_windows(k: Workgroup, reader: Reader, start: Expr, first: Expr, items: int) -> None:
    """Of the `items` places from the element `start` on, which is the `first` of its line."""
    dialect, inner = k.dialect, k.size(INNER)
    x, out = k.buffer("x", reader.form.dtype), k.buffer("out", reader.form.result)
    left = k.let(cast("int32", smaller(k.size(N) - first, items + SHORT_RADIUS)))
    taps = range(-SHORT_RADIUS, items + SHORT_RADIUS)
    behind = k.let(cast("int32", larger(-first, -SHORT_RADIUS)))
    inside = [k.let(behind <= tap if tap < 0 else tap < left) for tap in taps]
    pairs = zip(taps, inside, strict=True)
    values = [dialect.load_input(k, x, start + tap * inner, counts) for tap, counts in pairs]
    elements = [
        reader.element(value, checks=0 <= tap < items).within(k, counts)
        for tap, value, counts in zip(taps, values, inside, strict=True)
    ]
    for item in range(items):
        near = enumerate(elements[item:][: 2 * SHORT_RADIUS + 1], -SHORT_RADIUS)
        window = [x.within(k, abs(tap) <= k.small(RADIUS)) if tap else x for tap, x in near]
        result = reader.median_of_five(window)
        dialect.store_output(k, out, start + item * inner, item < left, result)


def _in_rows(dialect: GpuDialect, form: Medians, p: Parameters) -> Workgroup:
    """A tile of keys in memory's order. Windows that are clipped or have a gap are done again."""
    threads, items, size = dialect.fit_threads(p["threads"]), p["items"], OUTER * N
    useful = threads * items - 2 * SHORT_RADIUS
    k = Workgroup(dialect, "short_rows", ceil_div(size, useful), threads)
    reader, keys = Reader(k, form, 1), k.array(form.key, useful + 4 * SHORT_RADIUS, "shared")
    first = k.let(k.task * useful)
    count = k.let(cast("int32", smaller(k.size(size) - first, useful)))
    # Beyond the array, the tile repeats an end of it.
    early = k.let(cast("int32", smaller(first, SHORT_RADIUS)))
    last = k.let(cast("int32", smaller(k.size(size - 1) - first, threads * items)) + early)
    x, own = k.buffer_from("x", form.dtype, first - early), k.let(k.thread + early - SHORT_RADIUS)
    places = [larger(own, 0), *(own + i * threads for i in range(1, items))]
    for i, value in enumerate([x[smaller(each, last)] for each in places]):
        element = reader.element(value)
        keys[k.thread + i * threads] = select(element.is_gap, reader.highest, element.key)
    k.barrier()

    out, again = k.buffer_from("out", form.result, first + k.thread), Cell(k, const(0, "int32"))
    start = k.let(cast("int32", k.divide_large(first, N, size)[1]) + k.thread)
    near, far = k.small(least(RADIUS, 1)), k.small(RADIUS)
    for i in range(items):
        centre = k.let(k.thread + (i * threads + SHORT_RADIUS))
        # A shorter window takes its ends twice, which leaves its median as it is.
        median, greatest = _of_five(k, [keys[centre + at] for at in (-far, -near, 0, near, far)])
        position = cast("uint32", k.divide(start + i * threads, N)[1] - far)
        is_plain = k.let(
            both(position < k.size(N - 2 * RADIUS, "uint32"), greatest < reader.highest)
        )
        is_own = k.let(k.thread + i * threads < count)
        result = form.output(k, median, median, 2 * far + 1, reader.zero)
        dialect.store_output(k, out, const(i * threads), k.let(both(is_own, is_plain)), result)
        again.set(select(both(is_own, ~is_plain), again.get() | (1 << i), again.get()))
    with k.when(nonzero(again.get())), k.loop(0, items) as i, k.when(nonzero(again.get() >> i & 1)):
        position = cast("int64", k.divide(start + i * threads, N)[1])
        _short_windows(k, reader, k.let(first + k.thread + i * threads), position, 1)
    reader.report()
    return k


def _of_five(k: Workgroup, keys: Sequence[Expr]) -> tuple[Expr, Expr]:
    """Their median and their greatest. The least and greatest of four cannot be the median."""
    a, b, c, d, e = keys
    highs = k.let(larger(a, b)), k.let(larger(c, d))
    one, other = k.let(larger(smaller(a, b), smaller(c, d))), k.let(smaller(*highs))
    median = larger(smaller(one, other), smaller(larger(one, other), e))
    return k.let(median), k.let(larger(larger(*highs), e))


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


def _in_registers(dialect: GpuDialect, form: Medians, p: Parameters, capacity: int) -> Route:
    threads = dialect.fit_threads(p["threads"])
    stretches, _ = _stretches(dialect, UNITS * p["waves"] * threads, 1)
    k = Workgroup(dialect, "registers", ceil_div(stretches.jobs, threads), threads)
    _slide(k, form, stretches, _InRegisters(k, form.key, capacity))
    return Route("registers", capacity >= WIDTH, [k])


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


def _in_scratch(dialect: GpuDialect, form: Medians, p: Parameters) -> Route:
    """As many threads as the cache has room for take the stretches in turn."""
    threads, capacity = dialect.fit_threads(p["threads"]), round_up(WIDTH + 1, _CHUNK) - 1
    fitting = _CACHED // (threads * itemsize(form.key) * capacity)
    tasks = clamp(fitting, 1, UNITS * p["waves"])
    stretches, is_allowed = _stretches(dialect, tasks * threads, capacity // _CHUNK + 2)
    needed = ceil_div(stretches.jobs, threads)
    k = Workgroup(dialect, "sliding", choose(_EMULATED, needed, least(needed, tasks)), threads)
    _slide(k, form, stretches, _InScratch(k, form.key, capacity))
    return Route("sliding", is_allowed, [k])
