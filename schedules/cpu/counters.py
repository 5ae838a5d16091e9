"""Dealing a slice's elements out to several copies of a histogram's counters."""

from __future__ import annotations

from collections.abc import Iterator

from ..builder.formula import INNER, Size
from ..builder.instantiate import any_lane
from ..builder.kernel import Buffer, Cell
from ..builder.values import (
    Expr,
    cast,
    const,
    equal,
    itemsize,
    nonzero,
    smaller,
    splat,
    unsigned,
)
from ..forms.bins import Binning
from .tasks import Tasks

_BLOCK = 1024
_SAMPLES, _LAG = 16, 12
"""So many pairs of rows tell whether values repeat. Any period up to 4 divides their distance."""


class Counters:
    """A thread's own, cleared: for each copy and column, a line of `length` that starts `pitch`
    after the last. Neighbouring rows use different copies, so equal values do not wait on one."""

    def __init__(self, k: Tasks, copies: int, length: Size) -> None:
        # In whole vectors, and such that no two copies lie 4 KiB apart. `round_up` would turn a
        # known length into an argument, and each increment would pay for that.
        pitch = (length + k.vector - 1) // k.vector * k.vector + 16
        self._k, self._length, self._lines = k, k.size(length), k.size(INNER * copies)
        self._table, self.pitch = (
            k.scratch("counters", "uint32", INNER * copies * pitch),
            k.size(pitch),
        )
        with k.loop(0, self._lines * self.pitch, k.vector) as i:
            self._table[i] = splat(const(0, "uint32"), k.vector)

    def increment(self, slot: Expr) -> None:
        self._table[slot] = self._table.load(slot) + const(1, "uint32")

    def totals(self) -> Iterator[tuple[Expr, Expr, Expr]]:
        """Visit each column's counters that are not 0, with their place and their copies' sum."""
        k, inner = self._k, self._k.size(INNER)
        sums = k.array("uint32", k.vector)
        with k.loop(0, inner) as column, k.loop(0, self._length, k.vector) as at:
            total = Cell(k, splat(const(0, "uint32"), k.vector))
            with k.loop(column, self._lines, inner) as line:
                total.set(total.get() + self._table.load(line * self.pitch + at, k.vector))
            with k.when(any_lane(nonzero(total.get()))):
                sums[const(0)] = total.get()
                with k.loop(0, const(k.vector)) as i, k.when(nonzero(sums[i])):
                    yield column, k.let(at + i), cast("int64", sums[i])


def own_places(
    k: Tasks,
    x: Buffer,
    channels: Size,
    copies: int,
    prefetch: int,
    first: Expr,
    rows: Expr,
    pitch: Expr,
) -> Iterator[Expr]:
    """Visit the place of each element's counter, which its bits give.

    The channels take turns on a block that stays in cache. Several copies of 16-bit values'
    counters would crowd that cache, so a block uses them only if its values repeat.
    """
    inner, bits = k.size(channels), unsigned(x.held)

    def block(column: Expr, start: Expr, length: Expr, used: int) -> Iterator[Expr]:
        for row, count in k.vectors(length, 8):
            if count > 1 and itemsize(bits) > 1:
                k.prefetch(x, start + row * inner, 1, prefetch)
            for half in range(0, count, 4):  # eight values at once would spill registers
                group = range(half, min(half + 4, count))
                values = [cast("int64", cast(bits, x[start + (row + j) * inner])) for j in group]
                for j, value in zip(group, values, strict=True):
                    yield k.let((j % used * inner + column) * pitch + value)

    with k.loop(0, rows, _BLOCK) as at, k.loop(0, inner) as column:
        start, length = k.let(first + at * inner + column), k.let(smaller(rows - at, _BLOCK))
        if itemsize(bits) == 1:
            yield from block(column, start, length, copies)
            return
        with k.when(_repeats(k, x, start, inner, length)):
            yield from block(column, start, length, copies)
        with k.otherwise():
            yield from block(column, start, length, 1)


def _repeats(k: Tasks, x: Buffer, start: Expr, step: Expr, length: Expr) -> Expr:
    found = Cell(k, const(False, "bool"))
    with k.when(length >= _SAMPLES + _LAG), k.loop(0, const(_SAMPLES)) as i:
        found.set(found.get() | equal(x[start + i * step], x[start + (i + _LAG) * step]))
    return found.get()


def places(
    k: Tasks, binning: Binning, copies: Size, prefetch: int, first: Expr, rows: Expr, pitch: Expr
) -> Iterator[tuple[Expr, Expr]]:
    """Visit each element of the rows in turn, with its index and the place of its counter.

    Each copy has a line of `pitch` counters for each column, whose first is for what is not
    counted. Vectors find the places for a block at a time.
    """
    lines = INNER * copies
    period, block = k.size(lines), k.size(_BLOCK // lines * lines)
    size = k.let(rows * k.size(INNER))
    x, pattern, slots = k.buffer("x", binning.dtype), *(k.array("int32", _BLOCK) for _ in range(2))
    with k.loop(0, block, period) as at, k.loop(0, period) as i:
        pattern[at + i] = cast("int32", i * pitch)
    with k.loop(0, size, block) as at:
        length = k.let(smaller(size - at, block))
        for i, width in k.overlapping_vectors(length, k.vector):
            k.prefetch(x, first + at + i, width, prefetch if width > 1 else 0)
            slots[i] = binning.bin(k, x.load(first + at + i, width)) + 1 + pattern.load(i, width)
        for i, width in k.vectors(length, 8):
            if binning.has_weights and width > 1:  # the next block arrives while this one is added
                for each in (x, binning.weights(k)):
                    k.prefetch(each, first + at + i, width, _BLOCK * itemsize(each.dtype))
            for j, slot in enumerate([k.let(cast("int64", slots[i + j])) for j in range(width)]):
                yield first + at + i + j, slot
