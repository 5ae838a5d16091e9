"""Logarithms. With x = 2ᵏ (1 + f), log x is k log 2 + log(1 + f), and f suits a polynomial."""

from __future__ import annotations

import math
from fractions import Fraction

from .constants import LN2, LN10, parts
from .extended import Extended, upper_half
from .floats import (
    absolute,
    bits,
    decomposed,
    decomposed_normal,
    format_of,
    magnitude,
    polynomial,
    power_of_two,
)
from .terms import Term, select

_LEAST = math.sqrt(0.5)
"""Of 1 + f."""


def _as_float(k: Term, x: Term) -> Term:
    """By way of 32 bits, which more processors can convert."""
    return k.to("int32").to(x.dtype)


def _logarithm(k: Term, f: Term, ln_base: Fraction) -> Term:
    small = f * f * polynomial("log", f) + f
    if ln_base != 1:
        small *= float(1 / ln_base)
    if ln_base == LN2:
        return small + _as_float(k, f)
    high, low = parts(LN2 / ln_base, [format_of(f).fraction - 11])
    count = _as_float(k, f)
    return count * high + (count * low + small)


def _within_domain(x: Term, usual: Term) -> Term:
    """The logarithm of `x`, given what it is if that is positive and finite."""
    form = format_of(x)
    is_usual = x.view(form.unsigned) < form.infinity
    special = select(bits(x) < 0, math.nan, x)
    return select(magnitude(x) == 0, -math.inf, select(is_usual, usual, special))


def _log(x: Term, ln_base: Fraction) -> Term:
    m, k = decomposed(x, _LEAST)
    return _within_domain(x, _logarithm(k, m - 1, ln_base))


def log(x: Term) -> Term:
    return _log(x, Fraction(1))


def log2(x: Term) -> Term:
    return _log(x, LN2)


def log10(x: Term) -> Term:
    return _log(x, LN10)


def log1p(x: Term) -> Term:
    """What rounding takes from 1 + x is given back to f."""
    total = x + 1
    m, k = decomposed_normal(absolute(total), _LEAST)
    lost = (x - (total - 1)) * power_of_two(x, 0 - k.minimum(format_of(x).bias - 1))
    usual = _logarithm(k, (m - 1) + lost, Fraction(1))
    return select(total == 1, x, _within_domain(total, usual))


def extended_log2(x: Term) -> Extended:
    """Of |x|, if that is positive and finite.

    With s = f / (2 + f), log(1 + f) is 2 artanh s, which is ⅔ s (3 + s² + ⅗ s⁴ + …).
    """
    m, k = decomposed(x, _LEAST)
    f = m - 1
    divisor, inverse = Extended.sum(x.like(2), f), 1 / (f + 2)
    head = upper_half(f * inverse)
    s = Extended(head, ((f - head * divisor.head) - head * divisor.tail) * inverse)
    square = s.rounded * s.rounded
    rest = square * square * polynomial("artanh", square) + s.tail * (s.rounded + head)
    log2_m = s * Extended.sum(x.like(3), head * head, rest) * (2 / (3 * LN2))
    return Extended.sum(_as_float(k, x), log2_m.head, log2_m.tail)
