"""The combiners, each with its identity and its rules for NaN and ties."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from tvm import te, tirx

from .ranges import any_large_squares, as_large, shrunk
from .scalars import Expr, cast, dtype_of, highest, is_float, like, lowest, nan, select

Values = Sequence[Expr]


def below(extent: Expr) -> Expr:
    """An axis to reduce over. Bounds go here, since TVM drops a reduction's `where` condition."""
    return te.reduce_axis((tirx.const(0, "int64"), extent), "k")


@dataclass(frozen=True)
class Reducer:
    """A commutative, associative combiner of tuples.

    Traits let a schedule take short cuts. "idempotent": seeing a value twice changes nothing.
    "selects": it returns one of two (value, position) pairs, the earlier on a tie. "sparse":
    nearly every value that it is given is its identity.
    """

    combine: Callable[[Values, Values], Values]
    identity: Callable[..., Values]
    traits: tuple[str, ...] = ()

    def __call__(self, values: Values, axis: Expr) -> Values:
        reducer = te.comm_reducer(
            lambda a, b: tuple(self.combine(a, b)),
            lambda *types: tuple(self.identity(*map(dtype_of, values))),
        )
        result = reducer(tuple(values), axis=axis)
        return result if isinstance(result, tuple) else (result,)

    @property
    def attrs(self) -> dict[str, int]:
        return dict.fromkeys(self.traits, 1)


def _zeros(*dtypes: str) -> Values:
    return [tirx.const(0, dtype) for dtype in dtypes]


SUM = Reducer(lambda a, b: [x + y for x, y in zip(a, b, strict=True)], _zeros)


def _add_exactly(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """The rounded sum and what rounding lost (Knuth's two-sum)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _add_pairs(a: Values, b: Values) -> Values:
    total, lost = _add_exactly(a[0], b[0])
    return total, a[1] + b[1] + lost


COMPENSATED_SUM = Reducer(_add_pairs, _zeros)
"""Adds (sum, rounding error) pairs, so that the error does not grow with the length."""
SPARSE_SUM = Reducer(_add_pairs, _zeros, ("sparse",))


def collapse(pair: Values) -> Expr:
    """A compensated sum as one number. An infinite sum's error is NaN and means nothing."""
    return select(tirx.isnan(pair[1]), pair[0], pair[0] + pair[1])


MEAN_SCALE = 0.25
"""A pooled mean is held at this scale, at which the difference of two cannot overflow."""


def _weight(real: str, count: Expr) -> Expr:
    """A count as a float, by way of its 32-bit parts: most CPUs convert only those as vectors."""
    high, low = (cast(real, cast("int32", part)) for part in (count >> 24, count & 0xFFFFFF))
    return high * like(high, 2.0**24) + low


def _pool(a: Values, b: Values, *, may_overflow: bool) -> Values:
    """Chan's formula: the mean moves by a share of the gap, which adds to the squares too."""
    (a_count, *a_mean), a_squares = a[:3], a[3:]
    (b_count, *b_mean), b_squares = b[:3], b[3:]
    real = dtype_of(a_mean[0])
    a_weight, b_weight, zero = _weight(real, a_count), _weight(real, b_count), tirx.const(0, real)

    gap = (b_mean[0] - a_mean[0]) + (b_mean[1] - a_mean[1])
    step = gap * (b_weight / tirx.max(a_weight + b_weight, like(gap, 1)))
    moved = _add_pairs(a_mean, (step, zero))
    # Moving all the way from an empty state would round the pair to one number.
    mean = [select(a_weight > zero, new, only) for new, only in zip(moved, b_mean, strict=True)]

    weight = a_weight * like(gap, MEAN_SCALE**-2)
    between = gap * (step * weight)
    squares: Values = _add_pairs(a_squares, (b_squares[0] + between, b_squares[1]))
    if may_overflow:
        b_high, b_low = as_large(b_squares)
        b_high -= shrunk(gap) * (shrunk(step) * weight)
        large = _add_pairs(as_large(a_squares), (b_high, b_low))
        is_rare = any_large_squares(a_squares[0], b_squares[0], between)
        squares = [tirx.if_then_else(is_rare, *pair) for pair in zip(large, squares, strict=True)]
    return a_count + b_count, *mean, *squares


def moments(*, may_overflow: bool) -> Reducer:
    """Pools a count, a mean, and a sum of squared deviations in the form that `ranges.py` gives.

    The last two are compensated pairs. For the mean, that keeps the variance of data far from zero.
    """
    return Reducer(partial(_pool, may_overflow=may_overflow), _zeros)


@dataclass(frozen=True)
class Order:
    """Which of two values is the more extreme."""

    largest: bool
    skip_nan: bool = False

    @property
    def reversed(self) -> Order:
        return Order(not self.largest, self.skip_nan)

    def _exceeds(self, a: Expr, b: Expr) -> Expr:
        return a > b if self.largest else a < b

    def beats(self, a: Expr, b: Expr) -> Expr:
        """Strictly. NaN beats every number, or loses to every number if it is skipped."""
        if not is_float(dtype_of(a)):
            return self._exceeds(a, b)
        a_nan, b_nan = tirx.isnan(a), tirx.isnan(b)
        return self._exceeds(a, b) | ((b_nan & ~a_nan) if self.skip_nan else (a_nan & ~b_nan))

    def pick(self, a: Expr, b: Expr) -> Expr:
        if not is_float(dtype_of(a)):
            return tirx.Max(a, b) if self.largest else tirx.Min(a, b)
        if self.skip_nan:
            return select(tirx.isnan(a), b, select(self._exceeds(b, a), b, a))
        return select(tirx.isnan(a), a, select(self._exceeds(a, b), a, b))

    def weakest(self, dtype: str) -> Expr:
        if self.skip_nan and is_float(dtype):
            return nan(dtype)
        return lowest(dtype) if self.largest else highest(dtype)

    @property
    def extreme(self) -> Reducer:
        return Reducer(
            lambda a, b: [self.pick(a[0], b[0])],
            lambda dtype: [self.weakest(dtype)],
            ("idempotent",),
        )

    @property
    def first_extreme(self) -> Reducer:
        """Of (value, position) pairs."""

        def combine(a: Values, b: Values) -> Values:
            take_b = self.beats(b[0], a[0]) | (~self.beats(a[0], b[0]) & (b[1] < a[1]))
            return [select(take_b, y, x) for x, y in zip(a, b, strict=True)]

        nowhere = tirx.const(np.iinfo("int64").max, "int64")
        return Reducer(combine, lambda dtype, _: [self.weakest(dtype), nowhere], ("selects",))


LEAST, GREATEST = Order(largest=False), Order(largest=True)
