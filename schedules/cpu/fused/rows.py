"""A task for each line, with vectors along it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...builder.formula import OUTER, Size
from ...builder.kernel import Cell, Cells
from ...builder.values import Expr, cast, select, shuffle, smaller
from ...forms.fold import DEPTH
from ...forms.pointwise import stride
from ...forms.prefix import Scan
from ...fused.evaluator import Line, Place, Read
from ...parameters import Parameters
from ..access import first_lanes
from ..scan import scanned
from ..tasks import CpuDialect, Tasks
from .keeping import CpuProgram
from .pieces import InPieces, Pieces
from .ramps import Ramps
from .scratch import Memory, lanes_for, work

_PIECE = 1 << 15
"""The places of a line that make one task, if nothing ties its pieces together."""


class Rows(Ramps, InPieces):
    def __init__(self, dialect: CpuDialect, program: CpuProgram, p: Parameters) -> None:
        self.sweep_lanes, self._ahead = lanes_for(dialect, program, p), p["prefetch"]
        self.pieces = Pieces.of(program, _PIECE)
        pieces = self.pieces.number
        k = Tasks(dialect, "kept_rows", OUTER * pieces, work(program), self.sweep_lanes)
        super().__init__(k, program)
        self._row, self.piece = k.divide(k.task, pieces)

    def operand(self, name: str, dtype: str, length: Size, *, is_input: bool) -> Line:
        k = self.k
        start = k.let(self._row * k.size(stride(name, 0) if is_input else length))
        return Memory(k, k.buffer(name, dtype), start, 1, False, self._ahead * is_input)

    def prefetch(self, inputs: Sequence[Line], place: Place) -> None:
        for line in inputs:
            if isinstance(line, Memory):
                self.k.prefetch(line.buffer, line.start + place.index, place.lanes, 2 * line.ahead)

    def sweep(self, first: Expr, count: Expr) -> Iterator[Place]:
        k, lanes = self.k, self.sweep_lanes
        left = k.let(count & (lanes - 1))
        stop = k.let(first + count - left)
        with k.loop(first, stop, lanes) as index:
            yield Place(index, 1, lanes)
        with k.when(left > 0):
            yield Place(stop, 1, lanes, first_lanes(k.let(cast("int32", left)), lanes))

    def scan(self, scan: Scan, length: Size, read: Read, target: Line) -> None:
        k, lanes, n = self.k, self.sweep_lanes, self.k.size(length)
        state, (zero,) = Cells(k, scan.empty(k)), scan.prefix.identity(k)
        with k.loop(0, n, DEPTH * lanes) as first:
            before, carry = state.get(), Cell(k, zero)
            for place in self.sweep(first, k.let(smaller(n - first, DEPTH * lanes))):
                inclusive, exclusive = scanned(k, scan, scan.term(k, read(place)))
                own = k.let(select(k.scalar("exclusive", "bool"), exclusive, inclusive))
                target.store(place, scan.output(k, before, scan.prefix.join(k, carry.get(), own)))
                last = k.let(shuffle([inclusive], [lanes - 1]))
                carry.set(scan.prefix.join(k, carry.get(), last))
            state.set(scan.merge(k, before, scan.state_of(k, carry.get())))
