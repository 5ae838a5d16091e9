"""Mathematical constants to many digits, and in parts that floats can hold."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

_ONE = 1 << 1400
"""The precision. Reducing the largest float64 modulo π takes some 1,300 bits."""


def _arctangent(n: int, *, hyperbolic: bool = False) -> Fraction:
    """Of 1 / n, by Gregory's series."""
    total, power, odd, sign = 0, _ONE // n, 1, 1
    while power:
        total += sign * (power // odd)
        power, odd, sign = power // (n * n), odd + 2, sign if hyperbolic else -sign
    return Fraction(total, _ONE)


PI = 16 * _arctangent(5) - 4 * _arctangent(239)
LN2 = 2 * _arctangent(3, hyperbolic=True)
LN10 = 3 * LN2 + 2 * _arctangent(9, hyperbolic=True)


def parts(value: Fraction, lengths: Sequence[int]) -> list[float]:
    """Numbers of so many significant bits each, then what is left. They add up to the value."""
    found = []
    for length in lengths:
        unit = Fraction(2) ** (math.frexp(value)[1] - length)
        part = round(value / unit) * unit
        found.append(float(part))
        value -= part
    return [*found, float(value)]
