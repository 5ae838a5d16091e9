"""Maps: functions of corresponding elements, which share a dtype. Most are NumPy's ufuncs.

Arithmetic is built from nodes, since TVM's operators would fold `x * 0.0` to 0 even for a NaN.
"""

from __future__ import annotations

from collections.abc import Callable

from tvm import tirx

from .numerics import exponentials, floats, integers, logarithms, powers, remainders, trigonometry
from .numerics.terms import Term, subroutine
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


def _numeric(on_floats: Callable[..., Term], on_integers: Callable[..., Term] | None = None) -> Map:
    """From functions of `numerics`."""

    def apply(*elements: Expr, result: str) -> Expr:
        function = on_floats if is_float(dtype_of(elements[0])) else on_integers
        if function is None:
            raise TypeError(f"{on_floats.__name__} takes floats, not {dtype_of(elements[0])}")
        return subroutine(function, *map(widen, elements))

    return apply


def _integral(function: Callable[..., Term]) -> Map:
    return lambda *elements, result: subroutine(function, *elements)


add, subtract, multiply = map(_arithmetic, (tirx.Add, tirx.Sub, tirx.Mul))
divide, equal, less, less_equal = map(_widened, (tirx.Div, tirx.EQ, tirx.LT, tirx.LE))
bitwise_and, bitwise_or = map(_widened, (tirx.BitwiseAnd, tirx.BitwiseOr))
bitwise_xor = _widened(tirx.BitwiseXor)
left_shift, right_shift = map(_integral, (integers.left_shift, integers.right_shift))
minimum, maximum = _widened(LEAST.pick), _widened(GREATEST.pick)
fmin, fmax = (_widened(Order(largest, skip_nan=True).pick) for largest in (False, True))
isnan, sqrt = _widened(tirx.isnan), _widened(tirx.sqrt)

sign = _numeric(floats.sign, integers.sign)
signbit, copysign = _numeric(floats.signbit), _numeric(floats.copysign)
floor, ceil, trunc, rint = map(_numeric, (floats.floor, floats.ceil, floats.trunc, floats.rint))
floor_divide = _numeric(remainders.floor_divide, integers.floor_divide)
remainder = _numeric(remainders.remainder, integers.remainder)
fmod = _numeric(remainders.fmod, integers.fmod)
power, scalar_power = _numeric(powers.power, integers.power), _numeric(powers.scalar_power)
exp, exp2 = map(_numeric, (exponentials.exp, exponentials.exp2))
expm1, tanh = map(_numeric, (exponentials.expm1, exponentials.tanh))
log, log1p = map(_numeric, (logarithms.log, logarithms.log1p))
log2, log10 = map(_numeric, (logarithms.log2, logarithms.log10))
sin, cos = map(_numeric, (trigonometry.sin, trigonometry.cos))
arctan2, hypot = map(_numeric, (trigonometry.arctan2, trigonometry.hypot))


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
    least, most = lowest(result) - tirx.min(a, zero), highest(result) - tirx.max(a, zero)
    return a + tirx.min(tirx.max(b, least), most)


def saturating_sub(a: Expr, b: Expr, result: str) -> Expr:
    if result.startswith("u"):
        return a - tirx.min(a, b)
    edge = like(a, -1)
    least, most = tirx.max(a, edge) - highest(result), tirx.min(a, edge) - lowest(result)
    return a - tirx.min(tirx.max(b, least), most)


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
    if (dtype_of(a), result) == ("float64", "float16"):  # kernels round it by way of float32
        return subroutine(floats.rounded_to_odd, a)
    if not is_float(dtype_of(a)) or "int" not in result:
        return a
    value = widen(a)
    wrapped = cast(result, cast("int64", value))
    if result != "uint64":
        return wrapped
    return select(value >= like(value, 2.0**63), cast(result, value), wrapped)
