"""Moving windows along the middle axis of `x`: centred, of the scalar `radius`, and clipped.

With the scalar `omit` set a window ignores NaN; otherwise a NaN spoils it. The check `not_finite`
serves the policy that refuses NaN and infinity. A box also reaches `column_radius` along the last
axis.
"""

from __future__ import annotations

from collections.abc import Callable

from tvm import te, tirx

from .keys import from_key, key_of, sort_key
from .ranges import restored_mean
from .reducers import GREATEST, LEAST, MAXIMUM, SUM, Order, Reducer, Values, below
from .scalars import (
    Expr,
    bits,
    cast,
    element_type,
    is_finite,
    is_float,
    like,
    lowest,
    magnitude,
    nan,
    select,
    widen,
    working,
)
from .scope import Outputs, Scope

Window = Callable[[te.Tensor, Scope], Outputs]
Term = Callable[[Expr, Expr, Expr], Expr]
"""What a window reduces, from a place's indices."""
Shape = Callable[[te.Tensor, Scope, Reducer, Term], te.Tensor]
"""Reduces the terms round each place: on a line, or in a box."""


def _ends(length: Expr, centre: Expr, radius: Expr) -> tuple[Expr, Expr]:
    return tirx.max(centre - radius, 0), tirx.min(centre + radius, length - 1)


def _window(
    x: te.Tensor, radius: Expr, reducer: Reducer, term: Term, tag: str = "window"
) -> te.Tensor:
    def window(o: Expr, j: Expr, c: Expr) -> Values:
        first, last = _ends(x.shape[1], j, radius)
        k = below(last - first + 1)
        return reducer([term(o, first + k, c)], k)

    return te.compute(x.shape, window, tag, tag, attrs=reducer.attrs)


def _box(x: te.Tensor, scope: Scope, reducer: Reducer, term: Term) -> te.Tensor:
    down = _window(x, scope.scalar("radius", "int64"), reducer, term)
    radius = scope.scalar("column_radius", "int64")

    def across(o: Expr, j: Expr, c: Expr) -> Values:
        first, last = _ends(x.shape[2], c, radius)
        k = below(last - first + 1)
        return reducer([down(o, j, first + k)], k)

    return te.compute(x.shape, across, "across", "across", attrs=reducer.attrs)


def _line(x: te.Tensor, scope: Scope, reducer: Reducer, term: Term) -> te.Tensor:
    return _window(x, scope.scalar("radius", "int64"), reducer, term)


def _checks(x: te.Tensor) -> Outputs:
    if not is_float(element_type(x)):
        return []
    return [te.compute(x.shape, lambda o, j, c: ~is_finite(x(o, j, c)), "not_finite", "check")]


def _result(keys: te.Tensor, scope: Scope) -> te.Tensor:
    return te.compute(
        keys.shape, lambda o, j, c: from_key(keys(o, j, c), scope.result), scope.names[0]
    )


def _extreme(order: Order, around: Shape = _line) -> Window:
    def expression(x: te.Tensor, scope: Scope) -> Outputs:
        omit = scope.scalar("omit", "bool")
        keys = around(x, scope, order.extreme, lambda *at: key_of(x(*at), order, omit))
        return [_result(keys, scope), *_checks(x)]

    return expression


def _there_and_back(order: Order, around: Shape = _line, *, omit: bool = False) -> Window:
    """A window of one order, then one of the other. With `omit`, gaps stay empty in between."""

    def expression(x: te.Tensor, scope: Scope) -> Outputs:
        dtype, back = element_type(x), order.reversed

        def first_term(o: Expr, j: Expr, c: Expr) -> Expr:
            return key_of(x(o, j, c), order, tirx.const(omit, "bool"))

        first = around(x, scope, order.extreme, first_term)
        key = str(first.dtype.dtype)
        gap = te.compute(
            x.shape, lambda o, j, c: tirx.EQ(first_term(o, j, c), order.weakest(key)), "gap", "gap"
        )

        def second_term(o: Expr, j: Expr, c: Expr) -> Expr:
            found = first(o, j, c)
            if omit:
                return select(gap(o, j, c), back.weakest(key), found)
            if not is_float(dtype):
                return found
            return select(tirx.EQ(found, back.weakest(key)), order.weakest(key), found)

        second = around(x, scope, back.extreme, second_term)
        return [_result(second, scope), *([] if omit else _checks(x))]

    return expression


moving_min, moving_max = _extreme(LEAST), _extreme(GREATEST)
opening, nanopening = (_there_and_back(LEAST, omit=omit) for omit in (False, True))
closing, nanclosing = (_there_and_back(GREATEST, omit=omit) for omit in (False, True))
box_min, box_max = _extreme(LEAST, _box), _extreme(GREATEST, _box)
box_opening, box_closing = _there_and_back(LEAST, _box), _there_and_back(GREATEST, _box)


