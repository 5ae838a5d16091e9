"""The elementwise steps and the norm from which `families/baselines.py` builds whole baselines."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from tvm import te, tirx

from .compose import mapped
from .reducers import LEAST, SUM, Order
from .reductions import accumulate
from .scalars import Expr, cast, like, nan, select
from .scope import LONGEST_RUN, Outputs, Scope
from .slices import Slices


def _lines(**dtypes: str) -> Outputs:
    shape = [te.var(name, "int64") for name in ("outer", "n", "inner")]
    return [te.placeholder(shape, dtype, name) for name, dtype in dtypes.items()]


def _slices(dtype: str) -> Slices:
    return Slices(_lines(x=dtype)[0], Scope(dtype, [], LONGEST_RUN, "", {}))


def pointwise(function: Callable[..., Expr], result: str, **dtypes: str) -> Outputs:
    scope = Scope(result, ["out"], LONGEST_RUN, "", {})
    return [mapped(lambda *x, result: function(*x), _lines(**dtypes), scope)]


def _midline(high: Expr, limit: Expr, low: Expr) -> Expr:
    """Halfway between a dilation and an erosion, but never above `limit`."""
    middle = high * like(high, 0.5) + low * like(low, 0.5)
    skipping = Order(largest=False, skip_nan=True).pick(limit, middle)
    return select(te.var("omit", "bool"), skipping, LEAST.pick(limit, middle))


def midline(dtype: str, result: str) -> Outputs:
    return pointwise(_midline, result, high=dtype, limit=dtype, low=dtype)


def midline_step(dtype: str, result: str) -> Outputs:
    """How far the midline lies from the `current` baseline."""

    def step(current: Expr, high: Expr, limit: Expr, low: Expr) -> Expr:
        return _midline(high, limit, low) - current

    return pointwise(step, result, current=dtype, high=dtype, limit=dtype, low=dtype)


def midline_advance(dtype: str, result: str) -> Outputs:
    """The midline where a spectrum is `moving`; elsewhere the `current` baseline."""

    def advance(current: Expr, high: Expr, limit: Expr, low: Expr, moving: Expr) -> Expr:
        return select(moving, _midline(high, limit, low), current)

    arrays = dict.fromkeys(("current", "high", "limit", "low"), dtype)
    return pointwise(advance, result, **arrays, moving="bool")


def _sum(s: Slices, term: Expr, result: str) -> Expr:
    return accumulate(s.across, s.within(SUM, term), result)


def _number(s: Slices, result: str) -> Expr:
    return cast(result, select(tirx.isnan(s.element), like(s.element, 0), s.element))


def sum_of_squares(dtype: str, result: str) -> Outputs:
    """NaN is skipped."""
    s = _slices(dtype)
    value = _number(s, result)
    return [s.per_slice("out", _sum(s, value * value, result))]


def power_sums(dtype: str, result: str) -> Outputs:
    """How many numbers there are, their sum, and the sum of their squares."""
    s = _slices(dtype)
    value, counted = _number(s, result), cast("int32", ~tirx.isnan(s.element))
    terms = {"count": counted, "total": value, "squares": value * value}
    return [s.per_slice(name, _sum(s, term, result)) for name, term in terms.items()]


def is_moving(dtype: str, result: str) -> Outputs:
    """Whether a step's norm is at least `tol` of the baseline's, on top of its `pedestal`.

    `step` is the step's sum of squares; the others are the baseline's power sums.
    """

    def test(count: Expr, pedestal: Expr, squares: Expr, step: Expr, total: Expr) -> Expr:
        size = tirx.sqrt(squares + pedestal * (total + total + count * pedestal))
        least = like(size, float(np.finfo(np.float64).eps))
        return ~(tirx.sqrt(step) / tirx.max(size, least) < te.var("tol", dtype))

    names = ("count", "pedestal", "squares", "step", "total")
    return pointwise(test, result, **dict.fromkeys(names, dtype))


def pedestal(dtype: str, result: str) -> Outputs:
    """What to take off a spectrum, so that rounding goes by its range and not by its level.

    That is its number nearest to 0 if all lie within a factor of two, and otherwise 0. Either can
    be subtracted exactly.
    """
    s = _slices(dtype)
    orders = (Order(largest, skip_nan=True).extreme for largest in (False, True))
    low, high = (s.across(order, s.within(order, s.element))[0] for order in orders)
    zero, span = like(low, 0), high - low
    return [s.per_slice("out", select(span < low, low, select(span < zero - high, high, zero)))]


def fill_gaps(dtype: str, result: str) -> Outputs:
    """`a`, with `b` wherever it is NaN."""
    return pointwise(lambda a, b: select(tirx.isnan(a), b, a), result, a=dtype, b=dtype)


def raised_mean(dtype: str, result: str) -> Outputs:
    """A window's `total` over its `weight`, put back on the spectrum's `pedestal`."""

    def mean(pedestal: Expr, total: Expr, weight: Expr) -> Expr:
        return total / weight + pedestal

    return pointwise(mean, result, pedestal=dtype, total=dtype, weight=dtype)


def is_number(dtype: str, result: str) -> Outputs:
    return pointwise(lambda a: ~tirx.isnan(a), result, a=dtype)


def fitted_distance(dtype: str, result: str) -> Outputs:
    """How far a `place` lies past the `start`, if the end's line is fitted to it; otherwise NaN."""

    def distance(element: Expr, place: Expr, start: Expr) -> Expr:
        past = cast(dtype, place - start)
        return select(~tirx.isnan(element) & (past < te.var("radius", dtype)), past, nan(dtype))

    return pointwise(distance, result, element=dtype, place="int64", start="int64")


def codeviation(dtype: str, result: str) -> Outputs:
    def product(a: Expr, a_mean: Expr, b: Expr, b_mean: Expr) -> Expr:
        return (a - a_mean) * (b - b_mean)

    return pointwise(product, result, a=dtype, a_mean=dtype, b=dtype, b_mean=dtype)


def add_beyond_end(dtype: str, result: str) -> Outputs:
    """Add to each window's `total` what it lacks beyond a spectrum's `start`, over its `count`.

    Those values lie on the least-squares line that has the `level` at the distance `middle`, and
    the slope `covariance / variance`.
    """

    def add(
        count: Expr,
        covariance: Expr,
        level: Expr,
        middle: Expr,
        place: Expr,
        start: Expr,
        total: Expr,
        variance: Expr,
    ) -> Expr:
        zero, lacking = like(total, 0), te.var("radius", dtype) - cast(dtype, place - start)
        slope = select(variance > zero, covariance / variance, zero)
        lacking_mean = level - slope * (middle + (lacking + like(total, 1)) * like(total, 0.5))
        is_near = (place >= start) & (lacking > zero)
        return select(is_near, total + lacking / count * lacking_mean, total)

    fit = dict.fromkeys(("count", "covariance", "level", "middle"), dtype)
    return pointwise(add, result, **fit, place="int64", start="int64", total=dtype, variance=dtype)
