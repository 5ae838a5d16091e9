"""The parts of a float (sign, exponent and significand), and rounding it to an integer."""

from __future__ import annotations

import math
from typing import NamedTuple

from tvm import tirx

from .coefficients import COEFFICIENTS
from .terms import Term, select


class Format(NamedTuple):
    width: int
    fraction: int
    """How many bits follow the significand's leading 1."""
    bias: int

    @property
    def signed(self) -> str:
        return f"int{self.width}"

    @property
    def unsigned(self) -> str:
        return f"uint{self.width}"

    @property
    def infinity(self) -> int:
        """Its bits. Those of a NaN's magnitude are greater."""
        return (2 * self.bias + 1) << self.fraction

    @property
    def rounder(self) -> float:
        """Adding this to a far smaller number rounds that to an integer, in the sum's low bits."""
        return math.ldexp(1.5, self.fraction)


_FORMATS = {"float32": Format(32, 23, 127), "float64": Format(64, 52, 1023)}


def format_of(x: Term) -> Format:
    return _FORMATS[x.dtype]


def polynomial(name: str, x: Term) -> Term:
    """One of `coefficients.py`, by Horner's rule."""
    *lower, highest = COEFFICIENTS[name][x.dtype]
    value = x.like(highest)
    for coefficient in reversed(lower):
        value = value * x + coefficient
    return value


def sqrt(x: Term) -> Term:
    return Term(tirx.sqrt(x.expr))


def is_nan(x: Term) -> Term:
    return Term(tirx.isnan(x.expr))


def clamped(x: Term, low: float, high: float) -> Term:
    """A NaN stays one."""
    above = select(x < low, low, x)
    return select(above > high, high, above)


# Signs


def bits(x: Term) -> Term:
    return x.view(format_of(x).signed)


def magnitude(x: Term) -> Term:
    """The bits without the sign. Tests on them hold even where subnormals are flushed."""
    return bits(x) & ((1 << (format_of(x).width - 1)) - 1)


def absolute(x: Term) -> Term:
    return magnitude(x).view(x.dtype)


def signbit(x: Term) -> Term:
    return bits(x) < 0


def flipped(x: Term, word: Term) -> Term:
    """`-x` where the top bit of a signed integer is set, and `x` elsewhere."""
    return (bits(x) ^ (word & -(1 << (format_of(x).width - 1)))).view(x.dtype)


def copysign(x: Term, sign: Term) -> Term:
    return flipped(absolute(x), bits(sign))


def sign(x: Term) -> Term:
    return select(is_nan(x), x, select(magnitude(x) == 0, 0, copysign(x.like(1), x)))


# Exponents


def power_of_two(x: Term, exponent: Term) -> Term:
    """In the dtype of `x`, of which it must be a normal number."""
    form = format_of(x)
    return ((exponent + form.bias) << form.fraction).view(x.dtype)


def scaled(x: Term, exponent: Term) -> Term:
    """x · 2ⁿ. That power of two may not fit a float, so it comes as two factors."""
    half = exponent >> 1
    return x * power_of_two(x, half) * power_of_two(x, exponent - half)


def decomposed(x: Term, least: float = 1) -> tuple[Term, Term]:
    """m and the integer k for which |x| = m · 2ᵏ, with m from `least` up to twice that."""
    form, word = format_of(x), magnitude(x)
    # A subnormal's bits count its smallest steps, so converting that count normalises it.
    is_subnormal = word < 1 << form.fraction
    normal = select(is_subnormal, bits(word.to(x.dtype)), word)
    m, exponent = decomposed_normal(normal.view(x.dtype), least)
    return m, select(is_subnormal, exponent + (1 - form.bias - form.fraction), exponent)


def decomposed_normal(x: Term, least: float) -> tuple[Term, Term]:
    """As `decomposed`, for a number that is neither negative nor subnormal."""
    form, start = format_of(x), bits(x.like(least))
    offset = bits(x) - start
    m = (offset & ((1 << form.fraction) - 1)) + start
    return m.view(x.dtype), offset >> form.fraction


# Rounding


def rint(x: Term) -> Term:
    """From 2²³ on (2⁵² in float64) floats are integers, so a sum with that is rounded to one."""
    size, integral = absolute(x), 2.0 ** format_of(x).fraction
    return select(size < integral, copysign((size + integral) - integral, x), x)


def floor(x: Term) -> Term:
    nearest = rint(x)
    return select(nearest > x, nearest - 1, nearest)


def ceil(x: Term) -> Term:
    nearest = rint(x)
    return copysign(select(nearest < x, nearest + 1, nearest), x)


def trunc(x: Term) -> Term:
    return copysign(floor(absolute(x)), x)


def rounded_to_odd(x: Term) -> Term:
    """A float64 as a float32 whose last bit is set if it is inexact.

    Rounding that to half precision gives what rounding `x` itself would.
    """
    nearest = x.to("float32")
    error = absolute(nearest.to("float64")) - absolute(x)
    word = bits(nearest)
    return select(error > 0, (word - 1) | 1, select(error < 0, word | 1, word)).view("float32")
