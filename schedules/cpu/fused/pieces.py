"""Sharing a long line among tasks, which each store a piece of the outputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ....language.kernel import Reference
from ...builder.formula import Size, ceil_div, most
from ...builder.values import Expr, smaller
from .keeping import CpuProgram
from .tiles import Tiled

_REPEATED_SHARE = 16
"""A piece is so many times as long as the lines that each of the tasks computes whole."""


class Pieces(NamedTuple):
    length: Size
    number: Size

    @staticmethod
    def of(program: CpuProgram, shortest: int) -> Pieces:
        """Unless nothing ties a line's pieces together, only a filter's is cut."""
        if program.is_piecewise:
            return Pieces(shortest, ceil_div(program.longest + 1, shortest))
        if not program.is_filter:
            return Pieces(program.longest, 1)
        length = most(shortest, _REPEATED_SHARE * program.longest_of(program.whole_lines))
        return Pieces(length, ceil_div(program.longest_of(program.graph.outputs) + 1, length))


class InPieces(Tiled):
    """A machine that reads its inputs and writes its outputs where they lie."""

    pieces: Pieces
    piece: Expr
    """The number of the task's own."""

    def _own_span(self, length: Size) -> tuple[Expr, Expr]:
        k, n, size = self.k, self.k.size(length), self.k.size(self.pieces.length)
        first = k.let(smaller(self.piece * size, n))
        return first, k.let(smaller(n - first, size))

    def span(self, length: Size) -> tuple[Expr, Expr]:
        return self._own_span(length) if self.program.is_piecewise else super().span(length)

    def store_lines(self, outputs: Sequence[Reference], names: Sequence[str]) -> None:
        span = self._own_span(self.program.length(outputs[0]))
        targets = dict(zip(outputs, self.targets(outputs, names), strict=True))
        for output in filter(self.joined, outputs):
            self.write(output, targets.pop(output), *span)
        for place in self.sweep(*span) if targets else ():
            values = [self.element(output, place) for output in targets]
            for target, value in zip(targets.values(), values, strict=True):
                target.store(place, value)
