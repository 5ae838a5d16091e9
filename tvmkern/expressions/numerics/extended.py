"""Numbers with half as many digits again as a float has, for the few steps that need them."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

from .constants import parts
from .floats import bits, format_of
from .terms import Term


def upper_half(x: Term) -> Term:
    """The leading half of its significant bits, so that the product of two such is exact."""
    return (bits(x) & -(1 << (format_of(x).fraction // 2 + 1))).view(x.dtype)


@dataclass(frozen=True)
class Extended:
    """The sum of a `head`, which is an upper half, and a much smaller `tail`."""

    head: Term
    tail: Term

    @staticmethod
    def sum(first: Term, *others: Term) -> Extended:
        """The largest term comes first. Only the last may be an inexact product."""
        head = upper_half(sum(others, first))
        return Extended(head, sum(others, first - head))

    @property
    def rounded(self) -> Term:
        return self.head + self.tail

    def __mul__(self, other: Extended | Fraction) -> Extended:
        if isinstance(other, Fraction):
            halves = parts(other, [(format_of(self.head).fraction + 1) // 2])
            other = Extended(*map(self.head.like, halves))
        small = self.head * other.tail + self.tail * other.rounded
        return Extended.sum(self.head * other.head, small)
