"""Sums, moments, extremes and their positions, over the middle axis of `x`."""

from __future__ import annotations

from collections.abc import Callable

from tvm import te, tirx

from .reducers import (
    COMPENSATED_SUM,
    GREATEST,
    LEAST,
    MOMENTS,
    SUM,
    Order,
    Reducer,
    Values,
    collapse,
)
from .scalars import Expr, bits, cast, dtype_of, is_float, like, magnitude, nan, select, working
from .slices import RUN, Slices

Outputs = list[te.Tensor]


def run_type(dtype: str, result: str) -> str:
    """The narrowest type in which a run of `dtype` sums towards `result` without loss.

    Integers that may wrap are unsigned, because signed overflow is undefined in kernels.
    """
    if is_float(dtype) or (is_float(result) and bits(dtype) == 64):
        return working(result)
    if bits(dtype) < 32:
        return "int32"
    if is_float(result):
        return "int64"
    return "uint64" if bits(result) == 64 else "uint32"


def accumulate(over: Callable[..., Values], run_sum: Expr, result: str) -> Expr:
    """The sum of run sums: compensated for floats, wrapping for integers."""
    if is_float(result):
        term = cast(working(result), run_sum)
        return collapse(over(COMPENSATED_SUM, term, like(term, 0)))
    return over(SUM, cast("uint64" if bits(result) == 64 else "uint32", run_sum))[0]


def _total(s: Slices, value: Expr, result: str) -> Expr:
    run_sum = s.within(SUM, cast(run_type(dtype_of(value), result), value))
    if is_float(result) and bits(dtype_of(value)) < 32:
        return cast(result, cast("int64", accumulate(s.across, run_sum, "int64")))
    return accumulate(s.across, run_sum, result)


def _run_count(s: Slices, condition: Expr) -> Expr:
    return s.within(SUM, cast("int32", condition))


def _count(s: Slices, condition: Expr) -> Expr:
    return s.across(SUM, cast("int64", _run_count(s, condition)))[0]


def _zero_if_nan(s: Slices, value: Expr) -> Expr:
    return select(tirx.isnan(s.element), like(value, 0), value)


def sum(dtype: str, result: str) -> Outputs:
    s = Slices(dtype)
    return [s.per_slice("out", cast(result, _total(s, s.element, result)))]


def nansum(dtype: str, result: str) -> Outputs:
    s = Slices(dtype)
    return [s.per_slice("out", cast(result, _total(s, _zero_if_nan(s, s.element), result)))]


def _mean(s: Slices, result: str) -> Expr:
    return cast(result, _total(s, s.element, result) / cast(working(result), s.n))


def mean(dtype: str, result: str) -> Outputs:
    s = Slices(dtype)
    return [s.per_slice("out", _mean(s, result))]


def nanmean(dtype: str, result: str) -> Outputs:
    s = Slices(dtype)
    total = _total(s, _zero_if_nan(s, s.element), result)
    count = cast(working(result), _count(s, ~tirx.isnan(s.element)))
    return [s.per_slice("out", cast(result, total / count))]


def count_nonzero(dtype: str, result: str) -> Outputs:
    s = Slices(dtype)
    value = magnitude(s.raw) if is_float(dtype) else s.element
    return [s.per_slice("out", _count(s, tirx.NE(value, like(value, 0))))]


def _deviations(s: Slices, result: str, skip_nan: bool = False) -> tuple[Expr, Expr]:
    """The count, and the sum of squared deviations from the mean."""
    if bits(dtype_of(s.element)) == 8:
        return s.n, _byte_deviations(s)
    real = working(result)

    def keep(value: Expr) -> Expr:
        return _zero_if_nan(s, value) if skip_nan else value

    count = _run_count(s, ~tirx.isnan(s.element)) if skip_nan else s.length
    weight = cast(real, tirx.max(count, 1))
    run_sum = s.within(SUM, cast(run_type(dtype_of(s.element), result), keep(s.element)))
    # Two passes over a run: the second corrects the first one's mean as well.
    centre = cast(real, run_sum) / weight
    deviation = keep(cast(real, s.element) - centre)
    residue, squares = s.within(SUM, deviation), s.within(SUM, deviation * deviation)
    shift = residue / weight
    spread = squares - residue * shift
    spread = select(spread < like(spread, 0), like(spread, 0), spread)
    pooled = s.across(MOMENTS, cast("int64", count), centre, shift, spread, like(spread, 0))
    return pooled[0], collapse(pooled[3:])


