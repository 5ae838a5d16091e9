"""Histograms on a CPU: vectors find the bins, and several copies of each counter count them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tvm import te

from ..builder.formula import INNER, OUTER, Formula, N, Size, ceil_div, clamp, least, most
from ..builder.kernel import Buffer, Cell, Route
from ..builder.values import Expr, cast, const, div, itemsize, mod, smaller
from ..forms.bins import BINS, Binning
from ..parameters import Parameters, Settings
from .tasks import CpuDialect, Scratch, Tasks, workers_for

_BLOCK = 1024
_SIZE = INNER * BINS
_LONGEST = 1 << 31
"""The most elements for 32-bit counters."""


def routes(dialect: CpuDialect, outputs: Sequence[te.Tensor], settings: Settings) -> list[Route]:
    binning = Binning(outputs)
    size = itemsize(binning.dtype)
    work = OUTER * N * INNER * 8
    # Threads that share a slice count apart, in no more than 8 MiB and a 32nd of the input.
    affordable = ((1 << 23) + OUTER * N * INNER * size // 32) // (OUTER * _SIZE * 8)
    wanted = clamp(ceil_div(workers_for(work), OUTER), 1, least(affordable, N))
    pieces = most(wanted, ceil_div(N, _LONGEST))

    def both_ways(regime: str, when: Size, count: Callable[[Tasks, Buffer], None]) -> list[Route]:
        kernels = [
            Tasks(dialect, "count", OUTER * pieces, work, dialect.lanes("int32", 2))
            for _ in range(2)
        ]
        count(kernels[0], kernels[0].buffer("out", "int64"))
        count(kernels[1], kernels[1].temporary("partial", "int64", OUTER * pieces * _SIZE))
        return [
            Route(regime, pieces.equals(1) & when, kernels[:1]),
            Route(regime, when, [kernels[1], _merge(dialect, pieces)]),
        ]

    def private(regime: str, when: Formula, channels: Size) -> list[Route]:
        p = settings[regime]
        # Bytes are counted by value, and sorted into bins only at the end.
        per_line = 256 if size == 1 else BINS + 1
        worthwhile = (INNER * per_line <= 1 << 14) & (4 * per_line <= N)
        return both_ways(
            regime,
            when & worthwhile,
            lambda k, to: _private(k, binning, p, to, pieces, per_line, channels),
        )

    return [
        *private("whole", INNER.equals(1), 1),
        *private("channels", INNER <= 64, INNER),
        *both_ways("scattered", 1, lambda k, to: _scattered(k, binning, to, pieces)),
    ]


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


def _private(
    k: Tasks,
    binning: Binning,
    p: Parameters,
    counts: Buffer,
    pieces: Formula,
    per_line: Size,
    channels: Size,
) -> None:
    """Neighbouring rows use different copies, so equal values do not wait on one counter."""
    copies, by_value = p["copies"], itemsize(binning.dtype) == 1
    pitch_size = per_line + 16  # keeps the copies of a counter from aliasing 4 KiB apart
    table = k.scratch("counters", "uint32", INNER * copies * pitch_size)
    inner, pitch, period = k.size(INNER), k.size(pitch_size), k.size(INNER * copies)
    base, first, rows = _begin(k, counts, pieces)
    with k.loop(0, period * pitch) as i:
        table[i] = const(0, "uint32")
    if by_value:
        _count_bytes(k, k.buffer("x", binning.dtype), table, first, rows, channels, copies, pitch)
    else:
        _count_bins(k, binning, p, table, first, rows, pitch)
    with k.loop(0, inner) as column, k.loop(0, k.size(per_line)) as entry:
        total = Cell(k, const(0))
        with k.loop(column, period, inner) as line:
            total.set(total.get() + cast("int64", table.load(line * pitch + entry)))
        found = binning.bin(k, k.let(cast(binning.dtype, entry))) if by_value else entry - 1
        _add(k, counts, base + column * k.size(BINS), found, total.get())


def _increment(table: Scratch, slot: Expr) -> None:
    table[slot] = table.load(slot) + const(1, "uint32")


def _count_bytes(
    k: Tasks,
    x: Buffer,
    table: Scratch,
    first: Expr,
    rows: Expr,
    channels: Size,
    copies: int,
    pitch: Expr,
) -> None:
    """A byte is its own counter's place. The channels take turns on a block that stays in cache."""
    inner = k.size(channels)
    with k.loop(0, rows, _BLOCK) as at, k.loop(0, inner) as column:
        start = k.let(first + at * inner + column)
        for row, count in k.vectors(k.let(smaller(rows - at, _BLOCK)), 8):
            values = [cast("uint8", x[start + (row + j) * inner]) for j in range(count)]
            for j, value in enumerate(values):
                _increment(
                    table, k.let((j % copies * inner + column) * pitch + cast("int64", value))
                )


def _count_bins(
    k: Tasks, binning: Binning, p: Parameters, table: Scratch, first: Expr, rows: Expr, pitch: Expr
) -> None:
    """Vectors find the counters' places for a block, which are then incremented one by one."""
    lines = INNER * p["copies"]
    period, block, size = (
        k.size(lines),
        k.size(_BLOCK // lines * lines),
        k.let(rows * k.size(INNER)),
    )
    x, pattern, slots = k.buffer("x", binning.dtype), *(k.array("int32", _BLOCK) for _ in range(2))
    with k.loop(0, block, period) as at, k.loop(0, period) as i:
        pattern[at + i] = cast("int32", i * pitch)
    with k.loop(0, size, block) as at:
        length = k.let(smaller(size - at, block))
        for i, width in k.overlapping_vectors(length, k.vector):
            k.prefetch(x, first + at + i, width, p["prefetch"] if width > 1 else 0)
            slots[i] = binning.bin(k, x.load(first + at + i, width)) + 1 + pattern.load(i, width)
        for i, width in k.vectors(length, 8):
            for slot in [k.let(cast("int64", slots[i + j])) for j in range(width)]:
                _increment(table, slot)


def _scattered(k: Tasks, binning: Binning, counts: Buffer, pieces: Formula) -> None:
    """With too many counters for the cache, or few elements, each goes straight to its count."""
    x, inner = k.buffer("x", binning.dtype), k.size(INNER)
    base, first, rows = _begin(k, counts, pieces)
    with k.loop(0, rows) as j, k.loop(0, inner) as column:
        _add(
            k,
            counts,
            base + column * k.size(BINS),
            binning.bin(k, x[first + j * inner + column]),
            1,
        )


def _merge(dialect: CpuDialect, pieces: Formula) -> Tasks:
    k = Tasks(dialect, "merge", OUTER * _SIZE, OUTER * _SIZE * pieces * 8)
    size, count, partial = k.size(_SIZE), k.size(pieces), k.temporary("partial", "int64", 0)
    total = Cell(k, const(0))
    with k.loop(0, count) as piece:
        total.set(
            total.get() + partial[(div(k.task, size) * count + piece) * size + mod(k.task, size)]
        )
    k.buffer("out", "int64")[k.task] = total.get()
    return k
