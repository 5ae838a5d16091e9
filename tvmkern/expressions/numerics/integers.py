"""Integer division, shifts and powers, with NumPy's results where C has none.

They compute in words of 32 or 64 bits. Converting the result to a narrower dtype wraps it.
"""

from __future__ import annotations

from ..scalars import bits
from .terms import Term, rarely, select

_USUAL_EXPONENT_BITS = 6
"""With a longer exponent, the power of any base but 0 and ±1 has wrapped."""


def _is_signed(x: Term) -> bool:
    return x.dtype.startswith("int")


def _word(x: Term) -> Term:
    return x if bits(x.dtype) == 64 else x.to("int32" if _is_signed(x) else "uint32")


def _unsigned(x: Term) -> Term:
    return x.to("uint64" if bits(x.dtype) == 64 else "uint32")


def sign(x: Term) -> Term:
    positive = _word(x).minimum(1)
    return positive.maximum(-1) if _is_signed(x) else positive


def _truncated(a: Term, b: Term) -> tuple[Term, Term]:
    """C's quotient and remainder. 1 stands in for 0 and -1, the divisors that may trap."""
    may_trap = (b == 0) | (b == -1) if _is_signed(b) else b == 0
    divisor = select(may_trap, 1, b)
    quotient = a / divisor
    return quotient, a - quotient * divisor


def _is_past(rest: Term, b: Term) -> Term:
    """Whether truncating a signed quotient has rounded it up."""
    return (rest != 0) & ((rest ^ b) < 0)


def fmod(a: Term, b: Term) -> Term:
    return _truncated(_word(a), _word(b))[1]


def remainder(a: Term, b: Term) -> Term:
    rest = fmod(a, b)
    return rest + select(_is_past(rest, _word(b)), _word(b), 0) if _is_signed(a) else rest


def floor_divide(a: Term, b: Term) -> Term:
    a, b = _word(a), _word(b)
    quotient, rest = _truncated(a, b)
    if _is_signed(a):
        negated = (0 - _unsigned(a)).to(a.dtype)
        quotient = select(b == -1, negated, quotient - _is_past(rest, b).to(a.dtype))
    return select(b == 0, 0, quotient)


def left_shift(a: Term, b: Term) -> Term:
    """A count that is negative, or beyond the width, shifts every bit out."""
    width, count = bits(a.dtype), _unsigned(b)
    return select(count < width, _unsigned(a) << (count & (width - 1)), 0)


def right_shift(a: Term, b: Term) -> Term:
    width, count, word = bits(a.dtype), _unsigned(b), _word(a)
    shifted = word >> count.minimum(width - 1).to(word.dtype)
    return shifted if _is_signed(a) else select(count < width, shifted, 0)


def power(a: Term, b: Term) -> Term:
    """By squaring. A negative exponent gives the integer part of the true power."""
    width, base, exponent = bits(a.dtype), _unsigned(a), _unsigned(b)
    steps = max(width // 2, 8)
    products, square = [base.like(1)], base
    for bit in range(steps):
        products.append(products[-1] * select((exponent & (1 << bit)) == 0, 1, square))
        square *= square
    # By now the square is 0, or else 1 + u where u² wraps to 0, so that (1 + u)ⁿ is 1 + n u.
    n = exponent >> steps
    longest = products[-1] * select((square == 0) & (n != 0), 0, n * (square - 1) + 1)
    if _is_signed(b):
        longest = select((b < 0) & (a != 1) & (a != -1), 0, longest)
    is_long = exponent >= 1 << _USUAL_EXPONENT_BITS
    return rarely(is_long, longest, products[_USUAL_EXPONENT_BITS])
