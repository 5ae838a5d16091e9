"""32-bit indices for strips and bands, whose loads need no branch.

A tile overhangs its line, and at the array's ends the array too. Such a load is not skipped: it
reads some other element, and the window puts its identity in that place afterwards.
"""

from __future__ import annotations

from ...builder.formula import INNER, OUTER, Formula, N
from ...builder.values import Expr, cast, smaller
from ..workgroup import Workgroup

_OVERHANG = 2**20
"""More elements than any tile has."""

FITS_32_BITS = (OUTER * N * INNER < 2**32) & (N * INNER < 2**31 - _OVERHANG)
"""Whether an index in the array fits uint32, and one from the start of a line fits int32."""


def clamped(k: Workgroup, index: Expr, count: Formula) -> Expr:
    """A uint32 index, or the last of `count` if it lies outside them.

    One before the start has wrapped round to a huge number, so one minimum serves both ends.
    """
    last = k.size(count - 1, "uint32")
    return cast("int64", smaller(index, last))
