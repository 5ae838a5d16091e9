"""One recurrence among maps, on many lines. A thread takes a whole line in one sweep."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from ....language.graph import LITERALS
from ....language.kernel import Reference
from ...builder.formula import INNER, UNITS, Formula, Size, ceil_div, choose, most
from ...builder.kernel import Buffer, Cells, Route
from ...builder.values import Expr, both, cast, const, itemsize, larger, smaller
from ...forms.levels import LONGEST_RUN
from ...forms.pointwise import every, stride
from ...fused.evaluator import Evaluator, Line, Place
from ...fused.program import IN_ORDER, Program
from ...fused.stages import Stage
from ...parameters import Parameters
from ..workgroup import GpuDialect, Workgroup
from .lines import InDeviceMemory, Words, word_for
from .recurrences import in_order
from .team import Steps
from .teams import LINES

_BLOCK = 32
"""The places of each row that pass through shared memory at once."""
_PITCH = _BLOCK + 1
"""Odd, so that threads meet in no bank."""
_LONGEST_PITCH = 2**31 // _BLOCK
"""So that offsets within a group of rows fit 32 bits."""
_MOST_STAGED = 24
"""Bytes of all the operands at one place."""
_MOST_COST = 100
"""Several steps are written out, and more would take too long to compile."""


class SweptProgram(Program):
    """It keeps no line for a recurrence."""

    def __init__(self, program: Program) -> None:
        self._arrange(program.graph, program.stages)

    def is_last_state(self, stage: Stage) -> bool:
        return self.takes_last_state(stage)

    def _keep_for_steps(self, line: Reference) -> None:
        pass

    def _keep_states(self, result: Reference) -> None:
        pass

    @property
    def loop(self) -> Stage:
        (only,) = self.loops.values()
        return only

    @property
    def stored(self) -> list[Reference]:
        return [each for each in self.graph.output_names() if each in self.lengths]

    @property
    def stepped_inputs(self) -> list[Reference]:
        """Those that the sweep reads at its own place."""
        return [each for each in self.inputs if self._detours(each) & {(), IN_ORDER}]

    @property
    def reads_elsewhere(self) -> bool:
        return any(self._detours(each) - {(), IN_ORDER} for each in self.inputs)

    def _detours(self, line: Reference) -> set[tuple[object, ...]]:
        uses = self.uses(line) if line in self.lengths else ()
        return {use.detour for use in uses if use.at in (self.loop.at, len(self.stages))}

    @property
    def is_one_sweep(self) -> bool:
        """Whether each place of the outputs needs only the states at that place, or else the
        outputs only the last states."""
        if self.kinds - {"input", "map", "state", "recur", *LITERALS} or len(self.loops) != 1:
            return False
        loop, outside = self.loop, [x for x in self.stages if not self.recurrence(x.at)]
        uses = [use for i in range(len(loop.row.loop[0])) for use in self.uses((loop.at, i))]
        return not (
            self.kept
            or self.cost > _MOST_COST
            or any(x.has_taps for x in self.stages)
            or any(x.check and x.result in self.lengths for x in outside)
            or any(use.detour or use.at < len(self.stages) for use in uses)
            or any(self.lengths[x] != self.lengths[loop.result] for x in self.stored)
            or (self.stored and any(map(self.is_last_state, outside)))
        )


def down_columns(dialect: GpuDialect, program: SweptProgram, p: Parameters) -> Route:
    sweep = _Sweep(dialect, program, dialect.fit_threads(p["threads"]), p["items"])
    return Route("stepping", every([INNER >= _BLOCK, sweep.has_enough, sweep.emit()]), [sweep.k])


def along_rows(dialect: GpuDialect, program: SweptProgram, p: Parameters) -> list[Route]:
    operands = [*program.stepped_inputs, *program.stored]
    staged = sum(itemsize(word_for(program.graph.dtype_of(each))) for each in operands)
    if program.reads_elsewhere or staged > _MOST_STAGED:
        return []
    threads = dialect.fit_threads(p["threads"], staged * _PITCH)
    sweep = _StagedSweep(dialect, program, threads, p["items"])
    conditions = [program.in_rows, sweep.length >= 2 * _BLOCK, sweep.has_enough, sweep.emit()]
    pitches = (stride(program.inputs[each], 0) for each in program.stepped_inputs)
    conditions += [most(each, 0 - each) < _LONGEST_PITCH for each in (sweep.length, *pitches)]
    return [Route("stepping rows", every(conditions), [sweep.k])]


class _Sweep(Evaluator):
    k: Workgroup
    program: SweptProgram

    def __init__(
        self, dialect: GpuDialect, program: SweptProgram, threads: int, items: int
    ) -> None:
        """It takes `items` steps at once."""
        k = Workgroup(dialect, "stepping", ceil_div(LINES, threads), threads)
        super().__init__(k, program)
        self.length, self._items = most(program.length(program.loop.result), 0), items
        self._steps, self._names = Steps(), program.graph.output_names()
        # The threads beyond the last line repeat it, since all must come to every barrier.
        line, last = k.let(k.task * threads + k.thread), k.size(LINES - 1)
        self._outer, self._inner = k.divide_large(k.let(smaller(line, last)), INNER, LINES)
        self._is_own = k.let(line <= last)

    @property
    def has_enough(self) -> Formula:
        """Lines to keep the device busy. Long ones would otherwise have a workgroup each."""
        return UNITS * choose(self.length > LONGEST_RUN, 8, 64) <= LINES

    def emit(self) -> Formula:
        """Gives whether the device allows as many loop steps as it takes."""
        program = self.program
        self._begin()
        for stage in (each for each in program.stages if not program.recurrence(each.at)):
            own = stage.result
            if stage.kind == "input":
                name = program.inputs[own]
                given = self._operand(name, own, [stride(name, axis) for axis in range(3)])
                if own in program.lengths:
                    self.lines[own] = given
                else:
                    self._values[own] = given.load(self._start)
            elif stage.kind == "map" and own not in program.lengths:
                self._value(stage)
            elif stage.kind == "recur":
                self._recurrences[stage.at] = states = self.first_states(stage)
                if not program.stored:
                    self._sweep(states)
        if program.stored:
            self._sweep(states)
        for each in self._names:
            if each not in program.lengths:
                self._output(each, 1).store(self._start, self._values[each])
        self._report()
        return self._steps.fit(self.k.dialect.max_iterations)

    def _operand(self, name: str, of: Reference, strides: Sequence[Size]) -> InDeviceMemory:
        k, (outer, along, inner) = self.k, map(self.k.size, strides)
        start = k.let(self._outer * outer + self._inner * inner)
        return InDeviceMemory(k, k.buffer(name, self.dtype_of(of)), start, along, self._is_own)

    def _output(self, of: Reference, length: Size) -> InDeviceMemory:
        return self._operand(self._names[of], of, (length * INNER, INNER, 1))

    def _sweep(self, states: Cells) -> None:
        """The workgroup keeps in step, so that a sector which two warps share stays cached."""
        targets = {each: self._output(each, self.length) for each in self.program.stored}
        for places in self._in_order(const(0), self.k.size(self.length), self.length):
            self.k.barrier()
            self._advance(places, states, targets)

    def _in_order(self, begin: Expr, end: Expr, longest: Size) -> Iterator[list[Place]]:
        return in_order(self.k, self._steps, begin, end, longest, (self._items, 1))

    def _advance(
        self, places: Sequence[Place], states: Cells, targets: Mapping[Reference, Line]
    ) -> None:
        """All loads come first, and all stores last."""
        loop, found = self.program.loop, []
        for place, each in product(places, self.program.stepped_inputs):
            self.element(each, place)
        for place in places:
            self.take_steps(loop, [place], states, {})
            place.known.update(((loop.at, i), state) for i, state in enumerate(states.get()))
            found.append([self.k.let(self.element(each, place)) for each in targets])
        for place, values in zip(places, found, strict=True):
            for target, value in zip(targets.values(), values, strict=True):
                target.store(place, value)


class _Block(NamedTuple):
    """Shared memory for some places of each thread's row."""

    words: Words

    def load(self, place: Place) -> Expr:
        return self.words[self.words.k.thread * _PITCH + place.item]

    def store(self, place: Place, value: Expr) -> None:
        self.words[self.words.k.thread * _PITCH + place.item] = value


