"""Remainders of floats, which are exact, and the quotients that go with them."""

from __future__ import annotations

import math
from collections.abc import Callable

from .floats import (
    bits,
    copysign,
    decomposed,
    flipped,
    floor,
    format_of,
    magnitude,
    scaled,
)
from .terms import Term, rarely, select


def fmod(a: Term, b: Term) -> Term:
    """With integers p and q, |a| is p · 2ᵈ and |b| is q in some unit; this is p · 2ᵈ modulo q."""
    form = format_of(a)
    (p, a_exponent), (q, b_exponent) = _as_integer(a), _as_integer(b)
    distance, times = (a_exponent - b_exponent).maximum(0), _modular_product(q, a.dtype)

    # 2ᵈ is a shift if it is small. Otherwise it comes from squaring, for each of d's low bits.
    squarings = {32: 4, 64: 6}[form.width]
    factor = 1 << (distance >> squarings)
    for bit in reversed(range(squarings)):
        factor = times(factor, factor * (((distance >> bit) & 1) + 1))
    factor = rarely(distance > form.fraction, factor, 1 << distance.minimum(form.fraction))

    residue = times(p, factor)
    size = scaled(select(residue < 0, residue + q, residue).to(a.dtype), b_exponent)
    found = select(magnitude(a) < magnitude(b), a, flipped(size, bits(a)))
    is_undefined = (magnitude(b) == 0) | (magnitude(b) > form.infinity)
    return select(is_undefined | (magnitude(a) >= form.infinity), math.nan, found)


def _as_integer(x: Term) -> tuple[Term, Term]:
    """The integers p and k for which |x| = p · 2ᵏ, where p has all the bits of a significand."""
    fraction = format_of(x).fraction
    m, exponent = decomposed(x)
    return (bits(m) & ((1 << fraction) - 1)) | (1 << fraction), exponent - fraction


def _modular_product(modulus: Term, dtype: str) -> Callable[[Term, Term], Term]:
    """Multiplication that gives the residue nearest to 0, without dividing integers.

    Floats estimate the quotient to within a few units. What that leaves fits a word, so it does
    not matter that the products wrap. A second estimate takes off those few units.
    """
    inverse, signed = 1 / modulus.to(dtype), modulus.dtype
    unsigned = f"u{signed}"

    def times(a: Term, b: Term) -> Term:
        quotient = (a.to(dtype) * b.to(dtype) * inverse).to(signed)
        wrapped = a.to(unsigned) * b.to(unsigned) - quotient.to(unsigned) * modulus.to(unsigned)
        rest, rounder = wrapped.to(signed), format_of(inverse).rounder
        few = bits(rest.to(dtype) * inverse + rounder) - bits(inverse.like(rounder))
        return rest - few * modulus

    return times


def _is_past(rest: Term, b: Term) -> Term:
    """Whether truncating the quotient has rounded it up."""
    return (magnitude(rest) != 0) & ((bits(rest) ^ bits(b)) < 0)


def remainder(a: Term, b: Term) -> Term:
    """It has the divisor's sign."""
    rest = fmod(a, b)
    return select(_is_past(rest, b), rest + b, copysign(rest, b))


def floor_divide(a: Term, b: Term) -> Term:
    """The quotient that goes with `remainder`, which `floor(a / b)` need not be."""
    rest = fmod(a, b)
    quotient = select(magnitude(b) == 0, a, a - rest) / b
    quotient = select(_is_past(rest, b), quotient - 1, quotient)
    below = floor(quotient)
    nearest = select(quotient - below > 0.5, below + 1, below)
    return select(quotient == 0, flipped(a.like(0), bits(a) ^ bits(b)), nearest)
