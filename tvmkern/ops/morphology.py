"""Moving windows along the middle axis of `x`: centred, of the scalar `radius`, and clipped.

With the scalar `omit` set a window ignores NaN; otherwise a NaN spoils it. The check `not_finite`
serves the policy that refuses NaN and infinity.
"""

from __future__ import annotations

from collections.abc import Callable

from tvm import te, tirx

from .reducers import GREATEST, LEAST, SUM, Order, Reducer, Values, below
from .scalars import (
    Expr,
    bits,
    cast,
    dtype_of,
    highest,
    infinite_magnitude,
    is_finite,
    is_float,
    like,
    lines,
    lowest,
    magnitude,
    select,
    working,
)

Outputs = list[te.Tensor]


def _window(
    source: te.Tensor, radius: Expr, reducer: Reducer, term: Callable[[Expr], Expr]
) -> te.Tensor:
    def window(o: Expr, j: Expr, c: Expr) -> Values:
        first, last = tirx.max(j - radius, 0), tirx.min(j + radius, source.shape[1] - 1)
        k = below(last - first + 1)
        return reducer([term(source(o, first + k, c))], k)

    return te.compute(source.shape, window, "window", "window", attrs=reducer.attrs)


def _checks(x: te.Tensor) -> Outputs:
    if not is_float(dtype_of(x(0, 0, 0))):
        return []
    return [te.compute(x.shape, lambda o, j, c: ~is_finite(x(o, j, c)), "not_finite", "check")]


def _ordered(word: Expr) -> Expr:
    """Maps a float's bits to an integer that sorts as the float does, and back again."""
    integer = dtype_of(word)
    return word ^ ((word >> like(word, bits(integer) - 1)) & highest(integer))


def _extremes(*orders: Order) -> Callable[[str, str], Outputs]:
    """One window after another.

    Floats go through them as integer keys, on which a minimum is one exact instruction. NaN takes
    the key that always loses (omit) or always wins; either one maps back to a NaN.
    """

    def expression(dtype: str, result: str) -> Outputs:
        x, radius = lines(dtype), te.var("radius", "int64")
        key, omit = f"int{bits(dtype)}", te.var("omit", "bool")

        def nan_key(order: Order) -> Expr:
            ends = (lowest(key), highest(key))
            return select(omit, *(ends if order.largest else reversed(ends)))

        def term(order: Order, previous: Order | None) -> Callable[[Expr], Expr]:
            if not is_float(dtype):
                return lambda value: value
            if previous:
                return lambda v: select(tirx.EQ(v, nan_key(previous)), nan_key(order), v)
            return lambda v: select(
                magnitude(v) > infinite_magnitude(dtype),
                nan_key(order),
                _ordered(tirx.reinterpret(key, v)),
            )

        stage = x
        for order, previous in zip(orders, (None, *orders), strict=False):
            stage = _window(stage, radius, order.extreme, term(order, previous))

        def out(o: Expr, j: Expr, c: Expr) -> Expr:
            value = stage(o, j, c)
            return tirx.reinterpret(dtype, _ordered(value)) if is_float(dtype) else value

        return [te.compute(x.shape, out, "out"), *_checks(x)]

    return expression


moving_min, moving_max = _extremes(LEAST), _extremes(GREATEST)
opening, closing = _extremes(LEAST, GREATEST), _extremes(GREATEST, LEAST)


def moving_mean(dtype: str, result: str) -> Outputs:
    """With `omit`, NaN counts as 0; with `tally` too, every number counts as 1.

    The quotient of those two means is the mean of the numbers alone.
    """
    x, radius, real = lines(dtype), te.var("radius", "int64"), working(result)

    def term(raw: Expr) -> Expr:
        value = cast(real, raw)
        if not is_float(dtype):
            return value
        number = select(te.var("tally", "bool"), like(value, 1), value)
        return select(te.var("omit", "bool") & tirx.isnan(value), like(value, 0), number)

    sums = _window(x, radius, SUM, term)

    def out(o: Expr, j: Expr, c: Expr) -> Expr:
        count = tirx.min(j, radius) + tirx.min(x.shape[1] - 1 - j, radius) + 1
        return cast(result, sums(o, j, c) / cast(real, count))

    return [te.compute(x.shape, out, "out"), *_checks(x)]
