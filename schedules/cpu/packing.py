"""Repacking a run of a reduction's input that has gaps, or whose bytes are swapped."""

from __future__ import annotations

from tvm import tirx

from ..builder.formula import Formula, Size, choose
from ..builder.kernel import Buffer, Cell
from ..builder.values import (
    Expr,
    const,
    dtype_of,
    equal,
    larger,
    nonzero,
    reinterpret,
    select,
    shuffle,
    smaller,
    unsigned,
)
from ..forms.fold import Fold
from . import sweeps
from .tasks import Scratch, Tasks

_GROUP = 8
"""Elements are gathered so many at a time."""
_AHEAD, _SHUFFLED_AHEAD = 2048, 4096
"""The bytes that are asked for in advance: gaps aside, and for whole vectors gaps included."""
_ROWS_AHEAD = 64
"""So many short rows are asked for in advance, since each may have a cache line of its own."""
_SHUFFLED_STEPS = (1, -1, 2)
"""With these, whole vectors are loaded, and their lanes put in order."""


def is_native(fold: Fold) -> Formula:
    return choose(fold.strides.is_swapped, 0, 1)


def is_packed(fold: Fold, step: Size) -> Formula:
    """Whether vectors can be loaded where the elements lie."""
    return is_native(fold) & Formula("eq", (step, 1))


def is_plain(fold: Fold) -> Formula:
    """Whether a slice's rows fill a stretch of memory, in this machine's byte order."""
    return fold.strides.has_whole_slices & is_native(fold)


def native(k: Tasks, fold: Fold, loaded: Expr) -> Expr:
    """With its bytes in this machine's order."""
    if fold.itemsize == 1:
        return loaded
    value = Cell(k, loaded)
    with k.rarely(nonzero(k.size(fold.strides.is_swapped))):
        bits = k.let(reinterpret(unsigned(dtype_of(loaded)), loaded))
        swapped = tirx.call_llvm_pure_intrin(str(bits.ty.dtype), "llvm.bswap", bits)
        value.set(reinterpret(dtype_of(loaded), k.let(swapped)))
    return value.get()


class Packed:
    """Elements that lie `step` apart from `first` on, as adjacent `elements`: in place if
    `is_in_place`, and otherwise in `copy`, which the caller has one of the methods fill."""

    def __init__(
        self,
        k: Tasks,
        fold: Fold,
        first: Expr,
        step: Size,
        is_in_place: Size,
        copy: Buffer | Scratch,
    ) -> None:
        self._k, self._fold, self._x = k, fold, k.buffer("x", fold.dtype)
        self._first, self._step = first, k.size(step)
        self.is_copy = k.let(equal(k.size(is_in_place), 0))
        address = k.let(select(self.is_copy, copy.word(const(0)), self._x.word(first)))
        self.elements = k.buffer_at(address, fold.dtype)

    def gather(self, to: Expr, offset: Expr, count: Expr, is_sweep: Formula | None = None) -> None:
        """Copy `count` elements, the first of which lies `offset` from the first of all."""
        k, x, step, fold = self._k, self._x, self._step, self._fold
        first, done = k.let(self._first + offset), Cell(k, const(0))
        lanes = min(k.dialect.lanes(x.held, 2), k.vector)
        for known in _SHUFFLED_STEPS:
            if known == 1 and fold.itemsize == 1:  # bytes are never swapped
                continue
            with k.when(equal(step, known)):
                done.set(count & -lanes)
                with k.loop(0, done.get(), lanes) as i:
                    place = k.let(first + i * known)
                    if known > 0:
                        self._prefetch(place, lanes * known, is_sweep)
                    self.elements[to + i] = native(k, fold, _stepped(x, place, known, lanes))
        whole = k.let(count & -_GROUP)
        with k.loop(done.get(), whole, _GROUP) as i:
            places = [first + (i + j) * step for j in range(_GROUP)]
            for place in places[:: _GROUP // 2]:
                k.prefetch_near(x, place + step * (_AHEAD // fold.itemsize), 1)
            group = k.let(shuffle([x[place] for place in places], range(_GROUP)))
            self.elements[to + i] = native(k, fold, group)
        with k.loop(larger(whole, done.get()), count) as i:
            self.elements[to + i] = native(k, fold, x[first + i * step])

    def _prefetch(self, place: Expr, count: int, is_sweep: Formula | None) -> None:
        k, x = self._k, self._x
        if is_sweep is None:
            k.prefetch(x, place, count, _SHUFFLED_AHEAD)
            return
        with k.when(nonzero(k.size(is_sweep))):
            sweeps.prefetch(k, x, place, count)
        with k.otherwise():
            k.prefetch(x, place, count, _SHUFFLED_AHEAD)

    def gather_rows(self, to: Expr, count: Expr, pitch: Size, width: Size) -> None:
        """Join `count` short rows of `width` elements, which start `pitch` apart. The copy needs
        room for a vector more."""
        k, x, step, elements = self._k, self._x, self._step, self.elements
        apart, columns = k.size(pitch), k.size(width)

        def places(row: Expr, column: Expr | int) -> tuple[Expr, Expr]:
            return self._first + row * apart + column * step, to + row * columns + column

        def copy_group(row: Expr, column: Expr | int) -> None:
            source, target = places(row, column)
            k.prefetch_near(x, source + _ROWS_AHEAD * apart, 1)
            elements[target] = x.load(source, _GROUP)

        done = Cell(k, const(0))
        with k.when(equal(step, 1) & (columns >= _GROUP)):
            done.set(count)
            with k.loop(0, count) as row, k.loop(0, columns, _GROUP) as column:
                copy_group(row, smaller(column, columns - _GROUP))
        with k.when(equal(step, 1) & (columns < _GROUP) & (apart > 0)):
            # A group reaches past so narrow a row, but never past the last.
            done.set(larger(count - (_GROUP - 1), 0))
            with k.loop(0, done.get()) as row:
                copy_group(row, 0)
        with k.loop(0, columns) as column, k.loop(done.get(), count) as row:
            source, target = places(row, column)
            elements[target] = x[source]
        is_swapped = nonzero(k.size(self._fold.strides.is_swapped))
        with k.when(is_swapped), k.loop(to, to + count * columns, k.vector) as i:
            elements[i] = native(k, self._fold, elements.load(i, k.vector))


def _stepped(x: Buffer, first: Expr, step: int, lanes: int) -> Expr:
    """For one of the `_SHUFFLED_STEPS`. No load reaches past the first element or the last."""
    if step == 1:
        return x.load(first, lanes)
    if step == -1:
        return shuffle([x.load(first - (lanes - 1), lanes)], range(lanes)[::-1])
    halves = [x.load(first + at, lanes) for at in (0, lanes - 1)]
    return shuffle(halves, [*range(0, lanes, 2), *range(lanes + 1, 2 * lanes, 2)])
