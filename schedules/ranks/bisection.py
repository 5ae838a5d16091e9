"""Selecting by bisection, for a line that stays in cache or in registers.

Each pass counts the terms up to a pivot, and finds the nearest term on either side of it. So it
has no branch and moves no element, and the lanes or threads that share a line need only merge
three values. The pivot cuts the range of keys that is left, and the range then shrinks to the terms
in it. Halving takes about log2(n) passes, fewer with ties, and never more than a key has bits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tvm import tirx

from ..builder.formula import Size
from ..builder.instantiate import instantiate
from ..builder.kernel import Cell, Cells, KernelBuilder
from ..builder.values import (
    Expr,
    cast,
    const,
    dtype_of,
    equal,
    itemsize,
    larger,
    limit,
    nonzero,
    select,
    smaller,
    splat,
    unsigned,
)
from ..forms.ranks import Selection
from .keys import from_key, like, to_key
from .pivots import Halving, Interpolating

if TYPE_CHECKING:
    from ..fused.evaluator import Line, Place, Read
    from ..fused.machine import Machine

_MAX_RANK = 2**31 - 2
"""Longer lines than any that is bisected."""


@dataclass(frozen=True)
class _Plain:
    """A combiner that is one instruction."""

    node: Callable[[Expr, Expr], Expr]
    dtype: str

    @property
    def dtypes(self) -> Sequence[str]:
        return [self.dtype]

    @property
    def is_sum(self) -> bool:
        return self.node is tirx.Add

    def identity(self, k: KernelBuilder, lanes: int = 1) -> list[Expr]:
        nothing = limit(self.dtype, largest=self.node is tirx.Min)
        return [splat(instantiate(k, [const(0, self.dtype) if self.is_sum else nothing])[0], lanes)]

    def join(self, k: KernelBuilder, first: Expr, second: Expr) -> Expr:
        return k.let(self.node(first, second))


class Bisection:
    """It takes one pass to find the range of a line's terms, which then serves for any rank."""

    def __init__(self, machine: Machine, form: Selection, length: Size, term: Read) -> None:
        dtype, is_spoilt_by_nan = form.dtype, form.is_spoilt_by_nan
        self._machine, self._dtype, self._length, self._term = machine, dtype, length, term
        self._combiners = [_Plain(tirx.Max, dtype), _Plain(tirx.Min, dtype)]
        k = machine.k
        self._ends = lowest, highest = [each.identity(k)[0] for each in self._combiners]

        def numbers(place: Place) -> list[Expr]:
            value = term(place)
            is_nan = k.let(k.dialect.is_nan(value)) if "float" in dtype else None
            self._meet(place, value, is_nan)
            if is_nan is None:
                return [value, value]
            ends = [select(is_nan, lowest, value), select(is_nan, highest, value)]
            return [*ends, cast("int32", is_nan)] if is_spoilt_by_nan else ends

        combiners = [*self._combiners, *[_Plain(tirx.Add, "int32")] * is_spoilt_by_nan]
        self._greatest, self._least, *self._nans = machine.combine(combiners, length, numbers)

    def _meet(self, place: Place, value: Expr, is_nan: Expr | None) -> None:
        """In the first pass."""

    def _pivots(self, rank: Expr) -> Halving:
        return Halving(self._machine.k)

    def _around(self, key: Expr) -> list[Expr]:
        """The nearest term up to the pivot, the nearest above it, and how many are up to it."""
        (lowest, highest), pivot = self._ends, from_key(self._machine.k, key, self._dtype)

        def sides(place: Place) -> list[Expr]:
            value, bound = self._term(place), splat(pivot, place.lanes)
            is_under = self._machine.k.let(tirx.LE(value, bound))
            return [
                select(is_under, value, lowest),
                select(tirx.GT(value, bound), value, highest),
                cast("int32", is_under),
            ]

        combiners = [*self._combiners, _Plain(tirx.Add, "int32")]
        return self._machine.combine(combiners, self._length, sides)

    def select(self, rank: Expr) -> list[Expr]:
        """The term of a rank, and that of the next."""
        machine, k, greatest = self._machine, self._machine.k, self._greatest
        rank = splat(rank, machine.lanes)
        rank = k.let(cast("int32", smaller(larger(rank, like(rank, 0)), like(rank, _MAX_RANK))))
        keys = Cells(k, [to_key(k, self._least), to_key(k, greatest)])
        found, pivots = Cells(k, [greatest, greatest]), self._pivots(rank)
        passes, most_passes = Cell(k, const(0, "int32")), 8 * itemsize(self._dtype) + pivots.guesses
        with machine.counted(most_passes), k.repeat_while(passes, most_passes) as done:
            low, high = keys.get()
            middle = pivots.between(low, high, done)
            under, over, count = self._around(middle)
            pivots.note(count)

            is_open = k.let(low < high)
            is_under = k.let(tirx.And(is_open, rank < count))
            is_over = k.let(tirx.And(is_open, count <= rank))
            is_cut = k.let(tirx.And(is_open, equal(count - like(count, 1), rank)))
            following = select(is_cut, smaller(over, greatest), under)
            pairs = zip([under, following], found.get(), strict=True)
            found.set([k.let(select(is_under, new, old)) for new, old in pairs])

            # Terms may compare as equal and yet have other keys, as 0.0 and -0.0 do.
            beyond = k.let(middle + cast(dtype_of(middle), is_open))
            high = k.let(select(is_under, smaller(to_key(k, under), middle), high))
            low = select(is_over, larger(to_key(k, over), beyond), low)
            low = k.let(select(is_cut, high, low))
            keys.set([low, high])
            passes.set(select(machine.anywhere(low < high), done + 1, most_passes))
        if not self._nans:
            return found.get()
        (nan,) = instantiate(k, [const(math.nan, self._dtype)])
        return [k.let(select(nonzero(self._nans[0]), nan, each)) for each in found.get()]


