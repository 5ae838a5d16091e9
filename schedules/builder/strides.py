"""Where the elements of a reduction's input lie, over the axes (batch, outer, n, inner)."""

from __future__ import annotations

from dataclasses import dataclass

from .formula import BATCH, INNER, OUTER, Formula, N, Size, choose, symbol
from .kernel import KernelBuilder
from .values import Expr


@dataclass(frozen=True)
class Strides:
    """In elements. An axis of length 1 has the stride that it would have in dense memory."""

    entry: Size
    outer: Size
    position: Size
    column: Size
    is_swapped: Size = 0
    """Whether each element's bytes lie in reverse order. Only a CPU is given such elements."""

    @property
    def has_adjacent_columns(self) -> Formula:
        return Formula("eq", (self.column, 1))

    @property
    def has_whole_slices(self) -> Formula:
        """Whether an entry's `n` rows of `inner` columns fill a stretch of memory."""
        return INNER.equals(self.position) & self.has_adjacent_columns

    @property
    def has_whole_entries(self) -> Formula:
        return self.has_whole_slices & (N * INNER).equals(self.outer)

    def start(self, k: KernelBuilder, entry: Expr, outer: Expr, position: Expr) -> Expr:
        """The place of that position's first column."""
        first = entry * k.size(self.entry) + outer * k.size(self.outer)
        return k.let(first + position * k.size(self.position))


def _given(axis: int, length: Formula, dense: Size) -> Formula:
    return choose(length > 1, symbol(f"x.stride{axis}"), dense)


DENSE = Strides(OUTER * N * INNER, N * INNER, INNER, 1)
STRIDED = Strides(
    _given(3, BATCH, OUTER * N * INNER),
    _given(0, OUTER, N * INNER),
    _given(1, N, INNER),
    _given(2, INNER, 1),
    symbol("swapped"),
)

SUBENTRIES = choose(BATCH > 1, symbol("subentries"), 1)
"""The batch may be two axes. This is the length of the second, which only a CPU takes."""
SUBENTRY_STRIDE = _given(4, SUBENTRIES, 0)