class _StagedSweep(_Sweep):
    """A thread moves one place of its neighbours' rows, so that memory is met in its own order.

    Each row's first block starts early enough that all its blocks are aligned in a dense array.
    Otherwise two would share a sector, and too many rows are under way for the cache to keep it.
    """

    def _sweep(self, states: Cells) -> None:
        k, program, n, in_memory = self.k, self.program, self.k.size(self.length), self.lines
        rooms: dict[tuple[str, int], Buffer] = {}

        def blocks(lines: Sequence[Reference]) -> dict[Reference, _Block]:
            """The results overwrite the inputs."""
            found, used = {}, Counter[str]()
            for each in lines:
                word = word_for(self.dtype_of(each))
                used[word] += 1
                if (room := (word, used[word])) not in rooms:
                    rooms[room] = k.array(word, k.threads * _PITCH, "shared")
                found[each] = _Block(Words(k, rooms[room], self.dtype_of(each)))
            return found

        sources, targets = blocks(program.stepped_inputs), blocks(program.stored)
        self.lines = in_memory | sources
        self._lane = k.let(k.thread & (_BLOCK - 1))
        self._first_slot = k.let((k.thread - self._lane) * _PITCH + self._lane)
        self._first_row = k.let(k.task * k.threads + (k.thread - self._lane))
        self._rows = k.let(cast("int32", smaller(k.size(LINES) - self._first_row, _BLOCK)))
        blocks_in_row = ceil_div(self.length, _BLOCK) + 1
        early = k.let((self._lane * k.small(self.length % _BLOCK)) & (_BLOCK - 1))
        with self._steps.loop(blocks_in_row), k.loop(0, n + (_BLOCK - 1), _BLOCK) as first:
            for each, block in sources.items():
                self._load(program.inputs[each], block.words, first)
            k.barrier()
            start = k.let(first - cast("int64", early))
            begin, end = k.let(larger(start, 0)), k.let(smaller(start + _BLOCK, n))
            for places in self._in_order(begin, k.let(larger(end, begin)), _BLOCK):
                staged = [replace(x, item=cast("int32", x.index - start)) for x in places]
                self._advance(staged, states, targets)
            k.barrier()
            for each, block in targets.items():
                self._store(self._names[each], block.words, first)
        self.lines = in_memory

    def _moves(self, first: Expr, pitch: Expr) -> Iterator[tuple[Expr, Expr, Expr]]:
        """For each row: the slot, the offset from `first` in the group's first row, and whether
        the row has that place."""
        k = self.k
        low = k.let(cast("int32", larger(-first, -_BLOCK)))
        count = k.let(cast("uint32", smaller(k.size(self.length) - first, _BLOCK) - low))
        # A 0 that no compiler can foresee keeps it from holding numbers for every row.
        zero = k.let(cast("int32", first >> 62))
        spare, step = (
            k.let(k.small(self.length % _BLOCK) + zero),
            k.let(cast("int32", pitch) + zero),
        )
        for row in range(_BLOCK):
            ahead = k.let(self._lane - ((row * spare) & (_BLOCK - 1)))
            exists = k.let(both(cast("uint32", ahead - low) < count, row < self._rows))
            yield self._first_slot + row * _PITCH, row * step + ahead, exists

    def _load(self, name: str, words: Words, first: Expr) -> None:
        k, pitch = self.k, self.k.size(stride(name, 0))
        x = k.buffer_from(name, words.dtype, k.let(self._first_row * pitch + first))
        moves = self._moves(first, pitch)
        for slot, value in [(at, k.dialect.load_input(k, x, *place)) for at, *place in moves]:
            words[slot] = value

    def _store(self, name: str, words: Words, first: Expr) -> None:
        k, n = self.k, self.k.size(self.length)
        out = k.buffer_from(name, words.dtype, k.let(self._first_row * n + first))
        for slot, offset, exists in self._moves(first, n):
            k.dialect.store_output(k, out, offset, exists, words[slot])