class KeyBisection(Bisection):
    """With room for the line's keys, a pass needs no choice among its terms.

    Their distances above the pivot wrap round. So the least is that of the nearest key above it,
    and the greatest that of the nearest up to it.
    """

    def __init__(
        self, machine: Machine, form: Selection, length: Size, term: Read, keys: Line
    ) -> None:
        """The room holds `key_type(dtype)`."""
        self._keys, self._key = keys, key_type(form.dtype)
        super().__init__(machine, form, length, term)

    def _meet(self, place: Place, value: Expr, is_nan: Expr | None) -> None:
        key = cast(self._key, to_key(self._machine.k, value))
        last = limit(self._key, largest=True)
        self._keys.store(place, key if is_nan is None else select(is_nan, last, key))

    def _pivots(self, rank: Expr) -> Halving:
        return Interpolating(self._machine.k, rank, self._length)

    def _around(self, key: Expr) -> list[Expr]:
        k, word, pivot = (
            self._machine.k,
            unsigned(self._key),
            self._machine.k.let(cast(self._key, key)),
        )
        following = k.let(cast(word, pivot) + const(1, word))

        def sides(place: Place) -> list[Expr]:
            own = self._keys.load(place)
            distance = k.let(cast(word, own) - following)
            return [distance, distance, cast("int32", own <= pivot)]

        combiners = [_Plain(tirx.Max, word), _Plain(tirx.Min, word), _Plain(tirx.Add, "int32")]
        *distances, count = self._machine.combine(combiners, self._length, sides)
        keys = (k.let(cast(dtype_of(key), k.let(each + following))) for each in distances)
        return [*(from_key(k, each, self._dtype) for each in keys), count]


def key_type(dtype: str) -> str:
    """Of whole words."""
    return dtype.replace("float", "int") if itemsize(dtype) >= 4 else "int32"