def _byte_deviations(s: Slices) -> Expr:
    """Bytes have exact integer power sums, which move to an integer near the mean exactly too."""
    value = cast("int16" if dtype_of(s.element) == "int8" else "uint16", s.element)
    runs = (s.within(SUM, cast("int32", term)) for term in (s.element, value * value))
    first, second = s.across(SUM, *(cast("int64", run) for run in runs))
    share = tirx.const(1, "float64") / cast("float64", tirx.max(s.n, 1))
    centre = cast("int64", cast("float64", first) * share + like(share, 256.5)) - 256
    residue = first - s.n * centre
    squares = cast("float64", second - centre * (first + residue))
    return squares - cast("float64", residue) * cast("float64", residue) * share


def _variance(dtype: str, result: str, skip_nan: bool) -> Outputs:
    """With the scalar `root` set, the standard deviation."""
    s, real = Slices(dtype), working(result)
    count, squares = _deviations(s, result, skip_nan)
    freedom = cast(real, count) - te.var("ddof", real)
    exhausted = nan(real) if skip_nan else like(freedom, 0)
    variance = squares / select(freedom > like(freedom, 0), freedom, exhausted)
    value = tirx.if_then_else(te.var("root", "bool"), tirx.sqrt(variance), variance)
    return [s.per_slice("out", cast(result, value))]


def var(dtype: str, result: str) -> Outputs:
    return _variance(dtype, result, skip_nan=False)


def nanvar(dtype: str, result: str) -> Outputs:
    return _variance(dtype, result, skip_nan=True)


def _extreme(s: Slices, order: Order) -> Expr:
    reducer: Reducer = order.extreme
    return s.across(reducer, s.within(reducer, s.element))[0]


def _seeded_extreme(order: Order) -> Callable[[str, str], Outputs]:
    """With the scalar `seeded` set, `initial` takes part."""

    def expression(dtype: str, result: str) -> Outputs:
        s = Slices(dtype)
        found = _extreme(s, order)
        seeded = order.pick(found, te.var("initial", working(dtype)))
        return [s.per_slice("out", cast(result, select(te.var("seeded", "bool"), seeded, found)))]

    return expression


def _first_extreme(order: Order) -> Callable[[str, str], Outputs]:
    def expression(dtype: str, result: str) -> Outputs:
        s = Slices(dtype)
        best = s.within(order.extreme, s.element)
        is_best = tirx.EQ(s.element, best)
        if is_float(dtype) and not order.skip_nan:
            is_best |= tirx.isnan(s.element)
        first = s.within(LEAST.extreme, select(is_best, s.offset, like(s.offset, RUN)))
        value, position = s.across(order.first_extreme, best, s.position(first))
        checks = [s.per_slice("all_nan", tirx.isnan(value), "check")] if order.skip_nan else []
        return [s.per_slice("out", position), *checks]

    return expression


_LEAST_NUMBER = Order(largest=False, skip_nan=True)
_GREATEST_NUMBER = Order(largest=True, skip_nan=True)

min, max = _seeded_extreme(LEAST), _seeded_extreme(GREATEST)
nanmin, nanmax = _seeded_extreme(_LEAST_NUMBER), _seeded_extreme(_GREATEST_NUMBER)
argmin, argmax = _first_extreme(LEAST), _first_extreme(GREATEST)
nanargmin, nanargmax = _first_extreme(_LEAST_NUMBER), _first_extreme(_GREATEST_NUMBER)


def _bounds(s: Slices, dtype: str) -> Outputs:
    orders = {"min": LEAST, "max": GREATEST}
    return [s.per_slice(name, cast(dtype, _extreme(s, order))) for name, order in orders.items()]


def minmax(dtype: str, result: str) -> Outputs:
    return _bounds(Slices(dtype), dtype)


def stats(dtype: str, result: str) -> Outputs:
    s = Slices(dtype)
    variance = _deviations(s, result)[1] / cast(working(result), s.n)
    std = cast(result, tirx.sqrt(variance))
    return [*_bounds(s, dtype), s.per_slice("mean", _mean(s, result)), s.per_slice("std", std)]
