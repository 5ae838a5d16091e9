"""Moving boxes on a CPU. A task goes down a strip of an image, and reads each row once.

An opening takes a row across, keeps it in a ring of the last few, and from those takes several rows
down at once. A second ring serves the maximum down, and the maximum across ends in the output.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from tvm import te

from ..builder.formula import (
    INNER,
    OUTER,
    N,
    Size,
    ceil_div,
    clamp,
    most,
    power_of_two,
    round_up,
)
from ..builder.kernel import Cell, Route
from ..builder.values import Expr, const, itemsize, larger, smaller
from ..builder.van_herk import neighbouring_windows
from ..forms.boxes import COLUMN_RADIUS, Boxes
from ..forms.stages import ReduceStage
from ..forms.windows import RADIUS, Check
from ..parameters import Parameters, Settings
from .passes import Passes, Reader
from .tasks import CACHE_LINE, CpuDialect, Scratch, Tasks, spare_bytes, work_for, workers_for

_AT_ONCE = {"tall": 7, "low": 3}
"""Rows. Their suffixes must fit the registers."""
_LOOSE = 8
"""Room for those rows outside the rings, while they are taken across."""
_MOST_LANES = 64
"""An image must be a vector wide, and the planner gives a box those of so many columns."""


def routes(dialect: CpuDialect, outputs: Sequence[te.Tensor], settings: Settings) -> list[Route]:
    boxes, found = Boxes(outputs), []
    for regime, count in _AT_ONCE.items():
        strips = _Strips(dialect, boxes, settings[regime], count)
        when = (count <= 2 * RADIUS + 1) & (strips.lanes <= INNER)
        found.append(Route(regime, when, [strips.kernel()]))
    return found


class _Rows:
    """Scratch memory for `count` rows, a power of two. Later rows replace earlier ones."""

    def __init__(self, k: Tasks, name: str, dtype: str, count: Size, pitch: Size) -> None:
        scratch = k.scratch(name, dtype, count * pitch)
        self._k, self.memory, self._first = k, scratch.memory, scratch.start
        self._mask, self._pitch = k.size(count - 1), k.size(pitch)

    def __getitem__(self, row: Expr) -> Scratch:
        return Scratch(self.memory, self._k.let(self._first + (row & self._mask) * self._pitch))


class _Strips:
    def __init__(self, dialect: CpuDialect, boxes: Boxes, p: Parameters, count: int) -> None:
        self._boxes, self._count, stages = boxes, count, len(boxes.stages)
        size = itemsize(boxes.term_type)
        self.lanes = min(dialect.lanes(boxes.term_type, p["unroll"]), _MOST_LANES)
        strips = most(INNER // most(p["strip"] // size, 2 * boxes.column_halo, self.lanes), 1)
        width = ceil_div(INNER, strips)
        # An odd number of cache lines, so that a ring's rows do not share the cache's sets.
        line = CACHE_LINE // size
        self._pitch = round_up(width + boxes.column_halo + 3 * self.lanes, 2 * line) + line
        kept = power_of_two(2 * RADIUS + 2 * count)
        affordable = spare_bytes(boxes.dtype) // ((stages * kept + _LOOSE) * self._pitch * size)
        work = work_for(affordable, OUTER * N * INNER * size * 8 * stages)
        wanted = ceil_div(4 * workers_for(work) - 3, OUTER * strips)
        height = ceil_div(N, clamp(wanted, 1, N // most(4 * boxes.halo, 32)))
        bands = ceil_div(N, height)
        k = self._k = Tasks(dialect, "boxes", OUTER * bands * strips, work, self.lanes)

        self._n, self._inner = k.size(N), k.size(INNER)
        self._radius, self._column_radius = k.size(RADIUS), k.size(COLUMN_RADIUS)
        self._width = k.size(width)
        rest, strip = k.split(k.task, k.size(strips))
        outer, band = k.split(rest, k.size(bands))
        self._image = k.let(outer * self._n * self._inner)
        self._left = k.let(smaller(strip * self._width, self._inner - self._width))
        self._top = k.let(band * k.size(height))
        self._bottom = k.let(smaller(self._top + k.size(height), self._n))
        self._starts = k.scratch("starts", "int64", count + 2 * RADIUS)
        rows = {"loose": _LOOSE} | {f"ring{index}": kept for index in range(stages)}
        self._loose, *self._rings = (
            _Rows(k, name, boxes.term_type, each, self._pitch) for name, each in rows.items()
        )

    def kernel(self) -> Tasks:
        k, boxes, count, radius = self._k, self._boxes, self._count, self._radius
        check, last = Check(k, boxes, self.lanes), boxes.stages[-1]
        # For each ring, the first row that it does not have yet.
        nexts = [
            Cell(k, k.let(larger(self._top - reach * radius, 0)))
            for reach in range(len(boxes.stages), 0, -1)
        ]

        def missing(ring: int, row: Expr, step: int) -> Iterator[Expr]:
            """Visit the rows that a ring lacks for the windows round those from `row` on."""
            with k.repeat_while(nexts[ring], k.let(smaller(row + count + radius, self._n))) as each:
                yield each
                nexts[ring].set(each + step)

        with k.loop(self._top, self._bottom, count) as top:
            if len(boxes.stages) == 1:
                for row in missing(0, top, 1):
                    self._load(check, row, self._rings[0][row], self._column_radius)
            else:
                for first in missing(1, top, count):
                    for row in missing(0, first, 1):
                        self._first_across(check, row)
                    self._down(0, first, self._rings[1], lambda x: boxes.term(k, x, 1))
            self._down(len(boxes.stages) - 1, top, self._loose, lambda x: x)
            with k.loop(top, smaller(top + count, self._bottom)) as row:
                self._store(row, self._across(last, self._loose[row], self._column_radius))
        check.report()
        return k

    def _bounds(self, margin: Expr) -> tuple[Expr, Expr]:
        """With `margin` more on both sides of the strip, the slots that lie in the image."""
        k, origin = self._k, self._left - margin
        return k.let(larger(-origin, 0)), k.let(
            smaller(self._width + 2 * margin, self._inner - origin)
        )

    def _vectors(self, start: Expr, stop: Expr) -> Iterator[Expr]:
        """The last steps back."""
        with self._k.loop(start, stop, self.lanes) as slot:
            yield self._k.let(smaller(slot, stop - self.lanes))

    def _load(self, check: Check, row: Expr, target: Scratch, margin: Expr) -> None:
        k, x = self._k, self._k.buffer("x", self._boxes.dtype)
        first = k.let(self._image + row * self._inner + self._left - margin)
        for slot in self._vectors(*self._bounds(margin)):
            k.prefetch_far(x, first + slot + self._count * self._inner, self.lanes)
            target[slot] = check.term(x.load(first + slot, self.lanes))

    def _first_across(self, check: Check, row: Expr) -> None:
        k, margin = self._k, self._k.let(2 * self._column_radius)
        loaded, target = self._loose[const(0)], self._rings[0][row]
        self._load(check, row, loaded, margin)
        read = self._across(self._boxes.stages[0], loaded, margin)
        with k.loop(0, self._width + margin, self.lanes) as slot:
            target[slot] = read(slot, self.lanes)

    def _across(self, stage: ReduceStage, row: Scratch, margin: Expr) -> Reader:
        k, (low, high) = self._k, self._bounds(margin)
        extent = k.let(self._width + 2 * margin)
        for start, stop in ((const(0), low), (high, extent)):
            with k.loop(start, stop) as slot:
                row[slot] = stage.identity(k)[0]
        passes = Passes(k, row, self._pitch, self._column_radius, const(1), self.lanes)
        return passes.slide(stage, extent)

    def _down(self, index: int, first: Expr, target: _Rows, term: Callable[[Expr], Expr]) -> None:
        """A stage's windows round the rows from `first` on. An edge row stands in for those beyond
        it, which changes no extreme."""
        k, stage, ring = self._k, self._boxes.stages[index], self._rings[index]
        targets = [target[first + i] for i in range(self._count)]
        with k.loop(0, self._count + 2 * self._radius) as offset:
            row = smaller(larger(first - self._radius + offset, 0), self._n - 1)
            self._starts[offset] = ring[row].start
        with k.loop(0, self._width + 2 * self._column_radius, self.lanes) as slot:

            def read(offset: Expr) -> list[Expr]:
                return [Scratch(ring.memory, self._starts.load(offset)).load(slot, self.lanes)]

            def join(*values: list[Expr]) -> list[Expr]:
                return [stage.join(k, *(value for (value,) in values))]

            found = neighbouring_windows(k, self._count, self._radius, read, join)
            for each, (value,) in zip(targets, found, strict=True):
                each[slot] = term(value)

    def _store(self, row: Expr, read: Reader) -> None:
        k, out = self._k, self._k.buffer("out", self._boxes.result)
        first = k.let(self._image + row * self._inner + self._left)
        for slot in self._vectors(const(0), self._width):
            out[first + slot] = self._boxes.output(k, read(slot, self.lanes), const(0))
