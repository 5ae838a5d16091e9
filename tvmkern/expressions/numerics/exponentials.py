"""Exponentials. With x = k ln 2 + r, eˣ is 2ᵏ eʳ, and r is small enough for a polynomial."""

from __future__ import annotations

import math
from typing import NamedTuple

from .constants import LN2, parts
from .floats import absolute, clamped, copysign, format_of, polynomial
from .terms import Term, select


class Exponent(NamedTuple):
    """An integer k, as a float, and as k plus twice the bias in the low bits of a word."""

    value: Term
    word: Term

    @staticmethod
    def nearest(x: Term) -> Exponent:
        form = format_of(x)
        rounder = form.rounder + 2 * form.bias
        total = x + rounder
        return Exponent(total - rounder, total.view(form.unsigned))

    def scale(self, x: Term) -> Term:
        """x · 2ᵏ. That power of two may not fit a float, so it comes as two factors."""
        form = format_of(x)
        first = (self.word << (form.fraction - 1)) & form.infinity
        second = (self.word << form.fraction) - first
        return x * first.view(x.dtype) * second.view(x.dtype)


def exponent_limit(x: Term) -> int:
    """2 to this power is infinite, and to its negative 0."""
    form = format_of(x)
    return form.bias + form.fraction + 2


def _reduced(x: Term) -> tuple[Exponent, Term, Term]:
    """k, and two terms whose sum is r. The first is exact."""
    high, low = parts(-LN2, [format_of(x).fraction - 11])
    k = Exponent.nearest(x * float(1 / LN2))
    return k, k.value * high + x, k.value * low


def exp(x: Term) -> Term:
    limit = exponent_limit(x) * math.log(2)
    k, high, low = _reduced(clamped(x, -limit, limit))
    r = low + high
    return k.scale(polynomial("exp", r) * r + 1)


def exp2(x: Term) -> Term:
    bounded = clamped(x, -exponent_limit(x), exponent_limit(x))
    k = Exponent.nearest(bounded)
    r = (bounded - k.value) * math.log(2)
    return k.scale(polynomial("exp", r) * r + 1)


def _expm1(x: Term) -> Term:
    """2ᵏ (eʳ - 1) + (2ᵏ - 1). Its half is computed first, since 2ᵏ alone may overflow."""
    form = format_of(x)
    k, high, low = _reduced(x)
    r = low + high
    small = high + (r * r * polynomial("expm1", r) + low)
    half = ((k.word - (form.bias + 1)) << form.fraction).view(x.dtype)
    return (half * small + (half - 0.5)) * 2


def _is_tiny(x: Term) -> Term:
    """Whether x + x² rounds to x."""
    return absolute(x) < 2.0 ** -(format_of(x).fraction + 2)


def expm1(x: Term) -> Term:
    form = format_of(x)
    bounded = clamped(x, -form.fraction, (form.bias + 1.25) * math.log(2))
    return select(_is_tiny(x), x, _expm1(bounded))


def tanh(x: Term) -> Term:
    """(e²ˣ - 1) / (e²ˣ + 1)."""
    doubled, limit = absolute(x) * 2, format_of(x).fraction
    grown = _expm1(select(doubled > limit, limit, doubled))
    return select(_is_tiny(x), x, copysign(grown / (grown + 2), x))
