"""Weighted histograms on a CPU: each piece of a slice is summed apart, and the pieces in order.

Only the problem's sizes decide the pieces, so the sums round alike on any number of threads.
"""

from __future__ import annotations

from tvm import tirx

from ..builder.formula import INNER, OUTER, N, ceil_div, choose, clamp, least, most
from ..builder.kernel import Cell, Route
from ..builder.values import Expr, cast, const, dtype_of, equal, smaller
from ..forms.bins import BINS, Binning
from .counters import places
from .tasks import CpuDialect, Tasks, spare_bytes

_SIZE = INNER * BINS
_SHORTEST_PIECE, _MOST_PIECES = 1 << 16, 256
_COPIES = 4
"""Of sums that fit the cache. It decides the rounding, and so is not tuned."""


def routes(dialect: CpuDialect, binning: Binning) -> list[Route]:
    sums = _Sums(dialect, binning)
    has_vectors = (INNER <= 64) & (N * INNER >= 256) & (_SIZE <= 1 << 28)
    in_vectors, merge = sums.pieces(in_vectors=True), sums.merge()
    return [
        Route("whole", has_vectors & INNER.equals(1), [in_vectors, merge]),
        Route("channels", has_vectors, [in_vectors, merge]),
        Route("scattered", 1, [sums.pieces(in_vectors=False), merge]),
    ]


class _Sums:
    """Floats are added as float64, whatever the result's type."""

    def __init__(self, dialect: CpuDialect, binning: Binning) -> None:
        self._dialect, self._binning = dialect, binning
        self._held = "float64" if "float" in binning.result else binning.result
        spare = spare_bytes(binning.dtype)  # for the pieces' sums
        limit = least(spare // (OUTER * _SIZE * 8), ceil_div(_MOST_PIECES, OUTER))
        self._pieces = clamp(N // most(_SHORTEST_PIECE // INNER, 64 * BINS), 1, limit)
        self._partials = choose(self._pieces > 1, OUTER * self._pieces * _SIZE, 0)

    def _add(self, a: Expr, b: Expr) -> Expr:
        if dtype_of(a) == "float64":
            return tirx.Add(a, cast("float64", b))
        return self._dialect.wrapping(tirx.Add, a, b)

    def pieces(self, *, in_vectors: bool) -> Tasks:
        """It finds the bins `in_vectors`, or else one by one."""
        binning, dialect, zero = self._binning, self._dialect, const(0, self._held)
        work = OUTER * N * INNER * 16
        k = Tasks(dialect, "weigh", OUTER * self._pieces, work, dialect.lanes("int32", 2))
        is_small = (_SIZE <= 1 << 11) & (4 * BINS <= N)
        copies = choose(is_small, _COPIES, 1) if in_vectors else 1
        pitch_size = BINS + (9 if in_vectors else 1)  # no two copies lie 4 KiB apart
        table = k.scratch("counters", self._held, INNER * copies * pitch_size)
        inner, pitch, period = k.size(INNER), k.size(pitch_size), k.size(INNER * copies)
        with k.loop(0, period * pitch) as i:
            table[i] = zero

        outer, piece = k.split(k.task, k.size(self._pieces))
        chunk, n = k.size(ceil_div(N, self._pieces)), k.size(N)
        first = k.let((outer * n + piece * chunk) * inner)
        rows = k.let(smaller(chunk, n - piece * chunk))

        def add(index: Expr, slot: Expr) -> None:
            table[slot] = self._add(table.load(slot), binning.weight(k, index))

        if not in_vectors:
            with k.loop(0, rows) as j, k.loop(0, inner) as column:
                index = k.let(first + j * inner + column)
                found = binning.bin(k, k.buffer("x", binning.dtype)[index])
                add(index, k.let(column * pitch + cast("int64", found + 1)))
        else:
            for index, slot in places(k, binning, copies, 0, first, rows, pitch):
                add(index, slot)

        partial = k.temporary("partial", self._held, self._partials)
        with k.loop(0, inner) as column, k.loop(0, k.size(BINS)) as entry:
            total, place = Cell(k, zero), k.let((k.task * inner + column) * k.size(BINS) + entry)
            with k.loop(column, period, inner) as line:
                total.set(self._add(total.get(), table.load(line * pitch + entry + 1)))
            with k.when(equal(k.size(self._pieces), 1)):
                k.buffer("out", binning.result)[place] = cast(binning.result, total.get())
            with k.otherwise():
                partial[place] = total.get()
        return k

    def merge(self) -> Tasks:
        k = Tasks(self._dialect, "merge", self._partials // self._pieces, self._partials * 8)
        size, count, result = k.size(_SIZE), k.size(self._pieces), self._binning.result
        partial, total = k.temporary("partial", self._held, 0), Cell(k, const(0, self._held))
        outer, entry = k.split(k.task, size)
        with k.loop(0, count) as piece:
            total.set(self._add(total.get(), partial[(outer * count + piece) * size + entry]))
        k.buffer("out", result)[k.task] = cast(result, total.get())
        return k
