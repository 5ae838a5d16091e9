"""Powers of floats."""

from __future__ import annotations

import math

from .constants import LN2
from .exponentials import Exponent, exponent_limit
from .extended import Extended
from .floats import (
    absolute,
    bits,
    clamped,
    flipped,
    format_of,
    is_nan,
    magnitude,
    polynomial,
    rint,
    signbit,
    sqrt,
)
from .logarithms import extended_log2
from .terms import Term, rarely, select


def _positive_power(x: Term, y: Term) -> Term:
    """2 to the power y log₂|x|. That product's integer part takes bits, so it is extended."""
    huge = 2.0 ** (format_of(x).fraction + 13)  # takes even the neighbours of 1 out of range
    exponent = extended_log2(x) * Extended.sum(clamped(y, -huge, huge))
    limit = exponent_limit(x)
    k = Exponent.nearest(clamped(exponent.rounded, -limit, limit))
    r = Extended.sum(exponent.head - k.value, exponent.tail) * LN2
    # The sum is all but correctly rounded, so a power that a float can hold comes out exactly.
    leading = r.head + 1
    lost = (1 - leading) + r.head
    rest = r.rounded * r.rounded * polynomial("expm1", r.rounded) + (r.tail + lost)
    return k.scale(select(absolute(exponent.rounded) > limit, 1, leading + rest))


def power(x: Term, y: Term) -> Term:
    """With the special cases of C's `pow`."""
    is_zero, is_infinite = magnitude(x) == 0, magnitude(x) == format_of(x).infinity
    is_extreme = is_zero | is_infinite
    grows = (is_zero & signbit(y)) | (is_infinite & ~signbit(y))
    size = select(is_extreme, select(grows, math.inf, x.like(0)), _positive_power(x, y))

    is_integer = magnitude(rint(y)) == magnitude(y)
    is_odd = is_integer & (rint(y * 0.5) != y * 0.5)
    signed = select(is_odd, flipped(size, bits(x)), size)
    is_complex = signbit(x) & ~is_extreme & ~is_integer
    found = select(is_complex | is_nan(x) | is_nan(y), math.nan, signed)
    return select((magnitude(y) == 0) | (x == 1), 1, found)


def scalar_power(x: Term, y: Term) -> Term:
    """For one exponent that is given at run time. NumPy has shortcuts for these four."""
    found = select(y == 1, x, x * x)
    found = rarely(y == 0.5, sqrt(x), rarely(y == -1, 1 / x, found))
    return rarely((y != 1) & (y != 2) & (y != 0.5) & (y != -1), power(x, y), found)
