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
    unsigned,
)
from ..forms.fold import Fold
from .tasks import Tasks

_GROUP, _AHEAD = 8, 1536
"""Elements are gathered so many at a time, and asked for so many in advance."""
_SHUFFLED_STEPS = (1, -1, 2)
"""With these, whole vectors are loaded, and their lanes put in order."""


def is_native(fold: Fold) -> Formula:
    return choose(fold.strides.is_swapped, 0, 1)


def is_packed(fold: Fold, step: Size) -> Formula:
    """Whether vectors can be loaded where the elements lie."""
    return is_native(fold) & Formula("eq", (step, 1))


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
    """Elements that lie `step` apart from `first` on, as adjacent `elements`: in place if they
    `is_packed`, and otherwise in an array of `size`, which `gather` fills."""

    def __init__(self, k: Tasks, fold: Fold, first: Expr, step: Size, size: int) -> None:
        self._k, self._fold, self._x = k, fold, k.buffer("x", fold.dtype)
        self._first, self._step = first, k.size(step)
        self.is_copy = k.let(equal(k.size(is_packed(fold, step)), 0))
        copy = k.array(fold.dtype, size)
        address = k.let(select(self.is_copy, copy.word(const(0)), self._x.word(first)))
        self.elements = k.buffer_at(address, fold.dtype)

    def gather(self, to: Expr, offset: Expr, count: Expr) -> None:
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
                        k.prefetch_far(x, place + _AHEAD, lanes * known)
                    self.elements[to + i] = native(k, fold, _stepped(x, place, known, lanes))
        whole = k.let(count & -_GROUP)
        with k.loop(done.get(), whole, _GROUP) as i:
            places = [first + (i + j) * step for j in range(_GROUP)]
            for place in places[:: _GROUP // 2]:
                k.prefetch_far(x, place + step * _AHEAD, 1)
            group = k.let(shuffle([x[place] for place in places], range(_GROUP)))
            self.elements[to + i] = native(k, fold, group)
        with k.loop(larger(whole, done.get()), count) as i:
            self.elements[to + i] = native(k, fold, x[first + i * step])


def _stepped(x: Buffer, first: Expr, step: int, lanes: int) -> Expr:
    """For one of the `_SHUFFLED_STEPS`. No load reaches past the first element or the last."""
    if step == 1:
        return x.load(first, lanes)
    if step == -1:
        return shuffle([x.load(first - (lanes - 1), lanes)], range(lanes)[::-1])
    halves = [x.load(first + at, lanes) for at in (0, lanes - 1)]
    return shuffle(halves, [*range(0, lanes, 2), *range(lanes + 1, 2 * lanes, 2)])
