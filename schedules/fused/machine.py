"""Emitting a program's stages in order. A subclass says how its lanes or threads share a line."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from tvm import tirx

from ...language.graph import LITERALS
from ...language.kernel import Reference
from ..builder.formula import INNER, Size, symbol
from ..builder.instantiate import any_lane, instantiate
from ..builder.kernel import Cell, Cells, KernelBuilder
from ..builder.values import Expr, const, equal, lanes_of, nonzero, select, splat
from ..forms.fold import Fold, State
from ..forms.pointwise import stride
from ..forms.prefix import Scan
from ..forms.ranks import Selection
from ..forms.stages import Combiner, ReduceStage, bodies
from ..ranks.bisection import Bisection
from .evaluator import Compute, Evaluator, Line, Place, Read
from .program import Program
from .stages import Stage


def line_strides(name: str, length: Size, *, is_input: bool) -> Sequence[Size]:
    """An operand's, over (outer, place, inner). An output is dense."""
    return [stride(name, axis) for axis in range(3)] if is_input else [length * INNER, INNER, 1]


class Machine(Evaluator, ABC):
    """Emits, into `k`, all the work on the lines of one task."""

    sweep_lanes = 1

    def __init__(self, k: KernelBuilder, program: Program) -> None:
        super().__init__(k, program)
        self.at = 0
        """The row whose passes are being emitted."""

    @abstractmethod
    def operand(self, name: str, dtype: str, length: Size, *, is_input: bool) -> Line:
        """An input or an output. A value is a line of length 1."""

    @abstractmethod
    def new_line(self, line: Reference) -> Line:
        """Room for one that is kept."""

    @abstractmethod
    def fill(self, length: Size, targets: Sequence[Line], compute: Compute) -> None:
        """A pass over a line's places, which stores what it computes there."""

    @abstractmethod
    def reduce(self, fold: Fold, length: Size, read: Read) -> State: ...

    @abstractmethod
    def combine(self, combiners: Sequence[Combiner], length: Size, terms: Compute) -> list[Expr]:
        """Reductions in one pass and at one level, for those that do not round."""

    def take_in(
        self, combiners: Sequence[Combiner], state: Cells, place: Place, terms: Sequence[Expr]
    ) -> None:
        """One step of those."""
        steps = zip(combiners, state.get(), terms, strict=True)
        state.set([place.or_else(x.join(self.k, old, term), old) for x, old, term in steps])

    @abstractmethod
    def scan(self, scan: Scan, length: Size, read: Read, target: Line) -> None: ...

    @abstractmethod
    def slide(self, stage: ReduceStage, radius: Size, length: Size, term: Read) -> Read:
        """Each clipped window of the terms. They last until the next window has read its own."""

    @abstractmethod
    def in_order(self, length: Size) -> Iterator[list[Place]]:
        """Emit a loop over a line's places in order, a few at a time."""

    def one_each(
        self, values: Sequence[Expr], targets: Sequence[Line]
    ) -> AbstractContextManager[Sequence[Expr]]:
        """Round work that one lane or thread does for each line, and which writes the `targets`.

        It has only kept lines, and the `values` as they are given back.
        """
        return nullcontext(values)

    def store_value(self, target: Line, value: Expr) -> None:
        target.store(self._start, value)

    def store_lines(self, outputs: Sequence[Reference], names: Sequence[str]) -> None:
        """Outputs of one length."""
        length, targets = self.program.length(outputs[0]), self.targets(outputs, names)
        self.fill(length, targets, partial(self._elements, outputs))

    def targets(self, outputs: Sequence[Reference], names: Sequence[str]) -> list[Line]:
        """Where those are stored."""
        length = self.program.length(outputs[0])
        pairs = zip(names, map(self.dtype_of, outputs), strict=True)
        return [self.operand(*pair, length, is_input=False) for pair in pairs]

    def holds(self, line: Reference) -> bool:
        """Whether to copy an input to room of its own."""
        return line in self.program.kept

    def bring(self, given: Line, line: Reference) -> Line:
        """That copy."""
        self._keep(line, given.load)
        return self.lines[line]

    def bisection(self, form: Selection, length: Size, term: Read) -> Bisection:
        return Bisection(self, form, length, term)

    def anywhere(self, condition: Expr) -> Expr:
        """Whether it holds for any of the task's lines."""
        return any_lane(condition)

    # Stages

    def emit(self) -> None:
        program = self.program
        self._begin()
        self._stages(0, len(program.stages))
        names, self.at = program.graph.output_names(), len(program.stages)
        for length in dict.fromkeys(map(program.lengths.get, names)):
            outputs = [each for each in names if program.lengths.get(each) == length]
            if length:
                self.store_lines(outputs, [names[each] for each in outputs])
            for each in [] if length else outputs:
                target = self.operand(names[each], self.dtype_of(each), 1, is_input=False)
                self.store_value(target, splat(self._values[each], self.lanes))
        self._report()

    def _stages(self, at: int, stop: int) -> None:
        emitters = {
            "input": self._input,
            "map": self._map,
            "reduce": self._reduce,
            "scan": self._scan,
            "window": self._window,
            "rank": self._rank,
        }
        while at < stop:
            stage = self.program.loops.get(at, self.program.stages[at])
            self.at = stage.at
            if stage.kind in emitters:
                emitters[stage.kind](stage)
            elif stage.kind in ("iterate", "recur"):
                (self._iterate if stage.kind == "iterate" else self._recur)(stage)
            at = stage.at + 1

    def _input(self, stage: Stage) -> None:
        own, program = stage.result, self.program
        length = program.length(own) if own in program.lengths else 1
        given = self.operand(program.inputs[own], stage.row.dtype, length, is_input=True)
        if own not in program.lengths:
            self._values[own] = given.load(self._start)
        elif self.holds(own):
            self.lines[own] = self.bring(given, own)
        else:
            self.lines[own] = given

    def _keep(self, line: Reference, read: Read) -> None:
        target = self.new_line(line)
        self.fill(self.program.length(line), [target], lambda place: [read(place)])
        self.lines[line] = target

    def _map(self, stage: Stage) -> None:
        own, program = stage.result, self.program
        if own not in program.lengths:
            self._value(stage)
            return
        if stage.check:
            with self._checking(stage, self.sweep_lanes) as note:
                check = partial(self._computed, stage, stage.outputs[1])
                self.fill(program.length(own), [], lambda place: note(check(place), place))
        if own in program.kept:
            self._keep(own, partial(self._computed, stage, stage.outputs[0]))

    def _reduce(self, stage: Stage) -> None:
        k, fold = self.k, stage.form
        with self._own_names(stage) as (length, read):
            values = fold.results(k, self.reduce(fold, length, read), k.size(length))
        for index, (tensor, value) in enumerate(zip(fold.outputs, values, strict=True)):
            if tensor.op.tag != "check":
                self._values[stage.at, index] = k.let(value)
            elif stage.check:
                self._fail(stage, value)

    def _scan(self, stage: Stage) -> None:
        target = self.lines[stage.result] = self.new_line(stage.result)
        with self._own_names(stage) as (length, read):
            self.scan(stage.form, length, read, target)

    def _window(self, stage: Stage) -> None:
        k, windows = self.k, stage.form
        with self._own_names(stage) as (length, read):
            slide = partial(self.slide, radius=self.program.radius(stage), length=length)

            def first_term(place: Place) -> Expr:
                value = read(place)
                for failed in instantiate(k, bodies(checks), {windows.x: value}, stages=checks):
                    note(failed, place)
                return windows.term(k, value)

            def second_term(place: Place) -> Expr:
                is_gap = windows.is_gap(k, windows.term(k, read(place))) if windows.gaps else None
                return windows.term(k, first(place), 1, is_gap)

            checks = windows.checks if stage.check else []
            with self._checking(stage, self.sweep_lanes) as note:
                first = last = slide(windows.stages[0], term=first_term)
            for second in windows.stages[1:]:
                last = slide(second, term=second_term)
            self._keep(stage.result, lambda place: windows.output(k, last(place), place.indices))

    def _rank(self, stage: Stage) -> None:
        k, (source, ranks), results = self.k, stage.row.inputs, [(stage.at, 0), (stage.at, 1)]

        def term(place: Place) -> Expr:
            return stage.form.term(k, splat(self.element(source, place), place.lanes))

        bisection = self.bisection(stage.form, self.program.length(source), term)
        if ranks not in self.program.lengths:
            self._values.update(zip(results, bisection.select(self._values[ranks]), strict=True))
            return
        count, targets = self.program.length(ranks), [self.new_line(each) for each in results]
        with self.counted(count), k.loop(0, k.size(count)) as index:
            found = bisection.select(self.element(ranks, Place(index, 0, self.lanes)))

            def with_found(place: Place) -> list[Expr]:
                """A line is stored only by whole passes, so each leaves the earlier places be."""
                is_earlier = place.indices < splat(index, lanes_of(place.indices))
                pairs = zip(targets, found, strict=True)
                return [select(is_earlier, line.load(place), value) for line, value in pairs]

            self.fill(count, targets, with_found)
        self.lines.update(zip(results, targets, strict=True))

    @contextmanager
    def _own_names(self, stage: Stage) -> Iterator[tuple[Size, Read]]:
        """For a stage whose expression names its scalars as if it were alone."""
        (source,), suffix = stage.row.inputs, self.program.graph.scalar_suffix(stage.at)
        length = self.program.lengths[source]

        def read(place: Place) -> Expr:
            with self.k.renaming(str):
                return splat(self.element(source, place), place.lanes)

        with self.k.renaming(lambda name: length if name == "n" else name + suffix):
            yield symbol(length), read

    # Loops

    def _iterate(self, loop: Stage) -> None:
        """Its last state tells which lines are done; its body leaves those as they are."""
        k, program, (states, updates) = self.k, self.program, loop.row.loop
        cells: dict[Reference, Cell] = {}
        for state in states:
            self.at = state[0]
            if state in program.lengths:
                self._keep(state, partial(self.element, self._start_of(state)))
            else:
                cells[state] = Cell(k, splat(self._values[self._start_of(state)], self.lanes))
        steps, max_iter = Cell(k, const(0)), symbol(f"max_iter{loop.at}")
        with self.counted(max_iter), k.repeat_while(steps, k.size(max_iter)) as step:
            self._values |= {state: cell.get() for state, cell in cells.items()}
            self._stages(states[-1][0] + 1, loop.at)
            self.at = loop.at
            for lines in program.updated_together(loop):
                compute = partial(self._elements, [*lines.values()])
                first, targets = min(lines), [self.lines[state] for state in lines]
                is_rare = program.is_only_a_result(loop, first)
                with k.when(self._ends_a_line(loop, step) if is_rare else None):
                    self.fill(program.length(first), targets, compute)
            is_going = self.anywhere(tirx.Not(self._values[updates[-1]]))
            steps.set(select(is_going, step + 1, k.size(max_iter)))
            for state, cell in cells.items():
                cell.set(self._values[updates[states.index(state)]])
        for index, state in enumerate(states):
            if state in cells:
                self._values[loop.at, index] = cells[state].get()
            else:
                self.lines[loop.at, index] = self.lines[state]

    def _ends_a_line(self, loop: Stage, step: Expr) -> Expr:
        was_done, is_done = (splat(self._values[x[-1]], self.lanes) for x in loop.row.loop)
        is_last = equal(step + 1, self.k.size(symbol(f"max_iter{loop.at}")))
        return tirx.Or(is_last, self.anywhere(tirx.And(is_done, tirx.Not(was_done))))

    def _recur(self, loop: Stage) -> None:
        results = [(loop.at, index) for index in range(len(loop.row.loop[0]))]
        targets = {x: self.new_line(x) for x in results if x in self.program.kept}
        self._recurrences[loop.at] = self.recur(loop, targets)
        self.lines.update(targets)

    def recur(self, loop: Stage, targets: Mapping[Reference, Line]) -> Cells:
        """Take all of a recurrence's steps. Gives its last states."""
        program, (states, _), outside = self.program, loop.row.loop, self._values
        read = {x for stage in program.stages[states[0][0] : loop.at] for x in stage.row.inputs}
        needed = sorted(x for x in read & {*outside} if program.stages[x[0]].kind not in LITERALS)
        with self.one_each([outside[x] for x in needed], [*targets.values()]) as values:
            self._values = outside | dict(zip(needed, values, strict=True))
            cells = self.first_states(loop)
            for places in self.in_order(program.length(states[0])):
                self.take_steps(loop, places, cells, targets)
        self._values = outside
        return cells

    # Checks

    @contextmanager
    def _checking(self, stage: Stage, lanes: int) -> Iterator[Callable[[Expr, Place], list[Expr]]]:
        """Gathers a check over the places of a pass."""
        failed = Cell(self.k, splat(const(0, "int32"), lanes))

        def note(condition: Expr, place: Place) -> list[Expr]:
            failed.set(select(place.counting(condition), 1, failed.get()))
            return []

        yield note
        if stage.check:
            self._fail(stage, nonzero(failed.get()))
