"""Where a bisection cuts the keys from `low` to `high`: below `high`, unless they are one."""

from __future__ import annotations

from ..builder.formula import Size
from ..builder.kernel import Cell, Cells, KernelBuilder
from ..builder.values import Expr, both, cast, const, dtype_of, itemsize, larger, select, smaller
from .keys import like

_SHARE_BITS = 8


class Halving:
    guesses = 0
    """How many passes may fail to halve the range."""

    def __init__(self, k: KernelBuilder) -> None:
        self._k = k

    def between(self, low: Expr, high: Expr, passes: Expr) -> Expr:
        k = self._k
        return k.let(k.let(low & high) + k.let(k.let(low ^ high) >> like(low, 1)))

    def note(self, count: Expr) -> None:
        """How many of all the terms were up to the last pivot."""


class Interpolating(Halving):
    """Guesses that the terms which are left lie evenly over their range. On measured spectra that
    spares a third of the passes. After a guess that leaves over half of them, it halves once."""

    guesses = 12

    def __init__(self, k: KernelBuilder, rank: Expr, length: Size) -> None:
        super().__init__(k)
        self._rank, self._ends = rank, Cells(k, [const(0, "int32"), k.small(length)])
        self._is_guess = Cell(k, const(True, "bool"))

    def between(self, low: Expr, high: Expr, passes: Expr) -> Expr:
        k, (first, end) = self._k, self._ends.get()
        ahead, left = (cast("float32", x) for x in (self._rank - first, larger(end - first, 1)))
        scaled = k.let((ahead + like(ahead, 0.5)) * like(ahead, 1 << _SHARE_BITS))
        share = k.let(k.dialect.divided_by_count(scaled, k.let(left)))
        share = smaller(larger(share, like(share, 0)), like(share, (1 << _SHARE_BITS) - 1))

        word = "uint64" if itemsize(dtype_of(low)) == 8 else "uint32"
        share, start = k.let(cast(word, cast("int32", share))), k.let(cast(word, low))
        span, bits = k.let(cast(word, high) - start), const(_SHARE_BITS, word)
        rest = k.let(span & const((1 << _SHARE_BITS) - 1, word))
        guess = k.let(cast(dtype_of(low), start + (span >> bits) * share + (rest * share >> bits)))
        is_guess = k.let(both(self._is_guess.get(), passes < self.guesses))
        self._is_guess.set(is_guess)
        return k.let(select(is_guess, guess, super().between(low, high, passes)))

    def note(self, count: Expr) -> None:
        k, (first, end) = self._k, self._ends.get()
        is_under = k.let(self._rank < count)
        ends = k.let(select(is_under, first, count)), k.let(select(is_under, count, end))
        self._ends.set(ends)
        self._is_guess.set(~self._is_guess.get() | (ends[1] - ends[0] <= (end - first) >> 1))
