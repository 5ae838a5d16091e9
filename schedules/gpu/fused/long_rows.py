"""Filters along rows that do not fit a tile. A team takes a piece of one, tile by tile."""

from __future__ import annotations

from collections.abc import Sequence

from ....language.kernel import Reference
from ...builder.formula import Size, ceil_div, least, most
from ...builder.kernel import Route
from ...builder.values import Expr, cast, const, equal, larger, smaller
from ...forms.pointwise import every
from ...fused.evaluator import Line, Place
from ...fused.stages import Stage
from ...fused.taps import Taps
from ...parameters import Parameters
from ..workgroup import GpuDialect
from .filters import correlate
from .lines import InSharedMemory, Words
from .pieces import PieceProgram, Summed
from .resident import Filtering, Shape, fitting
from .teams import LINES

_TILES = 8
"""The most in a piece, if each piece must compute short lines first."""
_LEAST_OVER_TAPS = 8
"""A team grows until its tile is so many times as long as the filter."""


def routes(dialect: GpuDialect, program: PieceProgram, p: Parameters) -> list[Route]:
    if not (shape := fitting(dialect, program, p, in_rows=True)):
        return []
    k, serves = _LongRows(dialect, program, shape).kernel()
    fits = most(program.longest_of(program.short_lines), 2 * _reach(program)) <= shape.capacity
    return [Route("long rows", every([program.in_rows, fits, serves]), [k])]


def _reach(program: PieceProgram) -> Size:
    """How far tiles overlap."""
    return program.longest_of(stage.row.inputs[1] for stage in program.filters)


class _LongRows(Filtering):
    program: PieceProgram

    def __init__(self, dialect: GpuDialect, program: PieceProgram, shape: Shape) -> None:
        wanted = most(program.longest_of(program.short_lines), _LEAST_OVER_TAPS * _reach(program))
        longest = least(wanted, shape.capacity)
        self._step = most(shape.team_size(longest) * shape.items - _reach(program), 1)
        tiles = most(ceil_div(program.longest_of(program.graph.outputs), self._step), 1)
        self._pieces = ceil_div(tiles, _TILES if program.short_lines else 1)
        self._tiles_in_piece = ceil_div(tiles, self._pieces)
        super().__init__(dialect, program, shape, True, longest, LINES * self._pieces)

    def begin(self, line: Expr, is_own: Expr | None = None) -> None:
        line, self._piece = self.k.divide_large(line, self._pieces, LINES * self._pieces)
        super().begin(line, is_own)

    def holds(self, line: Reference) -> bool:
        return line in self.program.kept

    @property
    def loads_memory(self) -> bool:
        return self.at == len(self.program.stages) or super().loads_memory

    def _map(self, stage: Stage) -> None:
        if not stage.has_taps:
            super()._map(stage)

    def store_value(self, target: Line, value: Expr) -> None:
        with self.k.when(equal(self._piece, 0)):
            super().store_value(target, value)

    def store_lines(self, outputs: Sequence[Reference], names: Sequence[str]) -> None:
        """Every piece has as many tiles, since all teams must come to every barrier."""
        k, program, step = self.k, self.program, self.k.size(self._step)
        length, tiles = program.length(outputs[0]), k.size(self._tiles_in_piece)
        targets = self.targets(outputs, names)
        found = [Words.local(k, self.dtype_of(each), self.items) for each in outputs]
        with self.counted(self._tiles_in_piece), k.loop(0, tiles) as number:
            first = k.let((self._piece * tiles + number) * step)
            count = self._within(k.size(length) - first, step)
            sums = {
                stage.result: self._sums(stage, k.let(first + program.distance(k, stage)), count)
                for stage in program.filters_of(outputs[0])
            }
            for place in self.places(first, count, loads=True):
                self.lines |= {line: Summed(values[place.item]) for line, values in sums.items()}
                for values, value in zip(found, self._elements(outputs, place), strict=True):
                    values[place.item] = value
            for place in self.places(first, count, loads=False):
                for target, values in zip(targets, found, strict=True):
                    target.store(place, values[place.item])

    def _within(self, count: Expr, limit: Expr) -> Expr:
        return self.k.let(cast("int32", larger(smaller(count, limit), 0)))

    def _sums(self, stage: Stage, first: Expr, count: Expr) -> Words:
        """This thread's share of so many places of a filter."""
        k, program, taps = self.k, self.program, Taps(self.k, stage)
        (source, weights), tile = stage.row.inputs, self.filter_tile(stage)
        read = k.let(cast("int64", count) + k.size(taps.count - 1))
        k.barrier()
        for part, start, length in program.parts(source):
            own = k.let(first - k.size(start))
            skipped = self._within(0 - own, read)
            taken = k.let(self._within(k.size(length) - own, read) - skipped)
            origin, begin = k.let(tile.origin + skipped), k.let(larger(own, 0))
            staged = InSharedMemory(tile.words, lambda: origin)
            for place in self.staging(taken, is_margin=program.is_margin(part, source)):
                pace = place.pace and place.pace._replace(first=k.let(place.pace.first + begin))
                moved = Place(k.let(place.index + begin), mask=place.mask, pace=pace)
                staged.store(place, self.element(part, moved))
        correlate(tile, taps, first, count, lambda tap: self.element(weights, Place(tap)))
        sums = Words.local(k, stage.row.dtype, self.items)
        for place in self.places(const(0), count, loads=True):
            sums[place.item] = InSharedMemory(tile.words, lambda: tile.origin).load(place)
        return sums
