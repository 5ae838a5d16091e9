"""Sines and cosines, and the polar coordinates of a point."""

from __future__ import annotations

import math

from .constants import PI, parts
from .extended import Extended
from .floats import (
    Format,
    absolute,
    bits,
    copysign,
    flipped,
    format_of,
    is_nan,
    magnitude,
    polynomial,
    power_of_two,
    signbit,
    sqrt,
)
from .terms import Term, rarely, select

_SHORT_PARTS = {"float32": [11] * 4, "float64": [33] * 3}
"""The lengths of the leading parts of π/2, in bits. A float's other bits are left for n."""


def sin(x: Term) -> Term:
    return flipped(_sine(absolute(x), 0), bits(x))


def cos(x: Term) -> Term:
    return _sine(absolute(x), 1)


def _sine(x: Term, ahead: int) -> Term:
    """Of x plus so many quarter turns. With x = n π/2 + r, that is ±sin r or ±cos r."""
    form = format_of(x)

    def of(n: Term, r: Term) -> Term:
        quadrant, square = n + ahead if ahead else n, r * r
        sine = r * square * polynomial("sin", square) + r
        cosine = square * polynomial("cos", square) + 1
        chosen = select((quadrant & 1) == 0, sine, cosine)
        return flipped(chosen, (quadrant << (form.width - 2)).to(form.signed))

    limit = 1.5 * 2.0 ** (form.fraction + 1 - _SHORT_PARTS[x.dtype][0])
    return rarely((x > limit) & (x < math.inf), of(*_reduced_huge(x)), of(*_reduced(x)))


def _reduced(x: Term) -> tuple[Term, Term]:
    """n's low bits, and r, by Cody and Waite's method: n π/2 is taken off in exact parts."""
    form = format_of(x)
    total = x * float(2 / PI) + form.rounder
    n, r = total - form.rounder, x
    for part in parts(-PI / 2, _SHORT_PARTS[x.dtype]):
        r = n * part + r
    return total.view(form.unsigned), r


def _reduced_huge(x: Term) -> tuple[Term, Term]:
    """The same by Payne and Hanek's method: x · 2/π modulo 4, in two words of fixed point."""
    form = format_of(x)
    word, width = x.view(form.unsigned), form.width
    significand = (word & ((1 << form.fraction) - 1)) | (1 << form.fraction)
    first, second, third = _digits(form, ((word >> form.fraction) - form.bias) & form.bias)
    middle = significand * second
    low = middle + _high_product(significand, third, width)
    carry = (low < middle).to(form.unsigned)
    high = significand * first + _high_product(significand, second, width) + carry

    n = (high + (1 << (width - 3))) >> (width - 2)
    # The low word counts as signed, so that the two cannot cancel.
    whole = (high - (n << (width - 2)) + (low >> (width - 1))).to(form.signed)
    leading = whole.to(x.dtype)
    lost = (whole - leading.to(form.signed)).to(x.dtype)
    steps = Extended.sum(leading, low.to(form.signed).to(x.dtype) * 2.0**-width + lost)
    return n, (steps * (PI / 2 ** (width - 1))).rounded


def _digits(form: Format, exponent: Term) -> list[Term]:
    """The three words of 2/π that matter at this exponent. Earlier ones give whole turns."""
    width = form.width
    count = (form.bias + 1) // width
    places = (width * (i + 1) - form.fraction - 2 for i in range(count + 3))
    words = [exponent.like(math.floor(2 / PI * 2**place) % 2**width) for place in places]
    while count := count // 2:
        is_further = (exponent & (count * width)) != 0
        words = [select(is_further, b, a) for a, b in zip(words, words[count:], strict=False)]
    shift = exponent & (width - 1)
    return [(words[i] << shift) | (words[i + 1] >> 1 >> (width - 1 - shift)) for i in range(3)]


def _high_product(a: Term, b: Term, width: int) -> Term:
    """The upper word of the product of two unsigned words."""
    half, mask = width // 2, (1 << width // 2) - 1
    a_high, a_low, b_high, b_low = a >> half, a & mask, b >> half, b & mask
    first = a_high * b_low + ((a_low * b_low) >> half)
    second = a_low * b_high + (first & mask)
    return a_high * b_high + (first >> half) + (second >> half)


def _sides(a: Term, b: Term) -> tuple[Term, Term, Term]:
    """The shorter and the longer of |a| and |b|, in units of a power of two near the longer."""
    form = format_of(a)
    shorter, longer = magnitude(a).minimum(magnitude(b)), magnitude(a).maximum(magnitude(b))
    exponent = ((longer >> form.fraction) - form.bias).maximum(1 - form.bias).minimum(form.bias - 1)
    inverse = power_of_two(a, 0 - exponent)
    unit = power_of_two(a, exponent)
    return shorter.view(a.dtype) * inverse, longer.view(a.dtype) * inverse, unit


def hypot(a: Term, b: Term) -> Term:
    shorter, longer, unit = _sides(a, b)
    is_infinite = (shorter == math.inf) | (longer == math.inf)  # even beside a NaN
    return select(is_infinite, math.inf, sqrt(longer * longer + shorter * shorter) * unit)


def arctan2(y: Term, x: Term) -> Term:
    """The angle within the first eighth of a turn, reflected into the point's own."""
    shorter, longer, _ = _sides(y, x)
    slope = select(longer == 0, 0, select(shorter == math.inf, 1, shorter / longer))
    square = slope * slope
    angle = slope * square * polynomial("arctan", square) + slope
    angle = select(magnitude(y) > magnitude(x), math.pi / 2 - angle, angle)
    angle = select(signbit(x), math.pi - angle, angle)
    return select(is_nan(longer), math.nan, copysign(angle, y))
