"""Operations on corresponding elements of their inputs."""

from __future__ import annotations

from collections.abc import Callable

from tvm import te, tirx

from .scalars import Expr, bits, cast, highest, is_float, like, lowest, magnitude, select, widen

Outputs = list[te.Tensor]


def pointwise(function: Callable[..., Expr], result: str, **dtypes: str) -> Outputs:
    """`out = function(*inputs)`, for inputs of the given names and dtypes."""
    size = te.var("size", "int64")
    operands = [te.placeholder([size], dtype, name) for name, dtype in dtypes.items()]
    return [te.compute([size], lambda i: cast(result, function(*(x(i) for x in operands))), "out")]


def saturating_add(dtype: str, result: str) -> Outputs:
    """Limiting `b` to the room that `a` leaves cannot overflow, at any width."""

    def add(a: Expr, b: Expr) -> Expr:
        if dtype.startswith("u"):
            return a + tirx.min(b, ~a)
        zero = like(a, 0)
        floor, ceiling = lowest(dtype) - tirx.min(a, zero), highest(dtype) - tirx.max(a, zero)
        return a + tirx.min(tirx.max(b, floor), ceiling)

    return pointwise(add, result, a=dtype, b=dtype)


def saturating_sub(dtype: str, result: str) -> Outputs:
    def subtract(a: Expr, b: Expr) -> Expr:
        if dtype.startswith("u"):
            return a - tirx.min(a, b)
        edge = like(a, -1)
        floor, ceiling = tirx.max(a, edge) - highest(dtype), tirx.min(a, edge) - lowest(dtype)
        return a - tirx.min(tirx.max(b, floor), ceiling)

    return pointwise(subtract, result, a=dtype, b=dtype)


def subtract(dtype: str, result: str) -> Outputs:
    return pointwise(lambda a, b: widen(a) - widen(b), result, a=dtype, b=dtype)


def divide(dtype: str, result: str) -> Outputs:
    return pointwise(lambda a, b: widen(a) / widen(b), result, a=dtype, b=dtype)


def keep_gaps(dtype: str, result: str) -> Outputs:
    """`a`, with NaN wherever `b` has one."""
    return pointwise(lambda a, b: select(tirx.isnan(widen(b)), b, a), result, a=dtype, b=dtype)


def halve(dtype: str, result: str) -> Outputs:
    """Half of `a`, exactly. A value too small for that stays as it is, on its side of 0."""

    def half(a: Expr) -> Expr:
        value = widen(a)
        is_small = magnitude(value) < magnitude(like(value, 2.0**-100))
        return select(is_small, a, cast(dtype, value * like(value, 0.5)))

    return pointwise(half, result, a=dtype)


def relative_spread(dtype: str, result: str) -> Outputs:
    """The coefficient of variation of a standard deviation `a` and a mean `b`."""

    def ratio(a: Expr, b: Expr) -> Expr:
        std, mean = widen(a), widen(b)
        return select(tirx.EQ(mean, like(mean, 0)), like(mean, 0), std / mean)

    return pointwise(ratio, result, a=dtype, b=dtype)


def distance(dtype: str, result: str) -> Outputs:
    """`a - b` for `a >= b`, unsigned so that it always fits."""
    return pointwise(lambda a, b: cast(result, a) - cast(result, b), result, a=dtype, b=dtype)


def convert(dtype: str, result: str) -> Outputs:
    """NumPy's `astype`; between equal types, a copy."""

    def to_result(a: Expr) -> Expr:
        if not is_float(dtype) or "int" not in result:
            return a
        value = widen(a)
        wrapped = cast(result, cast("int64", value))
        if bits(result) < 64:
            return wrapped
        return select(value >= like(value, 2.0**63), cast(result, value), wrapped)

    return pointwise(to_result, result, a=dtype)
