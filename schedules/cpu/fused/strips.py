"""Filters down columns. A task takes a piece of a strip of them, and reads its inputs in place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...builder.access import Address
from ...builder.formula import INNER, OUTER, Formula, Size, ceil_div
from ...builder.kernel import Buffer
from ...builder.values import Expr, const, equal, lanes_of, ramp, smaller, splat
from ...fused.evaluator import Line, Place
from ...fused.machine import line_strides
from ..access import Access
from ..tasks import CpuDialect, Tasks
from .interleaved import TASKS_AHEAD, SideBySide
from .keeping import CpuProgram
from .pieces import InPieces, Pieces
from .scratch import work

_VECTORS, _MOST_LANES = 4, 64
"""The width of a strip."""
_PIECE = 128
_LONGEST_HELD = 512
"""It bounds a thread's scratch memory."""


@dataclass(frozen=True)
class _Strip:
    """The task's columns of an input or output."""

    k: Tasks
    buffer: Buffer
    start: Expr
    along: Expr
    across: Size
    lanes: int

    def load(self, place: Place) -> Expr:
        k, lanes = self.k, self.lanes
        if lanes_of(place.index) == 1:
            return Access(k, lanes).load(self.buffer, Address(self._first(place), self.across))
        start, along, across = (
            splat(x, lanes) for x in (self.start, self.along, k.size(self.across))
        )
        index = start + place.index * along + ramp(const(0), lanes) * across
        return Access(k, lanes).load(self.buffer, Address(k.let(index)))

    def store(self, place: Place, value: Expr) -> None:
        self.prefetch(place)
        self.buffer[self._first(place)] = splat(value, self.lanes)

    def prefetch(self, place: Place) -> None:
        """A later task's elements, since the hardware does not follow so many rows."""
        with self.k.when(equal(self.k.size(self.across), 1)):
            self.k.prefetch_far(
                self.buffer, self._first(place) + TASKS_AHEAD * self.lanes, self.lanes
            )

    def _first(self, place: Place) -> Expr:
        return self.k.let(self.start + place.index * self.along)


class Strips(SideBySide, InPieces):
    """The last strip steps back over columns of the one before it."""

    def __init__(self, dialect: CpuDialect, program: CpuProgram) -> None:
        dtypes = (stage.row.dtype for stage in program.stages if stage.has_taps)
        lanes = min(_MOST_LANES, *(dialect.lanes(dtype, _VECTORS) for dtype in dtypes))
        self.lanes = self.sweep_lanes = lanes
        self.pieces, strips = Pieces.of(program, _PIECE), ceil_div(INNER, lanes)
        k = Tasks(dialect, "strips", OUTER * self.pieces.number * strips, work(program), lanes)
        super().__init__(k, program)
        band, strip = k.divide(k.task, strips)
        self._outer, self.piece = k.divide(band, self.pieces.number)
        self._first = k.let(smaller(strip * lanes, k.size(INNER - lanes)))

    @property
    def serves(self) -> Formula:
        return (self.lanes <= INNER) & (self.longest_held <= _LONGEST_HELD)

    def operand(self, name: str, dtype: str, length: Size, *, is_input: bool) -> _Strip:
        k, (outer, along, across) = self.k, line_strides(name, length, is_input=is_input)
        start = k.let(self._outer * k.size(outer) + self._first * k.size(across))
        return _Strip(k, k.buffer(name, dtype), start, k.size(along), across, self.lanes)

    def prefetch(self, inputs: Sequence[Line], place: Place) -> None:
        for line in inputs:
            if isinstance(line, _Strip):
                line.prefetch(place)
