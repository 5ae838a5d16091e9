"""How two partial results merge, and the rules for NaN and ties. Kernels and Dask share these.

They take TVM expressions and NumPy arrays alike. `reducers.py` gives each its identity.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .generic import (
    Expr,
    cast,
    dtype_of,
    if_then_else,
    is_float,
    isnan,
    like,
    maximum,
    minimum,
    select,
    sqrt,
)
from .ranges import any_large_squares, as_large, grown, restored_deviation, shrunk

Values = Sequence[Expr]


def add(a: Values, b: Values) -> Values:
    return [x + y for x, y in zip(a, b, strict=True)]


# Compensated sums


class Pair(NamedTuple):
    """A number in two parts, which hold it to about twice the precision of their type."""

    rounded: Expr
    error: Expr


def _add_exactly(a: Expr, b: Expr) -> Pair:
    """Knuth's two-sum."""
    total = a + b
    b_part = total - a
    return Pair(total, (a - (total - b_part)) + (b - b_part))


def add_pairs(a: Values, b: Values) -> Pair:
    """The sum of two `Pair`s. Its error does not grow with the number of terms."""
    total = _add_exactly(a[0], b[0])
    return Pair(total.rounded, a[1] + b[1] + total.error)


def collapse(pair: Values) -> Expr:
    """A `Pair` as one number. An infinite sum's error is NaN and means nothing."""
    return select(isnan(pair[1]), pair[0], pair[0] + pair[1])


# Means and variances

MEAN_SCALE = 0.25
"""A pooled mean is held at this scale, at which the difference of two cannot overflow."""


class Moments(NamedTuple):
    """All that a variance needs to know of some numbers."""

    size: Expr
    """How many there are."""
    mean: Pair
    """Times `MEAN_SCALE`. Its second part keeps the variance of data that lies far from zero."""
    squares: Pair
    """The sum of squared deviations from the mean. A large one is in the form of `as_large`."""

    @staticmethod
    def of(values: Values) -> Moments:
        return Moments(values[0], Pair(*values[1:3]), Pair(*values[3:]))

    @property
    def values(self) -> Values:
        return self.size, *self.mean, *self.squares


def _weight(real: str, count: Expr) -> Expr:
    """A count as a float, by way of its 32-bit parts: most CPUs convert only those as vectors."""
    high, low = (cast(real, cast("int32", part)) for part in (count >> 24, count & 0xFFFFFF))
    return high * like(high, 2.0**24) + low


def pool(a: Moments, b: Moments, *, may_overflow: bool) -> Moments:
    """The moments of two sets of numbers together, by Chan's formula.

    gap     = b.mean - a.mean
    step    = gap * b.size / (a.size + b.size)
    mean    = a.mean + step
    squares = a.squares + b.squares + gap * step * a.size
    """
    real, zero = dtype_of(a.mean.rounded), like(a.mean.rounded, 0)
    a_size, b_size = _weight(real, a.size), _weight(real, b.size)

    gap = (b.mean.rounded - a.mean.rounded) + (b.mean.error - a.mean.error)
    step = gap * (b_size / maximum(a_size + b_size, like(gap, 1)))
    moved = add_pairs(a.mean, Pair(step, zero))
    # If `a` is empty, one step all the way to b's mean would round that pair to one number.
    mean = Pair(*(select(a_size > zero, *parts) for parts in zip(moved, b.mean, strict=True)))

    weight = a_size * like(gap, MEAN_SCALE**-2)  # the gap and the step are at the mean's scale
    between = gap * (step * weight)
    squares = add_pairs(a.squares, Pair(b.squares.rounded + between, b.squares.error))

    if may_overflow:  # the same sum, with each of its terms scaled down and negated
        a_large, b_large = Pair(*as_large(a.squares)), Pair(*as_large(b.squares))
        between_shrunk = shrunk(gap) * (shrunk(step) * weight)
        large = add_pairs(a_large, Pair(b_large.rounded - between_shrunk, b_large.error))
        is_rare = any_large_squares(a.squares.rounded, b.squares.rounded, between)
        squares = Pair(*(if_then_else(is_rare, *each) for each in zip(large, squares, strict=True)))
    return Moments(a.size + b.size, mean, squares)


def degrees_of_freedom(size: Expr, ddof: Expr, *, skip_nan: bool) -> Expr:
    """Where none are left, what gives NumPy's variance: 0, or NaN if NaN is skipped."""
    freedom = size - ddof
    return select(freedom > like(freedom, 0), freedom, like(freedom, math.nan if skip_nan else 0))


def spread(squares: Expr, freedom: Expr, is_root: Expr, *, may_overflow: bool) -> Expr:
    """The variance, or its square root, from the sum of squared deviations."""
    variance, zero = squares / freedom, like(freedom, 0)
    usual = if_then_else(is_root, sqrt(variance), variance)
    if not may_overflow:
        return usual
    scaled = zero - variance
    rescued = select(is_root, restored_deviation(sqrt(scaled)), grown(grown(scaled)))
    return if_then_else(squares < zero, rescued, usual)


# Extremes


@dataclass(frozen=True)
class Ranking:
    """Which of two values is the more extreme."""

    largest: bool
    skip_nan: bool = False

    def _exceeds(self, a: Expr, b: Expr) -> Expr:
        return a > b if self.largest else a < b

    def beats(self, a: Expr, b: Expr) -> Expr:
        """Strictly. NaN beats every number, or loses to every number if it is skipped."""
        if not is_float(dtype_of(a)):
            return self._exceeds(a, b)
        a_nan, b_nan = isnan(a), isnan(b)
        return self._exceeds(a, b) | ((b_nan & ~a_nan) if self.skip_nan else (a_nan & ~b_nan))

    def pick(self, a: Expr, b: Expr) -> Expr:
        if not is_float(dtype_of(a)):
            return maximum(a, b) if self.largest else minimum(a, b)
        if self.skip_nan:
            return select(isnan(a), b, select(self._exceeds(b, a), b, a))
        return select(isnan(a), a, select(self._exceeds(a, b), a, b))

    def pick_first(self, a: Values, b: Values) -> Values:
        """Of two (value, position) pairs, the more extreme; on a tie, the earlier."""
        take_b = self.beats(b[0], a[0]) | (~self.beats(a[0], b[0]) & (b[1] < a[1]))
        return [select(take_b, y, x) for x, y in zip(a, b, strict=True)]
