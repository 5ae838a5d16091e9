"""Histograms on a CPU: vectors find the bins, and several copies of each counter count them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tvm import te

from ..builder.formula import INNER, OUTER, Formula, N, Size, ceil_div, clamp, least, most
from ..builder.kernel import Buffer, Cell, Route
from ..builder.values import Expr, cast, const, div, equal, itemsize, mod, smaller
from ..forms.bins import BINS, Binning
from ..parameters import Parameters, Settings
from . import weighted
from .counters import Counters, own_places, places
from .tasks import CpuDialect, Tasks, spare_bytes, work_for, workers_for

_SIZE, _WORK = INNER * BINS, OUTER * N * INNER * 8
_MOST_COUNTERS = 1 << 14
_LONGEST = 1 << 31
"""The most elements for 32-bit counters."""

_Count = Callable[[Tasks, Buffer, Expr, Expr, Expr], None]
"""Counts a task's rows. It is given the counts, and then what `_begin` gives."""


def routes(dialect: CpuDialect, outputs: Sequence[te.Tensor], settings: Settings) -> list[Route]:
    binning = Binning(outputs)
    if binning.has_weights:
        return weighted.routes(dialect, binning)
    size = itemsize(binning.dtype)
    spare = spare_bytes(binning.dtype)  # for the threads that share a slice, and count apart

    def both_ways(
        regime: str, when: Size, count: _Count, work: Size = _WORK, shortest: int = 1
    ) -> list[Route]:
        """With a task for each slice, and for each of its pieces of at least `shortest` rows."""
        affordable = least(spare // (OUTER * _SIZE * 8), N // shortest)
        wanted = clamp(ceil_div(workers_for(work), OUTER), 1, affordable)
        pieces = most(wanted, ceil_div(N, _LONGEST))
        kernels = [
            Tasks(dialect, "count", OUTER * pieces, work, dialect.lanes("int32", 2))
            for _ in range(2)
        ]
        apart = kernels[1].temporary("partial", "int64", OUTER * pieces * _SIZE)
        for k, counts in zip(kernels, (kernels[0].buffer("out", "int64"), apart), strict=True):
            count(k, counts, *_begin(k, counts, pieces))
        return [
            Route(regime, pieces.equals(1) & when, kernels[:1]),
            Route(regime, when, [kernels[1], _merge(dialect, pieces)]),
        ]

    def by_bin(regime: str, when: Formula) -> list[Route]:
        is_worthwhile = (INNER * (BINS + 1) <= _MOST_COUNTERS) & (4 * (BINS + 1) <= N)
        return both_ways(regime, when & is_worthwhile, partial(_by_bin, binning, settings[regime]))

    def by_value(regime: str, when: Formula, channels: Size) -> list[Route]:
        p, values = settings[regime], 1 << 8 * size
        threads = spare // (4 * INNER * p["copies"] * values)
        count, work = partial(_by_value, binning, p, channels), work_for(threads, _WORK)
        return both_ways(regime, when & (4 * values <= N), count, work, shortest=4 * values)

    is_whole, widest, found = INNER.equals(1), 64 if size == 1 else 4, []
    if size <= 2:
        found += [*by_value("whole", is_whole, 1), *by_value("channels", widest >= INNER, INNER)]
    if size >= 2:
        found += [*by_bin("whole", is_whole), *by_bin("channels", INNER <= 64)]
    return [*found, *both_ways("scattered", 1, partial(_scattered, binning))]


def _begin(k: Tasks, counts: Buffer, pieces: Formula) -> tuple[Expr, Expr, Expr]:
    """Clear the task's counts. Gives where they start, its first element and its row count."""
    outer, piece = k.split(k.task, k.size(pieces))
    chunk, n, base = k.size(ceil_div(N, pieces)), k.size(N), k.let(k.task * k.size(_SIZE))
    with k.loop(base, base + k.size(_SIZE)) as i:
        counts[i] = const(0)
    first = k.let((outer * n + piece * chunk) * k.size(INNER))
    return base, first, k.let(smaller(chunk, n - piece * chunk))


def _add(k: Tasks, counts: Buffer, line: Expr, found: Expr, amount: Expr | int) -> None:
    with k.when(found >= 0):
        counts[line + found] = counts[line + found] + amount


def _by_bin(
    binning: Binning, p: Parameters, k: Tasks, counts: Buffer, base: Expr, first: Expr, rows: Expr
) -> None:
    counters = Counters(k, p["copies"], BINS + 1)
    for _, slot in places(k, binning, p["copies"], p["prefetch"], first, rows, counters.pitch):
        counters.increment(slot)
    for column, entry, total in counters.totals():
        _add(k, counts, base + column * k.size(BINS), entry - 1, total)


def _by_value(
    binning: Binning,
    p: Parameters,
    channels: Size,
    k: Tasks,
    counts: Buffer,
    base: Expr,
    first: Expr,
    rows: Expr,
) -> None:
    """An element of one or two bytes is its own counter's place; bins are found only at the end."""
    x = k.buffer("x", binning.dtype)
    counters = Counters(k, p["copies"], 1 << 8 * itemsize(binning.dtype))
    for slot in own_places(k, x, channels, p["copies"], p["prefetch"], first, rows, counters.pitch):
        counters.increment(slot)
    for column, entry, total in counters.totals():
        found = binning.bin(k, k.let(cast(x.held, entry)))
        _add(k, counts, base + column * k.size(BINS), found, total)


def _scattered(
    binning: Binning, k: Tasks, counts: Buffer, base: Expr, first: Expr, rows: Expr
) -> None:
    """With too many counters for the cache, or few elements, each goes straight to its count."""
    x, inner = k.buffer("x", binning.dtype), k.size(INNER)
    with k.when(equal(inner, 1)), k.loop(first, first + rows) as at:
        _add(k, counts, base, binning.bin(k, x[at]), 1)
    with k.otherwise(), k.loop(0, rows) as j, k.loop(0, inner) as column:
        found = binning.bin(k, x[first + j * inner + column])
        _add(k, counts, base + column * k.size(BINS), found, 1)


def _merge(dialect: CpuDialect, pieces: Formula) -> Tasks:
    k = Tasks(dialect, "merge", OUTER * _SIZE, OUTER * _SIZE * pieces * 8)
    size, count, apart = k.size(_SIZE), k.size(pieces), k.temporary("partial", "int64", 0)
    total = Cell(k, const(0))
    with k.loop(0, count) as piece:
        total.set(
            total.get() + apart[(div(k.task, size) * count + piece) * size + mod(k.task, size)]
        )
    k.buffer("out", "int64")[k.task] = total.get()
    return k
