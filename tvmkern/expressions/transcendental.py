"""`exp` and `log` from arithmetic alone, so that they vectorise and need no target's library."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tvm import tirx

from .scalars import Expr, bits, cast, dtype_of, highest, like, lowest, magnitude, nan, select


class _Format(NamedTuple):
    fraction_bits: int
    bias: int
    ln2: tuple[float, float]
    """In two parts. The first is so short that its product with any exponent is exact."""
    exp_terms: int
    log_terms: int


_FORMATS = {
    "float32": _Format(23, 127, (0.693359375, -2.1219444005469057e-4), 8, 5),
    "float64": _Format(52, 1023, (0.6931471803691238, 1.9082149292705877e-10), 14, 11),
}


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """By Horner's rule; the constant term comes first."""
    value = like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = value * x + like(x, coefficient)
    return value


def _power_of_two(dtype: str, exponent: Expr) -> Expr:
    form = _FORMATS[dtype]
    biased = cast(f"int{bits(dtype)}", exponent + form.bias)
    return tirx.reinterpret(dtype, biased << like(biased, form.fraction_bits))


def exp(x: Expr) -> Expr:
    """2ᵏ · exp(r), where x = k ln 2 + r and r is small enough for Taylor's series."""
    dtype, form = dtype_of(x), _FORMATS[dtype_of(x)]
    limit = (form.bias + form.fraction_bits + 8) * math.log(2)  # beyond it lie 0 and infinity
    bounded = select(x > like(x, -limit), x, like(x, -limit))
    bounded = select(bounded < like(x, limit), bounded, like(x, limit))
    half = select(bounded < like(x, 0), like(x, -0.5), like(x, 0.5))
    k = cast("int32", bounded * like(x, 1 / math.log(2)) + half)
    r = (bounded - cast(dtype, k) * like(x, form.ln2[0])) - cast(dtype, k) * like(x, form.ln2[1])
    series = _polynomial(r, [1 / math.factorial(i) for i in range(form.exp_terms)])
    # 2ᵏ itself may not fit, so it comes as two factors.
    scaled = series * _power_of_two(dtype, k >> 1) * _power_of_two(dtype, k - (k >> 1))
    return select(tirx.isnan(x), x, scaled)


def log(x: Expr) -> Expr:
    """k ln 2 + 2 artanh((m - 1) / (m + 1)), where x = 2ᵏ m and m lies between √½ and √2."""
    dtype, form = dtype_of(x), _FORMATS[dtype_of(x)]
    word = magnitude(x)
    shift, unit = like(word, form.fraction_bits), like(word, 1 << form.fraction_bits)
    # A subnormal's bits count its smallest steps, so converting that count normalises it.
    is_subnormal = word < unit
    normal = select(is_subnormal, magnitude(cast(dtype, word)), word)
    steps = select(is_subnormal, like(word, 1 - form.bias - form.fraction_bits), like(word, 0))
    exponent = (normal - magnitude(like(x, math.sqrt(0.5)))) >> shift
    m = tirx.reinterpret(dtype, normal - exponent * unit)
    k = cast(dtype, cast("int32", exponent + steps))

    f = m - like(x, 1)
    s = f / (f + like(x, 2))
    tail = s * s * _polynomial(s * s, [2 / (2 * i + 3) for i in range(form.log_terms - 1)])
    log_m = f - s * (f - tail)  # since 2s = f - sf, the leading term is exact
    usual = k * like(x, form.ln2[0]) + (log_m + k * like(x, form.ln2[1]))

    is_negative = tirx.reinterpret(dtype_of(word), x) < like(word, 0)
    special = select(is_negative, nan(dtype), select(word < magnitude(highest(dtype)), usual, x))
    return select(tirx.EQ(word, like(word, 0)), lowest(dtype), special)
