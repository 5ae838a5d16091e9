"""Sums that many threads add to in any order, and that still have the same bits every time.

A sum is an integer of several 32-bit words, since integers add exactly. Floats are first scaled by
the largest exponent among that sum's own terms, so a sum of small terms is as accurate as any.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tvm import tirx

from ..builder.formula import Size, log2_up
from ..builder.kernel import Buffer
from ..builder.values import (
    Expr,
    both,
    cast,
    const,
    equal,
    itemsize,
    larger,
    nonzero,
    reinterpret,
    select,
    smaller,
    unsigned,
)
from .workgroup import Workgroup


@dataclass(frozen=True)
class Words:
    """Where one sum lies: its words from the lowest up, and for floats then its scale."""

    buffer: Buffer
    first: Expr
    stride: Expr | int = 1

    def index(self, word: int) -> Expr:
        return self.first + word * self.stride

    def __getitem__(self, word: int) -> Expr:
        return self.buffer[self.index(word)]


def add(k: Workgroup, to: Words, digits: Sequence[Expr], is_negative: Expr | None = None) -> None:
    """Add a magnitude, or subtract it. A word that would not change is not touched."""
    carry = k.array("uint32", 1)
    carry[0] = const(0, "uint32")
    for place, digit in enumerate(digits):
        amount = k.let(digit + carry[0])
        carry[0] = cast("uint32", amount < digit)
        with k.when(nonzero(amount)):
            change = amount if is_negative is None else select(is_negative, ~amount + 1, amount)
            old = k.atomic_add(to.buffer, to.index(place), k.let(change))
            wraps = k.let(old + amount) < old
            carry[0] = cast(
                "uint32", wraps if is_negative is None else select(is_negative, old < amount, wraps)
            )


def carried(k: Workgroup, totals: Sequence[Expr]) -> list[Expr]:
    """The words of a number whose every word has been summed apart, in 64 bits."""
    words, carry = [], const(0, "uint64")
    for total in totals:
        total = k.let(total + carry)
        words.append(k.let(cast("uint32", total)))
        carry = k.let(total >> 32)
    return words


class Integers:
    """Sums of uint64, which wrap."""

    words = pitch = 2

    def add(self, k: Workgroup, to: Words, term: Expr) -> None:
        add(k, to, [k.let(cast("uint32", term)), k.let(cast("uint32", term >> 32))])

    def value(self, k: Workgroup, of: Words) -> Expr:
        return cast("uint64", of[0]) | (cast("uint64", of[1]) << 32)


class Floats:
    """Sums of up to `terms` floats. Their words leave room for the carries and the sign.

    A term's scale is its biased exponent; the two above infinity's stand for -inf and for NaN. A
    sum's scale is the largest of its terms'. A sum that is not finite counts its terms of +inf.
    """

    def __init__(self, dtype: str, terms: Size) -> None:
        self._dtype, self._word, self._fraction = dtype, unsigned(dtype), np.finfo(dtype).nmant
        self._infinite = 2 * int(np.finfo(dtype).maxexp) - 1
        self.words = 2 + itemsize(dtype) // 4
        self.pitch = self.words + 1
        self._bits = 32 * self.words - 1 - log2_up(terms + 1)
        """Of the largest term, as an integer."""

    def _parts(self, k: Workgroup, term: Expr) -> tuple[Expr, Expr, Expr]:
        """Whether it is negative, its biased exponent and its fraction."""
        bits = k.let(reinterpret(self._word, k.let(term)))
        upper = k.let(cast("int32", bits >> self._fraction))
        fraction = k.let(cast("uint64", bits & const((1 << self._fraction) - 1, self._word)))
        return k.let(upper > self._infinite), k.let(upper & self._infinite), fraction

    def scale(self, k: Workgroup, term: Expr) -> Expr:
        is_negative, exponent, fraction = self._parts(k, term)
        beyond = select(nonzero(fraction), 2, cast("int32", is_negative))
        return k.let(cast("uint32", exponent + select(equal(exponent, self._infinite), beyond, 0)))

    def raise_scale(self, k: Workgroup, of: Words, scale: Expr) -> None:
        k.atomic_max(of.buffer, of.index(self.words), scale)

    def add(self, k: Workgroup, to: Words, term: Expr) -> None:
        is_negative, exponent, fraction = self._parts(k, term)
        scale = k.let(cast("int32", to[self.words]))
        is_finite = k.let(scale < self._infinite)
        significand = fraction | (cast("uint64", exponent > 0) << self._fraction)
        is_counted = both(equal(exponent, self._infinite), tirx.Not(is_negative))
        significand = k.let(select(is_finite, significand, cast("uint64", is_counted)))
        below = larger(scale, 1) - larger(exponent, 1)
        shift = k.let(select(is_finite, k.small(self._bits - self._fraction - 1) - below, 0))
        digits = [_digit(k, significand, k.let(32 * place - shift)) for place in range(self.words)]
        add(k, to, digits, is_negative)

    def value(self, k: Workgroup, of: Words) -> Expr:
        words, scale = [of[i] for i in range(self.words)], k.let(cast("int32", of[self.words]))
        is_negative = k.let(nonzero(words[-1] >> 31))
        flipped = [cast("uint64", k.let(select(is_negative, ~word, word))) for word in words]
        flipped[0] += cast("uint64", is_negative)
        total, *higher = (k.let(cast(self._dtype, word)) for word in carried(k, flipped))
        for place, word in enumerate(higher, 1):
            total = k.let(total + word * self._power(k, const(32 * place, "int32")))
        is_counted = k.let(total > const(0, self._dtype))
        # One power of two could lie outside the type's range, so it is scaled by two.
        exponent = k.let(larger(scale, 1) - k.small(self._bits + self._infinite // 2 - 1))
        for part in (exponent >> 1, exponent - (exponent >> 1)):
            total = k.let(total * self._power(k, k.let(part)))

        is_nan = tirx.any(scale > self._infinite + 1, both(scale > self._infinite, is_counted))
        special = const(self._infinite << self._fraction, self._word)
        special |= cast(self._word, is_nan) << (self._fraction - 1)
        is_finite = k.let(scale < self._infinite)
        bits = k.let(select(is_finite, reinterpret(self._word, total), special))
        is_below = select(is_finite, is_negative, both(scale > self._infinite, tirx.Not(is_nan)))
        sign = cast(self._word, is_below) << (8 * itemsize(self._dtype) - 1)
        return reinterpret(self._dtype, k.let(bits | sign))

    def _power(self, k: Workgroup, exponent: Expr) -> Expr:
        biased = cast(self._word, exponent + self._infinite // 2)
        return k.let(reinterpret(self._dtype, k.let(biased << self._fraction)))


def _digit(k: Workgroup, significand: Expr, start: Expr) -> Expr:
    """Its 32 bits from bit `start` up, which may be negative."""
    down, up = (cast("uint64", k.let(smaller(larger(each, 0), 63))) for each in (start, -start))
    return k.let(cast("uint32", (significand >> down) << up))
