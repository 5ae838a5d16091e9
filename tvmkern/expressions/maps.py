"""Maps: functions of corresponding elements, which share a dtype. Most are NumPy's ufuncs.

Arithmetic is built from nodes, since TVM's operators would fold `x * 0.0` to 0 even for a NaN.
"""

from __future__ import annotations

from collections.abc import Callable

from tvm import tirx

from . import transcendental
from .reducers import GREATEST, LEAST, Order
from .scalars import (
    Expr,
    bits,
    cast,
    dtype_of,
    highest,
    is_float,
    like,
    lowest,
    magnitude,
    select,
    widen,
)

Map = Callable[..., Expr]
"""Takes the elements, and by keyword the `result` dtype, to which its value is then converted."""


def _arithmetic(node: Callable[[Expr, Expr], Expr]) -> Map:
    """Integers wrap. They are unsigned meanwhile, since signed overflow is undefined in kernels."""

    def apply(a: Expr, b: Expr, result: str) -> Expr:
        if is_float(dtype_of(a)):
            return node(widen(a), widen(b))
        word = "uint64" if bits(dtype_of(a)) == 64 else "uint32"
        return node(cast(word, a), cast(word, b))

    return apply


def _widened(function: Callable[..., Expr]) -> Map:
    return lambda *elements, result: function(*map(widen, elements))


add, subtract, multiply = map(_arithmetic, (tirx.Add, tirx.Sub, tirx.Mul))
divide, equal, less, less_equal = map(_widened, (tirx.Div, tirx.EQ, tirx.LT, tirx.LE))
bitwise_and, bitwise_or = map(_widened, (tirx.BitwiseAnd, tirx.BitwiseOr))
minimum, maximum = _widened(LEAST.pick), _widened(GREATEST.pick)
fmin, fmax = (_widened(Order(largest, skip_nan=True).pick) for largest in (False, True))
isnan, sqrt = _widened(tirx.isnan), _widened(tirx.sqrt)
exp, log = _widened(transcendental.exp), _widened(transcendental.log)


def where(condition: Expr, a: Expr, b: Expr, result: str) -> Expr:
    return select(condition, a, b)


def invert(a: Expr, result: str) -> Expr:
    return tirx.Not(a) if result == "bool" else ~a


def negative(a: Expr, result: str) -> Expr:
    if not is_float(result):
        return subtract(like(a, 0), a, result)
    value = widen(a)
    word = tirx.reinterpret(f"int{bits(dtype_of(value))}", value)
    return tirx.reinterpret(dtype_of(value), word ^ lowest(dtype_of(word)))


def absolute(a: Expr, result: str) -> Expr:
    if is_float(result):
        return tirx.reinterpret(dtype_of(widen(a)), magnitude(widen(a)))
    if not result.startswith("int"):
        return a
    return select(a < like(a, 0), cast(result, negative(a, result)), a)


def saturating_add(a: Expr, b: Expr, result: str) -> Expr:
    """Limiting `b` to the room that `a` leaves cannot overflow, at any width."""
    if result.startswith("u"):
        return a + tirx.min(b, ~a)
    zero = like(a, 0)
    floor, ceiling = lowest(result) - tirx.min(a, zero), highest(result) - tirx.max(a, zero)
    return a + tirx.min(tirx.max(b, floor), ceiling)


def saturating_sub(a: Expr, b: Expr, result: str) -> Expr:
    if result.startswith("u"):
        return a - tirx.min(a, b)
    edge = like(a, -1)
    floor, ceiling = tirx.max(a, edge) - highest(result), tirx.min(a, edge) - lowest(result)
    return a - tirx.min(tirx.max(b, floor), ceiling)


def keep_gaps(a: Expr, b: Expr, result: str) -> Expr:
    """`a`, with NaN wherever `b` has one."""
    return select(tirx.isnan(widen(b)), b, a)


def halve(a: Expr, result: str) -> Expr:
    """Half of `a`, exactly. A value too small for that stays as it is, on its side of 0."""
    value = widen(a)
    is_small = magnitude(value) < magnitude(like(value, 2.0**-100))
    return select(is_small, a, cast(result, value * like(value, 0.5)))


def relative_spread(a: Expr, b: Expr, result: str) -> Expr:
    """The coefficient of variation of a standard deviation `a` and a mean `b`."""
    std, mean = widen(a), widen(b)
    return select(tirx.EQ(mean, like(mean, 0)), like(mean, 0), tirx.Div(std, mean))


def distance(a: Expr, b: Expr, result: str) -> Expr:
    """`a - b` for `a >= b`, unsigned so that it always fits."""
    return cast(result, a) - cast(result, b)


def convert(a: Expr, result: str) -> Expr:
    """NumPy's `astype`; between equal types, a copy."""
    if not is_float(dtype_of(a)) or "int" not in result:
        return a
    value = widen(a)
    wrapped = cast(result, cast("int64", value))
    if result != "uint64":
        return wrapped
    return select(value >= like(value, 2.0**63), cast(result, value), wrapped)
