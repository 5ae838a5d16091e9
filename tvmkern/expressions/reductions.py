"""Sums, moments, extremes and their positions, over the middle axis of `x`."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tvm import te, tirx

from .combiners import Moments, degrees_of_freedom, spread
from .ranges import is_large, may_overflow, restored_mean, shrunk, unit
from .reducers import (
    COMPENSATED_SUM,
    GREATEST,
    LEAST,
    MEAN_SCALE,
    SPARSE_SUM,
    SUM,
    Order,
    Reducer,
    Values,
    collapse,
    moments,
)
from .scalars import (
    Expr,
    bits,
    cast,
    dtype_of,
    is_finite,
    is_float,
    like,
    magnitude,
    select,
    working,
)
from .scope import Outputs, Scope
from .slices import Slices

Expression = Callable[[te.Tensor, Scope], Outputs]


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


def sum(x: te.Tensor, scope: Scope) -> Outputs:
    s, result = Slices(x, scope), scope.result
    return s.results(cast(result, _total(s, s.element, result)))


def nansum(x: te.Tensor, scope: Scope) -> Outputs:
    s, result = Slices(x, scope), scope.result
    return s.results(cast(result, _total(s, _zero_if_nan(s, s.element), result)))


def _mean(s: Slices, value: Expr, count: Expr, result: str) -> Expr:
    count = cast(working(result), count)
    if not may_overflow(s.dtype):
        return cast(result, _total(s, value, result) / count)
    run_sum, zero = s.within(SUM, value), like(value, 0)
    is_scaled = s.guard(is_large(run_sum))
    total = accumulate(s.across, select(is_scaled, zero, run_sum), result)
    large_sum = select(is_scaled, s.again(SUM, shrunk(value)), zero)
    large = collapse(s.across(SPARSE_SUM, large_sum, zero))
    rescued = restored_mean((large + shrunk(total)) / count, like(value, 1 / unit(value)))
    return cast(result, tirx.if_then_else(tirx.NE(large, zero), rescued, total / count))


def mean(x: te.Tensor, scope: Scope) -> Outputs:
    s, result = Slices(x, scope), scope.result
    return s.results(_mean(s, s.element, s.n, result))


def nanmean(x: te.Tensor, scope: Scope) -> Outputs:
    s, result = Slices(x, scope), scope.result
    count = _count(s, ~tirx.isnan(s.element))
    return s.results(_mean(s, _zero_if_nan(s, s.element), count, result))


def count_nonzero(x: te.Tensor, scope: Scope) -> Outputs:
    s = Slices(x, scope)
    value = magnitude(s.raw) if is_float(s.dtype) else s.element
    return s.results(_count(s, tirx.NE(value, like(value, 0))))


def nancount(x: te.Tensor, scope: Scope) -> Outputs:
    """How many floats are not NaN."""
    s = Slices(x, scope)
    return s.results(_count(s, ~tirx.isnan(s.element)))


class _Moments(NamedTuple):
    size: Expr
    squares: Expr
    """The sum of squared deviations from the mean."""
    mean: Expr = None
    may_be_scaled: bool = False

    def spread(self, freedom: Expr, is_root: Expr) -> Expr:
        """The variance, or its square root."""
        return spread(self.squares, freedom, is_root, may_overflow=self.may_be_scaled)


def _moments(s: Slices, result: str, skip_nan: bool = False) -> _Moments:
    if bits(s.dtype) == 8:
        return _Moments(s.n, _byte_deviations(s))
    real = working(result)
    count = _run_count(s, ~tirx.isnan(s.element)) if skip_nan else s.length
    weight, zero = cast(real, tirx.max(count, 1)), tirx.const(0, real)

    def of_run(add: Callable[[Reducer, Expr], Expr], value: Expr) -> tuple[Expr, Expr, Expr]:
        """Two passes: the mean, its correction from the second pass, and the squares."""

        def keep(term: Expr) -> Expr:
            return _zero_if_nan(s, term) if skip_nan else term

        run_sum = add(SUM, cast(run_type(dtype_of(value), result), keep(value)))
        centre = cast(real, run_sum) / weight
        deviation = keep(cast(real, value) - centre)
        residue, squares = add(SUM, deviation), add(SUM, deviation * deviation)
        shift = residue / weight
        return centre, shift, squares - residue * shift

    def at_least_zero(squares: Expr) -> Expr:
        return select(squares < zero, zero, squares)

    *mean, squares = of_run(s.within, s.element)
    state = [*(part * like(zero, MEAN_SCALE) for part in mean), at_least_zero(squares)]
    if may_overflow(s.dtype):
        is_scaled = s.guard(is_large(squares))
        *mean, squares = of_run(s.again, shrunk(s.element))
        scaled = [part * like(zero, MEAN_SCALE / unit(zero)) for part in mean]
        scaled.append(zero - at_least_zero(squares))
        state = [select(is_scaled, *pair) for pair in zip(scaled, state, strict=True)]
    pool = moments(may_overflow=may_overflow(s.dtype))
    pooled = Moments.of(s.across(pool, cast("int64", count), *state, zero))
    pooled_mean = collapse(pooled.mean) * like(zero, 1 / MEAN_SCALE)
    return _Moments(pooled.size, collapse(pooled.squares), pooled_mean, may_overflow(s.dtype))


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


def _variance(x: te.Tensor, scope: Scope, skip_nan: bool) -> Outputs:
    """With the scalar `root` set, the standard deviation."""
    s, result, real = Slices(x, scope), scope.result, working(scope.result)
    found = _moments(s, result, skip_nan)
    size, ddof = cast(real, found.size), scope.scalar("ddof", real)
    freedom = degrees_of_freedom(size, ddof, skip_nan=skip_nan)
    return s.results(cast(result, found.spread(freedom, scope.scalar("root", "bool"))))


def var(x: te.Tensor, scope: Scope) -> Outputs:
    return _variance(x, scope, skip_nan=False)


def nanvar(x: te.Tensor, scope: Scope) -> Outputs:
    return _variance(x, scope, skip_nan=True)


def _extreme(s: Slices, order: Order) -> Expr:
    reducer: Reducer = order.extreme
    return s.across(reducer, s.within(reducer, s.element))[0]


def _seeded_extreme(order: Order) -> Expression:
    """With the scalar `seeded` set, `initial` takes part."""

    def expression(x: te.Tensor, scope: Scope) -> Outputs:
        s, result = Slices(x, scope), scope.result
        found = _extreme(s, order)
        seeded = order.pick(found, scope.scalar("initial", working(s.dtype)))
        return s.results(cast(result, select(scope.scalar("seeded", "bool"), seeded, found)))

    return expression


def _first_extreme(order: Order) -> Expression:
    def expression(x: te.Tensor, scope: Scope) -> Outputs:
        s = Slices(x, scope)
        best = s.within(order.extreme, s.element)
        is_best = tirx.EQ(s.element, best)
        if is_float(s.dtype) and not order.skip_nan:
            is_best |= tirx.isnan(s.element)
        first = s.within(LEAST.extreme, select(is_best, s.offset, like(s.offset, s.run)))
        value, position = s.across(order.first_extreme, best, s.position(first))
        checks = [s.per_slice("all_nan", tirx.isnan(value), "check")] if order.skip_nan else []
        return [*s.results(position), *checks]

    return expression


_LEAST_NUMBER = Order(largest=False, skip_nan=True)
_GREATEST_NUMBER = Order(largest=True, skip_nan=True)

min, max = _seeded_extreme(LEAST), _seeded_extreme(GREATEST)
nanmin, nanmax = _seeded_extreme(_LEAST_NUMBER), _seeded_extreme(_GREATEST_NUMBER)
argmin, argmax = _first_extreme(LEAST), _first_extreme(GREATEST)
nanargmin, nanargmax = _first_extreme(_LEAST_NUMBER), _first_extreme(_GREATEST_NUMBER)


def minmax(x: te.Tensor, scope: Scope) -> Outputs:
    s, result = Slices(x, scope), scope.result
    return s.results(*(cast(result, _extreme(s, order)) for order in (LEAST, GREATEST)))


def stats(x: te.Tensor, scope: Scope) -> Outputs:
    s, result = Slices(x, scope), scope.result
    low, high, pooled = _extreme(s, LEAST), _extreme(s, GREATEST), _moments(s, result)
    count = cast(working(result), s.n)
    mean = _total(s, s.element, result) / count
    if may_overflow(s.dtype):  # the moments have a mean too, so no second sum is needed
        bounded = LEAST.pick(GREATEST.pick(pooled.mean, low), high)
        rescued = select(is_finite(low) & is_finite(high), bounded, low + high)
        mean = tirx.if_then_else(~is_finite(mean), rescued, mean)
    std = pooled.spread(count, tirx.const(True, "bool"))
    return s.results(cast(s.dtype, low), cast(s.dtype, high), cast(result, mean), cast(result, std))
