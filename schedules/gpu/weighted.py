"""Weighted histograms on a GPU: sums in fixed point, in shared memory where they fit.

Float weights take two passes. The first finds each bin's scale, and the second adds.
"""

from __future__ import annotations

from collections.abc import Callable

from ..builder.formula import (
    INNER,
    OUTER,
    UNITS,
    N,
    ceil_div,
    clamp,
    least,
    power_of_two,
    round_up,
)
from ..builder.kernel import Buffer, Cells, Route
from ..builder.values import Expr, both, cast, const, div, larger, mod, nonzero, smaller
from ..forms.bins import BINS, Binning
from ..parameters import Parameters, Settings
from . import fixed_point
from .counts import clearing, most_steps
from .fixed_point import Floats, Integers, Words
from .workgroup import GpuDialect, Workgroup

_SLOTS = INNER * BINS
_SIZE = OUTER * _SLOTS
_FEWEST_COUNTERS = 8192
"""A smaller table can win on few bins, but would leave a thousand to the far slower route."""

Visit = Callable[[Workgroup, Words, Expr], None]
"""What a pass does with a bin's sum and one of its weights."""


def routes(dialect: GpuDialect, binning: Binning, settings: Settings) -> list[Route]:
    sums = Floats(binning.result, N) if "float" in binning.result else Integers()
    pairs = ceil_div(_SIZE * sums.pitch, 2)
    clear, finish = clearing(dialect, "state", pairs), _finish(dialect, binning, sums)
    clear.temporary("state", "int64", pairs)

    p = settings["whole"]
    counters = min(max(p["counters"], _FEWEST_COUNTERS), dialect.shared_bytes // 4)
    private = [_Private(dialect, binning, sums, p, counters).adding()]
    scattered = [_scattered(dialect, binning, sums.pitch, settings["scattered"], sums.add)]
    if isinstance(sums, Floats):
        private.insert(0, _Private(dialect, binning, sums, p, counters).scaling(sums))
        scaling = _scattered(dialect, binning, sums.pitch, settings["scattered"], _scaling(sums))
        scattered.insert(0, scaling)
    fits = (_SLOTS * sums.pitch <= counters) & (BINS <= N)
    return [
        Route("whole", fits, [clear, *private, finish]),
        Route("scattered", 1, [clear, *scattered, finish]),
    ]


def _scaling(sums: Floats) -> Visit:
    return lambda k, of, weight: sums.raise_scale(k, of, sums.scale(k, weight))


def _in_memory(k: Workgroup, entry: Expr, pitch: int) -> Words:
    return Words(k.buffer("state", "uint32"), k.let(entry * pitch))


class _Private:
    """A workgroup takes a piece of a slice, with several copies of each sum in shared memory."""

    def __init__(
        self,
        dialect: GpuDialect,
        binning: Binning,
        sums: Floats | Integers,
        p: Parameters,
        counters: int,
    ) -> None:
        threads, self._unroll = dialect.fit_threads(p["threads"]), p["unroll"]
        step, length = threads * self._unroll, N * INNER
        wanted = ceil_div(length, ceil_div(UNITS * p["waves"], OUTER))
        self._chunk = round_up(clamp(wanted, 8 * step, most_steps(dialect, binning) * step), step)
        pieces = ceil_div(length, self._chunk)
        self._k = k = Workgroup(dialect, "weigh", OUTER * pieces, threads)
        self._outer, self._piece = (k.let(cast("int64", x)) for x in k.divide(k.task, pieces))
        room = least(counters, length // 4) // (_SLOTS * sums.pitch)
        copies = clamp(power_of_two(room + 1) // 2, 1, 32)
        self._copies, self._binning, self._sums = k.small(copies), binning, sums
        self._table: Buffer = k.array("uint32", counters, "shared")
        with k.loop(k.thread, k.small(_SLOTS * sums.pitch * copies), threads) as i:
            self._table[i] = const(0, "uint32")
        k.barrier()

    def scaling(self, sums: Floats) -> Workgroup:
        k = self._k
        self._visit(_scaling(sums))
        with k.loop(k.thread, k.small(_SLOTS), k.threads) as slot:
            largest = Cells(k, [const(0, "uint32")])
            with k.loop(0, self._copies) as copy:
                largest.set([larger(*largest.get(), self._own(slot, slot + copy)[sums.words])])
            with k.when(nonzero(*largest.get())):
                sums.raise_scale(k, self._whole(slot), *largest.get())
        return k

    def adding(self) -> Workgroup:
        k, words = self._k, self._sums.words
        if isinstance(self._sums, Floats):
            with k.loop(k.thread, k.small(_SLOTS), k.threads) as slot:
                scale = self._whole(slot)[words]
                with k.loop(0, self._copies) as copy:
                    self._table[self._own(slot, slot + copy).index(words)] = scale
            k.barrier()
        self._visit(self._sums.add)
        with k.loop(k.thread, k.small(_SLOTS), k.threads) as slot:
            totals = Cells(k, [const(0, "uint64")] * words)
            with k.loop(0, self._copies) as copy:
                own = self._own(slot, slot + copy)
                totals.set([each + cast("uint64", own[i]) for i, each in enumerate(totals.get())])
            fixed_point.add(k, self._whole(slot), fixed_point.carried(k, totals.get()))
        return k

    def _own(self, slot: Expr, copy: Expr) -> Words:
        """Copies are numbered round and round, so that neighbouring threads take different ones."""
        first = slot * self._sums.pitch * self._copies + (copy & (self._copies - 1))
        return Words(self._table, self._k.let(first), self._copies)

    def _whole(self, slot: Expr) -> Words:
        entry = self._outer * self._k.size(_SLOTS) + cast("int64", slot)
        return _in_memory(self._k, entry, self._sums.pitch)

    def _visit(self, visit: Visit) -> None:
        k, binning = self._k, self._binning
        begin, length = k.let(self._piece * k.size(self._chunk)), k.size(N * INNER)
        first, x = k.let(self._outer * length + begin), k.buffer("x", binning.dtype)
        count = k.let(cast("int32", smaller(length - begin, k.size(self._chunk))))
        phase = k.let(cast("int32", mod(begin, k.size(INNER))))
        with k.loop(k.thread, count, k.threads * self._unroll) as at:
            places = [k.let(at + u * k.threads) for u in range(self._unroll)]
            indices = [k.let(first + cast("int64", smaller(each, count - 1))) for each in places]
            loaded = [(x[index], binning.weight(k, index)) for index in indices]
            for place, (value, weight) in zip(places, loaded, strict=True):
                found = binning.bin(k, value)
                with k.when(both(place < count, found >= 0)):
                    slot = k.divide(phase + place, INNER)[1] * k.small(BINS) + found
                    visit(k, self._own(slot, k.thread), weight)
        k.barrier()


def _scattered(
    dialect: GpuDialect, binning: Binning, pitch: int, p: Parameters, visit: Visit
) -> Workgroup:
    """With more sums than fit, or than elements, each element goes straight to its own."""
    threads, size = dialect.fit_threads(p["threads"]), OUTER * N * INNER
    k = Workgroup(dialect, "scattered", ceil_div(size, threads), threads)
    index, inner = k.let(k.task * threads + k.thread), k.size(INNER)
    with k.when(index < k.size(size)):
        line = k.let(div(index, k.size(N * INNER)) * inner + mod(index, inner))
        found = binning.bin(k, k.buffer("x", binning.dtype)[index])
        with k.when(found >= 0):
            entry = line * k.size(BINS) + cast("int64", found)
            visit(k, _in_memory(k, entry, pitch), binning.weight(k, index))
    return k


def _finish(dialect: GpuDialect, binning: Binning, sums: Floats | Integers) -> Workgroup:
    k = Workgroup(dialect, "finish", ceil_div(_SIZE, 256), 256)
    entry = k.let(k.task * 256 + k.thread)
    with k.when(entry < k.size(_SIZE)):
        k.buffer("out", binning.result)[entry] = sums.value(k, _in_memory(k, entry, sums.pitch))
    return k
