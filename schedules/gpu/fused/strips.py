"""Filters down columns. A thread takes a piece of one, and reads its inputs where they lie.

It sums a block of places at once, from a window of terms that moves through its registers. So one
load serves as many taps as the block has places.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import reduce
from typing import Any

from tvm import tirx

from ....language.kernel import Reference
from ...builder.access import Mask
from ...builder.formula import INNER, UNITS, Size, ceil_div, clamp, least, most
from ...builder.kernel import Cells, Route
from ...builder.values import Expr, both, cast, const, equal, held_as, itemsize, larger, smaller
from ...forms.fold import DEPTH, Fold, Run, State, Visit
from ...fused.evaluator import Compute, Line, Pace, Place, Read
from ...fused.machine import Machine, line_strides
from ...fused.stages import Stage
from ...fused.taps import Taps
from ...parameters import Parameters
from ..workgroup import MAX_TASKS, GpuDialect, Workgroup
from .lines import InDeviceMemory, word_for
from .pieces import PieceProgram, Summed
from .streaming import SCRATCH
from .team import Steps
from .teams import LINES

_GROUP = 8
"""So many taps are loaded together."""
_REPEATED_SHARE, _LONG_PIECE = 16, 1024
"""A piece is so many times as long as its short lines, unless it is long already."""
_THREADS_IN_A_WAVE = 1024
"""For each multiprocessor."""


def route(dialect: GpuDialect, program: PieceProgram, p: Parameters) -> Route:
    machine = _Strips(dialect, program, p)
    return Route("strips", machine.steps.fit(dialect.max_iterations), [machine.k])


class _Strips(Machine):
    k: Workgroup
    program: PieceProgram

    def __init__(self, dialect: GpuDialect, program: PieceProgram, p: Parameters) -> None:
        words = sum(itemsize(word_for(each.row.dtype)) // 4 for each in program.filters)
        self._items = items = -(-p["items"] // (words * _GROUP)) * _GROUP
        longest = program.longest_of(program.graph.outputs)
        wanted = ceil_div(UNITS * _THREADS_IN_A_WAVE * p["waves"], most(LINES, 1))
        shortest = clamp(_REPEATED_SHARE * program.longest_of(program.short_lines), 1, _LONG_PIECE)
        self._piece_length = ceil_div(most(ceil_div(longest, wanted), shortest), items) * items
        pieces = most(ceil_div(longest, self._piece_length), 1)

        threads, jobs = dialect.fit_threads(p["threads"]), LINES * pieces
        self._slots = program.slots(program.kept, str)
        self._room = program.longest_of(program.kept) + 1
        kept = sum(itemsize(dtype) for dtype, _ in {*self._slots.values()})
        fitting = most(SCRATCH // (self._room * kept * threads), 1) if kept else MAX_TASKS
        k = Workgroup(dialect, "strips", least(ceil_div(jobs, threads), fitting), threads)
        super().__init__(k, program)
        self._thread, self._threads = k.let(k.task * threads + k.thread), k.tasks * threads
        self.steps = Steps()
        with (
            self.counted(ceil_div(jobs, most(self._threads, 1))),
            k.loop(self._thread, k.size(jobs), k.size(self._threads)) as job,
        ):
            band, self._inner = k.divide_large(job, INNER, jobs)
            self._outer, self._piece = k.divide_large(band, pieces, jobs)
            self.emit()

    def counted(self, steps: Size) -> AbstractContextManager[None]:
        return self.steps.loop(steps)

    def operand(self, name: str, dtype: str, length: Size, *, is_input: bool) -> Line:
        k, (outer, along, inner) = self.k, line_strides(name, length, is_input=is_input)
        start = k.let(self._outer * k.size(outer) + self._inner * k.size(inner))
        return InDeviceMemory(k, k.buffer(name, dtype), start, k.size(along))

    # Short lines

    def new_line(self, line: Reference) -> Line:
        """The threads' lines lie side by side."""
        k, (dtype, number) = self.k, self._slots[line]
        memory = k.temporary(f"kept_{dtype}_{number}", dtype, self._threads * self._room)
        return InDeviceMemory(k, memory, self._thread, k.size(self._threads), None, True)

    def in_order(self, length: Size) -> Iterator[list[Place]]:
        with self.counted(length), self.k.loop(0, self.k.size(length)) as index:
            yield [Place(index)]

    def fill(self, length: Size, targets: Sequence[Line], compute: Compute) -> None:
        for (place,) in self.in_order(length):
            for target, value in zip(targets, compute(place), strict=True):
                target.store(place, value)

    def reduce(self, fold: Fold, length: Size, read: Read) -> State:
        k, n = self.k, self.k.size(length)
        state = Cells(k, fold.empty(k))
        with self.counted(ceil_div(length, DEPTH)), k.loop(0, n, DEPTH) as first:
            count = k.let(cast("int32", smaller(n - first, DEPTH)))

            def walk(visit: Visit) -> None:
                with self.counted(least(length, DEPTH)), k.loop(0, count) as offset:
                    visit(read(Place(k.let(first + offset))), offset, None)

            found = fold.reduce(k, Run(walk, count, lambda offset: first + offset))
            state.set(fold.merge(k, state.get(), found))
        return state.get()

    def combine(self, *_: Any, **__: Any) -> Any:
        raise TypeError("a line with a rank, a scan or a window cannot be cut")

    scan = slide = combine

    # The outputs

    def store_value(self, target: Line, value: Expr) -> None:
        with self.k.when(equal(self._piece, 0)):
            super().store_value(target, value)

    def store_lines(self, outputs: Sequence[Reference], names: Sequence[str]) -> None:
        """All of a block's loads come before its stores."""
        k, program, items = self.k, self.program, self._items
        length, filters = program.length(outputs[0]), program.filters_of(outputs[0])
        targets = self.targets(outputs, names)
        begin = k.let(self._piece * k.size(self._piece_length))
        end = k.let(larger(smaller(begin + k.size(self._piece_length), k.size(length)), begin))
        with self.counted(self._piece_length // items), k.loop(begin, end, items) as first:
            sums = {x.result: self._sums(x, k.let(first + program.distance(k, x))) for x in filters}
            found = []
            for i, place in enumerate(self._places(first, items, end)):
                self.lines |= {line: Summed(values[i]) for line, values in sums.items()}
                found.append((place, [*map(k.let, self._elements(outputs, place))]))
            for place, values in found:
                for target, value in zip(targets, values, strict=True):
                    target.store(place, value)

    def _places(self, first: Expr, count: int, end: Expr | None = None) -> list[Place]:
        """Neighbours, of which those from `end` on do not count."""
        k, places = self.k, []
        left = None if end is None else k.let(cast("int32", smaller(end - first, count)))
        for i in range(count):
            mask = None if left is None else Mask(k.let(i < left))
            places.append(Place(k.let(first + i), mask=mask, pace=Pace(first, const(i), const(1))))
        return places

    def _sums(self, stage: Stage, first: Expr) -> list[Expr]:
        """A block of a filter. Each sum gets its terms in the taps' order."""
        k, items, taps = self.k, self._items, Taps(self.k, stage)
        (source, weights), count = stage.row.inputs, k.size(taps.count)
        totals, window = Cells(k, taps.start(items)), Cells(k, self._terms(source, first, items))
        with (
            k.when(taps.all_count_within(first, items)),
            self.counted(ceil_div(taps.count, _GROUP)),
            k.loop(0, count, _GROUP) as tap,
        ):
            terms = window.get() + self._terms(source, k.let(first + tap + items), _GROUP)
            group = [(x.mask, self.element(weights, x)) for x in self._places(tap, _GROUP, count)]
            for i, (mask, weight) in enumerate(group):
                with k.when(mask and mask.holds):
                    pairs = zip(totals.get(), terms[i:], strict=False)
                    totals.set([taps.added(total, x, weight, None) for total, x in pairs])
            window.set(terms[_GROUP:])
        with k.otherwise(), self.counted(taps.count), k.loop(0, count) as tap:
            terms, weight = window.get(), self.element(weights, Place(tap))
            steps = zip(totals.get(), terms, self._places(first, items), strict=True)
            totals.set([taps.added(total, x, weight, (at.index, tap)) for total, x, at in steps])
            window.set([*terms[1:], self._nearest(source, first + tap + items)])
        return [k.let(taps.result(total)) for total in totals.get()]

    def _terms(self, line: Reference, first: Expr, count: int) -> list[Expr]:
        """Of a filter's operand. Between the margins of a padded line, none needs a test."""
        k, parts, are_inside = self.k, [*self.program.parts(line)], []
        terms = Cells(k, [const(0, held_as(self.dtype_of(line)))] * count)
        for part, start, length in parts[1:-1] or parts:
            own = k.let(first - k.size(start))
            are_inside.append(k.let(both(own >= 0, own + count <= k.size(length))))
            with k.when(are_inside[-1]):
                terms.set([self.element(part, place) for place in self._places(own, count)])
        with (
            k.when(tirx.Not(reduce(tirx.Or, are_inside))),
            self.counted(count // _GROUP),
            k.loop(first, first + count, _GROUP) as at,
        ):
            found = [self._nearest(line, at + i) for i in range(_GROUP)]
            terms.set([*terms.get()[_GROUP:], *found])
        return terms.get()

    def _nearest(self, line: Reference, index: Expr) -> Expr:
        last = self.k.size(self.program.length(line) - 1)
        return self.element(line, Place(self.k.let(larger(smaller(index, last), 0))))
