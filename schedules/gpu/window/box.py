"""Moving boxes on a GPU, with all their passes on one tile in shared memory.

A thread walks down a column of the tile, or along a row, and leaves in each place the window that
starts there. So a pass needs no barrier, and results drift by a radius. Nothing need be aligned:
the lanes of a packed word hold different tiles, which lie below one another.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from tvm import te

from ...builder.formula import INNER, OUTER, N, ceil_div, most
from ...builder.kernel import Route
from ...builder.values import (
    Expr,
    both,
    cast,
    const,
    itemsize,
    larger,
    mod,
    select,
    smaller,
    unsigned,
)
from ...builder.van_herk import neighbouring_windows
from ...forms.boxes import COLUMN_RADIUS, Boxes
from ...forms.stages import ReduceStage
from ...forms.windows import RADIUS, Check
from ...parameters import Parameters, Settings
from ..workgroup import GpuDialect, Workgroup
from .indices import FITS_32_BITS, clamped
from .words import densest, packed_lanes, staged_type

_AT_ONCE = (15, 7, 3)
"""Windows. A pass takes the most that its window's length allows."""
_LEAST_YIELD = 35
"""The percentage of a tile that must be results. At 55%, an H100 takes under half the time of a
launch for each pass; where those catch up is an estimate."""

Put = Callable[[Expr, Sequence[Expr], "Expr | None"], None]
"""Takes a place in a line, the words from there on, and how many count, if not all."""


class _Line(NamedTuple):
    """A row or a column of the tile."""

    start: Expr
    step: int

    def slot(self, place: Expr) -> Expr:
        return self.start + place * self.step


def routes(dialect: GpuDialect, outputs: Sequence[te.Tensor], settings: Settings) -> list[Route]:
    tile = _Tile(dialect, Boxes(outputs), settings["tiles"])
    return [Route("tiles", tile.fits, [tile.kernel()])]