def moving_mean(x: te.Tensor, scope: Scope) -> Outputs:
    """With `omit`, NaN counts as 0; with `tally` too, every number counts as 1.

    The quotient of those two means is the mean of the numbers alone. Floats are summed at the
    scale `unit`. The check finds any above `limit`, which need a smaller one; and, with `strict`,
    any that is not finite.
    """
    dtype, radius, real = element_type(x), scope.scalar("radius", "int64"), working(scope.result)
    unit, limit = scope.scalar("unit", real), scope.scalar("limit", real)

    def term(o: Expr, j: Expr, c: Expr) -> Expr:
        value = cast(real, x(o, j, c))
        if not is_float(dtype):
            return value
        number = select(scope.scalar("tally", "bool"), like(value, 1), value * unit)
        return select(scope.scalar("omit", "bool") & tirx.isnan(value), like(value, 0), number)

    sums = _window(x, radius, SUM, term)

    def out(o: Expr, j: Expr, c: Expr) -> Expr:
        count = tirx.min(j, radius) + tirx.min(x.shape[1] - 1 - j, radius) + 1
        mean = sums(o, j, c) / cast(real, count)
        if is_float(dtype):
            mean = restored_mean(mean, like(unit, 1) / unit)
        return cast(scope.result, mean)

    def is_refused(o: Expr, j: Expr, c: Expr) -> Expr:
        value = cast(real, x(o, j, c))
        is_large = magnitude(value) > magnitude(limit)
        return is_large & (is_finite(value) | scope.scalar("strict", "bool"))

    checks = [te.compute(x.shape, is_refused, "refused", "check")] if is_float(dtype) else []
    return [te.compute(x.shape, out, scope.names[0]), *checks]


def moving_median(x: te.Tensor, scope: Scope) -> Outputs:
    """The mean of each window's two middle numbers, which for an odd count are one."""
    dtype, radius, real = element_type(x), scope.scalar("radius", "int64"), working(scope.result)
    held, width, never = working(dtype), 2 * radius + 1, tirx.const(False, "bool")

    def key(o: Expr, j: Expr, c: Expr) -> Expr:
        value = widen(x(o, j, c))
        return cast("int32", value) if bits(held) < 32 else sort_key(value)

    def is_gap(o: Expr, j: Expr, c: Expr) -> Expr:
        return tirx.isnan(widen(x(o, j, c))) if is_float(dtype) else never

    keys, gap = te.compute(x.shape, key, "keys", "keys"), te.compute(x.shape, is_gap, "gap", "gap")
    gaps = _window(x, radius, SUM, lambda *at: cast("int32", gap(*at)), "gaps")
    numbers = _window(x, radius, SUM, lambda *at: cast("int32", tirx.Not(gap(*at))), "numbers")

    def rank(o: Expr, at: Expr, c: Expr) -> Values:
        first, last = _ends(x.shape[1], at // width, radius)
        k, own = below(last - first + 1), keys(o, tirx.min(first + at % width, last), c)
        is_below = tirx.And(tirx.Not(gap(o, first + k, c)), tirx.LT(keys(o, first + k, c), own))
        return SUM([cast("int32", is_below)], k)

    ranks = te.compute([x.shape[0], x.shape[1] * width, x.shape[2]], rank, "ranks", "ranks")

    def middle(name: str, compare: Callable[[Expr, Expr], Expr]) -> te.Tensor:
        def greatest(o: Expr, j: Expr, c: Expr) -> Values:
            first, last = _ends(x.shape[1], j, radius)
            k = below(last - first + 1)
            fits = compare(2 * ranks(o, j * width + k, c), numbers(o, j, c))
            counts = tirx.And(tirx.Not(gap(o, first + k, c)), fits)
            return MAXIMUM([select(counts, keys(o, first + k, c), lowest(element_type(keys)))], k)

        return te.compute(x.shape, greatest, name, name)

    lower, upper = middle("lower", tirx.LT), middle("upper", tirx.LE)

    def out(o: Expr, j: Expr, c: Expr) -> Expr:
        low, high = (cast(real, from_key(each(o, j, c), held)) for each in (lower, upper))
        half = like(low, 0.5)
        mean = select(is_finite(low + high), (low + high) * half, low * half + high * half)
        median = select(tirx.EQ(lower(o, j, c), upper(o, j, c)), low, mean)
        is_spoilt = tirx.And(gaps(o, j, c) > 0, tirx.Not(scope.scalar("omit", "bool")))
        return cast(scope.result, select(is_spoilt | (numbers(o, j, c) < 1), nan(real), median))

    return [te.compute(x.shape, out, scope.names[0]), *_checks(x)]
