"""Histograms on a GPU: private counters in shared memory where they fit."""

from __future__ import annotations

from collections.abc import Sequence

from tvm import te

from ..builder.formula import (
    INNER,
    OUTER,
    UNITS,
    N,
    Size,
    ceil_div,
    clamp,
    least,
    power_of_two,
    round_up,
)
from ..builder.kernel import Cell, Route
from ..builder.values import Expr, cast, const, div, equal, itemsize, mod, select, smaller
from ..forms.bins import BINS, Binning
from ..parameters import Parameters, Settings
from . import weighted
from .counts import add_to_count, clearing, most_steps
from .vectors import Vectors, vector_width
from .workgroup import GpuDialect, Workgroup

_BYTE_VALUES = 256


def routes(dialect: GpuDialect, outputs: Sequence[te.Tensor], settings: Settings) -> list[Route]:
    binning = Binning(outputs)
    if binning.has_weights:
        return weighted.routes(dialect, binning, settings)
    clear = clearing(dialect, "out", OUTER * INNER * BINS)

    def private(regime: str, when: Size) -> Route:
        p = settings[regime]
        counters = min(p["counters"], dialect.shared_bytes // 4)
        # Bytes are counted by value, and sorted into bins only when the counters are flushed.
        slots = INNER * (_BYTE_VALUES if itemsize(binning.dtype) == 1 else BINS + 1)
        worthwhile = (slots <= counters) & (slots <= N * INNER)
        kernel = _private(dialect, binning, p, counters, slots, interleaved=regime == "channels")
        return Route(regime, worthwhile & when, [clear, kernel])

    return [
        private("whole", INNER.equals(1)),
        private("channels", 1),
        Route("scattered", 1, [clear, _scattered(dialect, binning, settings["scattered"])]),
    ]


def _add(k: Workgroup, line: Expr, found: Expr, amount: Expr) -> None:
    with k.when(found >= 0):
        add_to_count(k, "out", line * k.size(BINS) + found, amount)


def _private(
    dialect: GpuDialect,
    binning: Binning,
    p: Parameters,
    counters: int,
    slots: Size,
    *,
    interleaved: bool,
) -> Workgroup:
    """Each counter has a copy for every thread of a warp, if there is room.

    Then no two of them meet in a bank or on a counter, even when all values are the same.
    """
    threads, width = dialect.fit_threads(p["threads"]), vector_width(p["vector"], binning.dtype)
    unroll, by_value = p["unroll"], itemsize(binning.dtype) == 1
    step, length = threads * unroll * width, N * INNER
    wanted = ceil_div(length, ceil_div(UNITS * p["waves"], OUTER))
    chunk = round_up(clamp(wanted, 2 * step, most_steps(dialect, binning) * step), step)
    pieces = ceil_div(length, chunk)
    copies_size = clamp(power_of_two(least(counters, length // 4) // slots + 1) // 2, 1, 32)
    k = Workgroup(dialect, "private", OUTER * pieces, threads, width)
    vectors = Vectors(k, "x", binning.dtype, width)
    table, copies = k.array("uint32", counters, "shared"), k.small(copies_size)
    per_line, used = k.small(slots // INNER), k.small(slots * copies_size)
    with k.loop(k.thread, used, threads) as i:
        table[i] = const(0, "uint32")
    k.barrier()
    outer, piece = k.divide(k.task, pieces)
    begin = k.let(cast("int64", piece) * k.size(chunk))
    first = k.let(cast("int64", outer) * k.size(length) + begin)
    own = k.let(cast("int32", smaller(k.size(length) - begin, k.size(chunk))))
    cover = vectors.cover(first, own)
    copy, line_size = k.let(k.thread & (copies - 1)), k.let(per_line * copies)
    inner = k.small(INNER)
    phase = k.let(cast("int32", mod(begin, k.size(INNER)))) if interleaved else None

    def count(values: Sequence[Expr], place: Expr) -> None:
        base = k.let(copy + k.divide(phase + place, INNER)[1] * line_size) if interleaved else copy
        for value in values:
            slot = cast("int32", cast("uint8", value)) if by_value else binning.bin(k, value) + 1
            k.atomic_add(table, base + slot * copies, const(1, "uint32"))
            if interleaved:
                following = k.let(base + line_size)
                base = k.let(select(following < used, following, copy))

    for values, place in vectors.shared_out(first, cover, unroll):
        count(values, place)
    k.barrier()
    with k.loop(k.thread, k.small(slots), threads) as slot:
        total = Cell(k, const(0, "uint32"))
        with k.loop(0, copies) as i:
            total.set(total.get() + table[slot * copies + ((i + slot) & (copies - 1))])
        with k.when(~equal(total.get(), 0)):
            column, entry = k.divide(slot, slots // INNER)
            found = binning.bin(k, k.let(cast(binning.dtype, entry))) if by_value else entry - 1
            _add(k, cast("int64", outer) * inner + column, found, total.get())
    return k


def _scattered(dialect: GpuDialect, binning: Binning, p: Parameters) -> Workgroup:
    """With more counters than fit, or than elements, each element goes straight to its count."""
    threads, size = dialect.fit_threads(p["threads"]), OUTER * N * INNER
    k = Workgroup(dialect, "scattered", ceil_div(size, threads), threads)
    index, inner = k.let(k.task * threads + k.thread), k.size(INNER)
    with k.when(index < k.size(size)):
        line = k.let(div(index, k.size(N * INNER)) * inner + mod(index, inner))
        found = binning.bin(k, k.buffer("x", binning.dtype)[index])
        _add(k, line, found, const(1, "uint32"))
    return k