class _Tile:
    def __init__(self, dialect: GpuDialect, boxes: Boxes, p: Parameters) -> None:
        threads, lanes = p["threads"], packed_lanes(boxes)
        self._boxes, self._pitch = boxes, threads + 1  # so rows start in different banks
        room = dialect.shared_bytes // itemsize(staged_type(boxes)) // self._pitch
        height = min(p["rows"], threads, room)
        self._batch = min(p["loads"] // lanes, height)
        """How many rows a thread has under way at once."""
        down = ceil_div(N, most(height - boxes.halo, 1))
        across = ceil_div(INNER, most(threads - boxes.column_halo, 1))
        tasks = ceil_div(OUTER * down, lanes) * across
        self.fits = (
            (RADIUS > 0)
            & (COLUMN_RADIUS > 0)
            & (boxes.halo < height)
            & (boxes.column_halo < threads)
            & (_LEAST_YIELD * (N + down * boxes.halo) * across * threads <= 100 * N * INNER)
            & FITS_32_BITS
            & (tasks * lanes < 2**31)
        )

        k = self._k = Workgroup(dialect, "boxes", tasks, threads)
        self._words = densest(k, boxes)
        self._cells = k.array(self._words.dtype, height * self._pitch, "shared")
        self._radius, self._column_radius = k.small(RADIUS), k.small(COLUMN_RADIUS)
        self._n, self._inner = k.small(N), k.small(INNER)
        self._rows, self._columns = k.small(ceil_div(N, down)), k.small(ceil_div(INNER, across))
        """Of a tile's results."""
        group, strip = k.divide(k.task, across)
        self._left = k.let(strip * self._columns)
        self._tops, self._corners = [], []
        """For each lane, its first result's row, and its index in the array."""
        for lane in range(lanes):  # a lane that is left over repeats the last tile
            outer, band = k.divide(smaller(group * lanes + lane, k.small(OUTER * down - 1)), down)
            self._tops.append(k.let(band * self._rows))
            image = cast("uint32", outer) * k.size(N * INNER, "uint32")
            self._corners.append(k.let(image + self._below(self._tops[-1]) + _index(self._left)))

    def _below(self, rows: Expr | int) -> Expr:
        """How many elements further on. It wraps, as indices do."""
        return _index(rows) * self._k.size(INNER, "uint32")

    def kernel(self) -> Workgroup:
        k, words, stages = self._k, self._words, self._boxes.stages
        *first, last = stages
        # What the last stage reads.
        rows = k.let(self._rows + 2 * self._radius)
        columns = k.let(self._columns + 2 * self._column_radius)
        column, row = _Line(k.thread, self._pitch), _Line(k.let(k.thread * self._pitch), 1)

        with k.when(k.thread < self._columns + k.small(self._boxes.column_halo)):
            count = self._load(column)
            for lane, top in enumerate(self._tops):
                self._clip(
                    stages[0], column, count, top - len(stages) * self._radius, self._n, lane
                )
            for stage in first:
                self._walk(stage, column, self._radius, rows, self._in_place(column))
        k.barrier()
        with k.when(k.thread < rows):
            for stage in first:
                as_terms = self._in_place(row, partial(words.term, 1))
                self._walk(stage, row, self._column_radius, columns, as_terms)
                for lane, top in enumerate(self._tops):
                    own = k.let(top - self._radius + k.thread)
                    # A row beyond the image counts as ending before the tile begins.
                    width = select(both(own >= 0, own < self._n), self._inner, -self._column_radius)
                    self._clip(last, row, columns, self._left - self._column_radius, width, lane)
            self._walk(last, row, self._column_radius, self._columns, self._in_place(row))
        k.barrier()
        with k.when(both(k.thread < self._columns, self._left + k.thread < self._inner)):
            self._walk(last, column, self._radius, self._rows, self._to_output())
        return k

    def _load(self, column: _Line) -> Expr:
        """Gives its length. An edge column stands in for those beyond it, which changes none of
        the first extremes. Rows beyond the image hold any other elements."""
        k, boxes, batch = self._k, self._boxes, self._batch
        x, check, stages = k.buffer("x", boxes.dtype), Check(k, boxes), len(boxes.stages)
        own = self._left - stages * self._column_radius + k.thread
        shift = k.let(_index(smaller(larger(own, 0), self._inner - 1) - self._left))
        count = k.let(self._rows + k.small(boxes.halo))
        with k.loop(0, count, batch) as at:
            row = k.let(larger(smaller(at, count - batch), 0))
            offset = k.let(shift + self._below(row - stages * self._radius))
            firsts = [k.let(corner + offset) for corner in self._corners]
            loaded = [
                [x[clamped(k, first + self._below(i), OUTER * N * INNER)] for first in firsts]
                for i in range(batch)
            ]
            for i, values in enumerate(loaded):
                self._cells[column.slot(row) + i * column.step] = self._packed(check, values)
        check.report()
        return count

    def _packed(self, check: Check, values: Sequence[Expr]) -> Expr:
        if len(values) == 1:
            return cast(self._words.dtype, check.term(values[0]))
        bits, width = unsigned(self._boxes.dtype), 32 // len(values)
        fields = (cast("uint32", self._k.let(cast(bits, value))) for value in values)
        shifted = (field << const(i * width, "uint32") for i, field in enumerate(fields))
        return reduce(operator.or_, shifted)

    def _clip(
        self, stage: ReduceStage, line: _Line, count: Expr, first: Expr, length: Expr, lane: int
    ) -> None:
        """Put the identity where a line, which starts at the position `first`, is not in 0 to
        `length`."""
        k = self._k
        for start, stop in ((0, smaller(-first, count)), (larger(length - first, 0), count)):
            with k.loop(start, stop) as place:
                slot = k.let(line.slot(place))
                nothing = self._words.identity(stage)
                self._cells[slot] = self._words.with_lane(self._cells[slot], lane, nothing)

    def _walk(self, stage: ReduceStage, line: _Line, radius: Expr, count: Expr, put: Put) -> None:
        """A line's first `count` windows."""
        k, words = self._k, self._words

        def take(at: Expr, size: int, wanted: Expr | None) -> None:
            first = k.let(line.slot(at))

            def read(offset: Expr) -> list[Expr]:
                return words.open(self._cells[first + offset * line.step])

            found = neighbouring_windows(k, size, radius, read, partial(words.join, stage), wanted)
            put(at, [k.let(words.close(registers)) for registers in found], wanted)

        for size, longer in zip(_AT_ONCE, (2**30, *_AT_ONCE), strict=False):
            with k.when(both(2 * radius + 1 >= size, 2 * radius + 1 < longer)):
                rest = k.let(mod(count, size))
                with k.loop(0, count - rest, size) as at:
                    take(at, size, None)
                with k.when(rest > 0):
                    take(k.let(count - rest), size, rest)

    def _in_place(self, line: _Line, term: Callable[[Expr], Expr] = lambda word: word) -> Put:
        def put(at: Expr, found: Sequence[Expr], wanted: Expr | None) -> None:
            for i, word in enumerate(found):
                with self._k.when(None if wanted is None else wanted > i):
                    self._cells[line.slot(at) + i * line.step] = term(word)

        return put

    def _to_output(self) -> Put:
        k, words, out = self._k, self._words, self._k.buffer("out", self._boxes.result)
        heights = [k.let(smaller(self._n - top, self._rows)) for top in self._tops]

        def put(at: Expr, found: Sequence[Expr], _: Expr | None) -> None:
            for lane, (corner, height) in enumerate(zip(self._corners, heights, strict=True)):
                first, left = k.let(corner + _index(k.thread) + self._below(at)), k.let(height - at)
                for i, word in enumerate(found):
                    value = words.output(words.lane(word, lane), const(0))
                    index = k.let(cast("int64", first + self._below(i)))
                    k.dialect.store_output(k, out, index, k.let(left > i), value)

        return put


def _index(value: Expr | int) -> Expr:
    return cast("uint32", value)
