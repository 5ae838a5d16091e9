"""Writing out a line a tile at a time, so that a filter or a concatenation needs no test by lane.

A concatenation is written part by part. A filter first writes the stretch that it reads to a tile,
and a map does the same with any of the two that it reads.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from ....language.kernel import Reference
from ...builder.formula import Size, least
from ...builder.values import Expr, both, const, itemsize, larger, smaller
from ...fused.evaluator import Line, Place, Read
from ...fused.stages import Stage
from ...fused.taps import Taps
from ..tasks import Tasks
from .folds import Folding
from .keeping import CpuProgram
from .scratch import Memory

_TOTALS = 8
"""The vector registers that hold a block's sums."""
_TILE = 1 << 13
"""In bytes, without what a filter reads beyond it."""
_LEAST_TILE = 128
"""In places."""


@dataclass(frozen=True)
class _Shifted:
    """A line from its place `start` on."""

    k: Tasks
    line: Line
    start: Expr

    def _moved(self, place: Place) -> Place:
        return Place(self.k.let(place.index + self.start), place.step, place.lanes, place.mask)

    def load(self, place: Place) -> Expr:
        return self.line.load(self._moved(place))

    def store(self, place: Place, value: Expr) -> None:
        self.line.store(self._moved(place), value)


class Tiled(Folding):
    program: CpuProgram

    def __init__(self, k: Tasks, program: CpuProgram) -> None:
        super().__init__(k, program)
        self._tiles = 0

    @property
    def _tile_length(self) -> int:
        return max(_TILE // (self.lanes * max(map(itemsize, self.program.dtypes))), _LEAST_TILE)

    def _keep(self, line: Reference, read: Read) -> None:
        if self._is_pending(line) and self.joined(line):
            target = self.new_line(line)
            self.write(line, target, const(0), self.k.size(self.program.length(line)))
            self.lines[line] = target
        else:
            super()._keep(line, read)

    def prefetch(self, inputs: Sequence[Line], place: Place) -> None:
        """Ask for later elements of a filter's inputs, so that they come while it computes."""

    def write(self, line: Reference, target: Line, first: Expr, count: Expr) -> None:
        """Store so many of a line's places."""
        k, stop = self.k, self.k.let(first + count)
        with k.loop(first, stop, self._tile_length) as start:
            self._write(line, target, start, k.let(smaller(stop - start, self._tile_length)))

    def _is_pending(self, line: Reference) -> bool:
        """Whether it is a line that is yet to be computed, by a map."""
        is_map = self.program.stages[line[0]].kind == "map"
        return is_map and line in self.program.lengths and line not in self.lines

    def joined(self, line: Reference) -> list[Reference]:
        """The filters and concatenations, or slices of such, that a line has at its own places."""
        stage = self.program.stages[line[0]]
        if not self._is_pending(line):
            return []
        if stage.is_shift:
            return [line] if self.joined(stage.row.inputs[0]) else []
        if stage.has_taps or stage.row.op == "concatenate":
            return [line]
        own = (source for source, is_own in stage.reads(stage.outputs[0]) if is_own)
        return [*dict.fromkeys(x for source in own for x in self.joined(source))]

    def _write(self, line: Reference, target: Line, first: Expr, count: Expr) -> None:
        k, stage, joined = self.k, self.program.stages[line[0]], self.joined(line)
        if joined != [line]:
            tiles = {each: self._tile(each, first, count) for each in joined}
            for place in self.sweep(first, count):
                place.known.update({each: tile.load(place) for each, tile in tiles.items()})
                target.store(place, self.element(line, place))
        elif stage.has_taps:
            self._filter(stage, target, first, count)
        elif stage.is_shift:
            start = k.scalar("start" + self.program.graph.scalar_suffix(stage.at), "int64")
            shifted = _Shifted(k, target, k.let(0 - start))
            self._write(stage.row.inputs[0], shifted, k.let(first + start), count)
        else:
            start = const(0)
            for part in stage.row.inputs:
                n = k.size(self.program.length(part) if part in self.program.lengths else 1)
                low, high = (
                    k.let(larger(smaller(x - start, n), 0)) for x in (first, first + count)
                )
                with k.when(low < high):
                    self._write(part, _Shifted(k, target, start), low, k.let(high - low))
                start = k.let(start + n)

    def _tile(self, line: Reference, first: Expr, count: Expr) -> Line:
        """Those places of a line, in scratch memory."""
        k, program, dtype = self.k, self.program, self.dtype_of(line)
        weights = (x.row.inputs[1] for x in program.stages if x.has_taps)
        reach: Size = sum(program.length(x) for x in weights if x in program.lengths)
        places = least(program.longest, self._tile_length + reach)
        self._tiles += 1
        scratch = k.scratch(f"stretch_{self._tiles}", dtype, self.capacity(places))
        tile = Memory(k, scratch.memory, k.let(scratch.start - first * self.lanes), self.lanes)
        self._write(line, tile, first, count)
        return tile

    def _streamed(self, line: Reference) -> list[Reference]:
        """The inputs that a tile of a line comes from."""
        stage = self.program.stages[line[0]]
        if not self._is_pending(line) or stage.row.op == "take":
            return [line] if line in self.program.inputs and line in self.lines else []
        sources = stage.row.inputs[: 1 if stage.has_taps else None]
        return [*dict.fromkeys(x for source in sources for x in self._streamed(source))]

    def _filter(self, stage: Stage, target: Line, first: Expr, count: Expr) -> None:
        k, taps, (source, weights) = self.k, Taps(self.k, stage), stage.row.inputs
        x = self.lines.get(source)
        if isinstance(x, Memory):
            x = replace(x, ahead=0)
        else:
            x = self._tile(source, first, k.let(count + k.size(taps.count - 1)))

        inputs = [self.lines[each] for each in self._streamed(source)]

        def store(places: Sequence[Place], *, all_count: bool) -> None:
            values = taps.at(places, x.load, partial(self.element, weights), all_count=all_count)
            for place, value in zip(places, values, strict=True):
                self.prefetch(inputs, place)
                target.store(place, value)

        lanes, spacing = self.sweep_lanes, self.sweep_lanes // self.lanes
        members = max(k.dialect.lanes(stage.row.dtype, _TOTALS) // lanes, 1)
        size, stop = members * spacing, k.let(first + count)
        with k.loop(first, stop, size) as start:
            block = k.let(smaller(start, stop - size))  # the last one steps back
            with k.when(both(block >= first, taps.all_count(block, block + (size - 1)))):
                starts = (k.let(block + i * spacing) for i in range(members))
                store([Place(at, int(spacing > 1), lanes) for at in starts], all_count=True)
            with k.otherwise():
                for place in self.sweep(start, k.let(smaller(stop - start, size))):
                    last = smaller(place.index + spacing, stop) - 1
                    with k.when(taps.all_count(place.index, last)):
                        store([place], all_count=True)
                    with k.otherwise():
                        store([place], all_count=False)
