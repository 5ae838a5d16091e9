"""Moving windows along the middle axis of `x`: centred, of the scalar `radius`, and clipped.

With the scalar `omit` set a window ignores NaN; otherwise a NaN spoils it. The check `not_finite`
serves the policy that refuses NaN and infinity.
"""

from __future__ import annotations

from collections.abc import Callable

from tvm import te, tirx

from .ranges import restored_mean
from .reducers import GREATEST, LEAST, SUM, Order, Reducer, Values, below
from .scalars import (
    Expr,
    bits,
    cast,
    dtype_of,
    element_type,
    highest,
    infinite_magnitude,
    is_finite,
    is_float,
    like,
    magnitude,
    select,
    working,
)
from .scope import Outputs, Scope

Window = Callable[[te.Tensor, Scope], Outputs]
Term = Callable[[Expr, Expr, Expr], Expr]
"""What a window reduces, from a place's indices."""


def _window(x: te.Tensor, radius: Expr, reducer: Reducer, term: Term) -> te.Tensor:
    def window(o: Expr, j: Expr, c: Expr) -> Values:
        first, last = tirx.max(j - radius, 0), tirx.min(j + radius, x.shape[1] - 1)
        k = below(last - first + 1)
        return reducer([term(o, first + k, c)], k)

    return te.compute(x.shape, window, "window", "window", attrs=reducer.attrs)


def _checks(x: te.Tensor) -> Outputs:
    if not is_float(element_type(x)):
        return []
    return [te.compute(x.shape, lambda o, j, c: ~is_finite(x(o, j, c)), "not_finite", "check")]


def _ordered(word: Expr) -> Expr:
    """Maps a float's bits to an integer that sorts as the float does, and back again."""
    integer = dtype_of(word)
    return word ^ ((word >> like(word, bits(integer) - 1)) & highest(integer))


def _key(value: Expr, order: Order, omit: Expr) -> Expr:
    """Floats go through windows as integer keys, on which a minimum is one exact instruction.

    NaN takes the key that always loses (`omit`) or always wins; either one maps back to a NaN.
    """
    dtype = dtype_of(value)
    if not is_float(dtype):
        return value
    key = f"int{bits(dtype)}"
    nan_key = select(omit, order.weakest(key), order.reversed.weakest(key))
    is_nan = magnitude(value) > infinite_magnitude(dtype)
    return select(is_nan, nan_key, _ordered(tirx.reinterpret(key, value)))


def _result(keys: te.Tensor, scope: Scope) -> te.Tensor:
    dtype = scope.result

    def out(o: Expr, j: Expr, c: Expr) -> Expr:
        key = keys(o, j, c)
        return tirx.reinterpret(dtype, _ordered(key)) if is_float(dtype) else key

    return te.compute(keys.shape, out, scope.names[0])


def _extreme(order: Order) -> Window:
    def expression(x: te.Tensor, scope: Scope) -> Outputs:
        radius, omit = scope.scalar("radius", "int64"), scope.scalar("omit", "bool")
        keys = _window(x, radius, order.extreme, lambda *at: _key(x(*at), order, omit))
        return [_result(keys, scope), *_checks(x)]

    return expression


def _there_and_back(order: Order, *, omit: bool) -> Window:
    """A window of one order, then one of the other. With `omit`, gaps stay empty in between."""

    def expression(x: te.Tensor, scope: Scope) -> Outputs:
        dtype, radius, back = element_type(x), scope.scalar("radius", "int64"), order.reversed

        def first_term(o: Expr, j: Expr, c: Expr) -> Expr:
            return _key(x(o, j, c), order, tirx.const(omit, "bool"))

        first = _window(x, radius, order.extreme, first_term)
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

        second = _window(x, radius, back.extreme, second_term)
        return [_result(second, scope), *([] if omit else _checks(x))]

    return expression


moving_min, moving_max = _extreme(LEAST), _extreme(GREATEST)
opening, nanopening = (_there_and_back(LEAST, omit=omit) for omit in (False, True))
closing, nanclosing = (_there_and_back(GREATEST, omit=omit) for omit in (False, True))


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
