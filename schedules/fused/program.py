"""Which of a graph's lines are kept. The rest are computed again by each pass that reads them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from ...language.kernel import KernelGraph, Reference
from ...language.lengths import lengths
from ...language.primitives import PRIMITIVES
from ..builder.formula import INNER, Formula, Size, least, most, symbol
from ..forms.pointwise import every, stride
from .stages import Expressed, Stage, stages

IN_ORDER = ("in order",)
"""The detour of a recurrence's steps."""
_PASSING = ("reduce", "scan", "window", "rank")
_PASS = 20
COSTLY = 6
"""With this many operations, a map that is read twice is better kept."""


class Use(NamedTuple):
    """One reading of a line."""

    at: int
    """The row that makes the pass; one beyond the last for those that store the outputs."""
    sweep: Hashable = 0
    detour: tuple[Hashable, ...] = ()
    """The steps that lead from the pass's own place to another."""
    is_repeated: bool = False


class Program:
    def __init__(self, graph: KernelGraph, expressed: Expressed) -> None:
        self._arrange(graph, stages(graph, expressed))

    def _arrange(self, graph: KernelGraph, checked: list[Stage]) -> None:
        self.graph, self.stages, self.lengths = graph, checked, lengths(graph)
        self.loops = {x.row.inputs[0][0]: x for x in self.stages if x.kind in ("iterate", "recur")}
        """By the row at which each begins."""
        self.kept: set[Reference] = set()
        self.addressed: set[Reference] = set()
        """Lines that some pass reads at other places than its own."""
        self.stepped: dict[int, set[Reference]] = defaultdict(set)
        """By a recurrence's row, the lines of which each step takes the next element."""
        self._uses: dict[Reference, set[Use]] = defaultdict(set)
        for output in graph.outputs:
            self._uses[output].add(Use(len(self.stages), self.lengths.get(output)))
        for stage in reversed(self.stages):
            self._place(stage)
        self.inputs = {(at, 0): name for at, name in graph.input_names().items()}
        self.kinds = {stage.kind for stage in self.stages}

    def length(self, line: Reference) -> Size:
        return symbol(self.lengths[line])

    def radius(self, window: Stage) -> Formula:
        """At most one less than its line's length."""
        given = symbol("radius" + self.graph.scalar_suffix(window.at))
        return least(given, most(self.length(window.result) - 1, 0))

    @property
    def longest(self) -> Formula:
        return most(*map(symbol, dict.fromkeys(self.lengths.values())), 0, 0)

    def longest_of(self, lines: Iterable[Reference]) -> Formula:
        names = {self.lengths[x] for x in lines if x in self.lengths}
        return most(*map(symbol, sorted(names)), 0, 0)

    @property
    def whole_lines(self) -> set[Reference]:
        """Those that some pass goes over before the outputs are stored."""
        read = (x.row.inputs[0] for x in self.stages if x.kind in _PASSING)
        checked = (x.result for x in self.stages if x.check)
        return self.lengths.keys() & {*self.kept, *read, *checked}

    @property
    def longest_pass(self) -> Formula:
        """It may be shorter than the longest line, of which only a slice is read."""
        return self.longest_of([*self.whole_lines, *self.graph.outputs])

    @property
    def in_rows(self) -> Formula:
        """Whether every line of every operand is dense."""
        lines = [(x, name) for x, name in self.inputs.items() if x in self.lengths]
        dense = (stride(name, 1).equals(1) | (most(self.length(x), 0) <= 1) for x, name in lines)
        return every([INNER.equals(1), *dense])

    @property
    def dtypes(self) -> set[str]:
        """Of the lines that lie in memory."""
        lines = self.lengths.keys() & {*self.inputs, *self.kept, *self.graph.outputs}
        return set(map(self.graph.dtype_of, lines)) or {"float32"}

    @property
    def cost(self) -> int:
        """About how many operations it has for each place."""
        passes = sum(stage.kind in _PASSING for stage in self.stages)
        maps = (x for x in self.stages if x.kind == "map" and x.result in self.lengths)
        return 1 + _PASS * passes + sum(map(operations, maps))

    @property
    def is_piecewise(self) -> bool:
        """Whether each piece of a line can be computed apart from the others."""
        return not self.kept and not self.kinds & {"reduce", "rank"}

    def uses(self, line: Reference) -> set[Use]:
        return self._uses[line]

    def is_read_again(self, line: Reference) -> bool:
        """Whether several passes read it at their own places."""
        uses = [use for use in self._uses[line] if not use.detour]
        return len(uses) > 1 or any(self._end(line[0], use.at) > use.at for use in uses)

    def recurrence(self, at: int) -> Stage | None:
        """The recurrence whose body holds a row."""
        around = (loop for first, loop in self.loops.items() if first <= at < loop.at)
        return next((loop for loop in around if loop.kind == "recur"), None)

    def updates_in_place(self, loop: Stage) -> bool:
        """Whether an iteration may overwrite its lines while it computes their next values."""
        lines = [state for state in loop.row.loop[0] if state in self.lengths]
        body = self.stages[loop.row.inputs[0][0] : loop.at]
        maps = (stage for stage in body if stage.kind == "map" and stage.result in self.lengths)
        in_step = (is_own for stage in maps for _, is_own in stage.reads(stage.outputs[0]))
        return len(lines) == 1 and all(in_step)

    def updated_together(self, loop: Stage) -> list[dict[Reference, Reference]]:
        """For each pass that ends an iteration's step, its states and what they become."""
        passes: dict[tuple[Any, ...], dict[Reference, Reference]] = defaultdict(dict)
        for state, update in zip(*loop.row.loop, strict=True):
            if state in self.lengths:
                passes[self._update_sweep(loop, state)][state] = update
        return [passes[each] for each in sorted(passes)]

    def is_only_a_result(self, loop: Stage, state: Reference) -> bool:
        """Whether no step reads a state, which so is updated only in a step that ends some line."""
        return False

    def takes_last_state(self, stage: Stage) -> bool:
        """Whether a map is the state in which a recurrence ends."""
        if stage.row.op != "take" or stage.check or self.recurrence(stage.at):
            return False
        line, index = (self.stages[row].row for row, _ in stage.row.inputs)
        return line.op == "recur" and (index.op, index.detail) == ("constant", "-1")

    def is_last_state(self, stage: Stage) -> bool:
        """Whether it takes that from the recurrence itself, and not from a kept line."""
        return False

    # From the last stage to the first

    def _place(self, stage: Stage) -> None:
        at, own, inputs = stage.at, stage.result, stage.row.inputs
        if stage.kind == "map":
            if not self.is_last_state(stage):
                self._place_map(stage)
        elif stage.kind == "reduce":
            self._read(inputs[0], (Use(at, i) for i, each in enumerate(stage.form.passes) if each))
        elif stage.kind in ("scan", "window"):
            twice = stage.kind == "window" and stage.form.gaps
            self._read(inputs[0], [Use(at), *([Use(at, 1)] if twice else [])])
            self._keep(own)
        elif stage.kind == "rank":
            self._read(inputs[0], [Use(at), Use(at, 1, is_repeated=True)])
            self._read(inputs[1], [Use(at, 2, detour=((at, 1),))])
            self._keep(own)
            self._keep((at, 1))
        elif stage.kind == "state" and not self.recurrence(at):
            self._read(inputs[0], [Use(at)])
            self._keep(own)
        elif stage.kind == "iterate":
            for index, (state, update) in enumerate(zip(*stage.row.loop, strict=True)):
                self._read(state, self._uses[at, index])  # the result is the last state
                self._read(update, [Use(at, self._update_sweep(stage, state))])
                if not self.updates_in_place(stage):
                    self._keep(update)
        elif stage.kind == "recur":
            for index, update in enumerate(stage.row.loop[1]):
                self._read(update, [Use(at, detour=IN_ORDER)])
                self._keep_states((at, index))
                if not self.recurrence(update[0]):
                    self._keep_for_steps(update)

    def _place_map(self, stage: Stage) -> None:
        at, own, recurrence = stage.at, stage.result, self.recurrence(stage.at)
        if recurrence:
            uses = {Use(recurrence.at, detour=IN_ORDER)}
        else:
            if self._is_worth_keeping(stage):
                self._keep(own)
            uses = self._uses[own] if own in self.lengths and own not in self.kept else {Use(at)}
        passes = [(stage.outputs[0], uses)]
        if stage.check:
            passes.append((stage.outputs[1], uses if recurrence else {Use(at, "check")}))
        for tensor, reading in passes:
            for index, (source, is_own) in enumerate(stage.reads(tensor)):
                detour = () if is_own else ((at, index),)
                moved = (use._replace(detour=use.detour + detour) for use in reading)
                self._read(source, (x._replace(is_repeated=x[3] or stage.has_taps) for x in moved))
                if recurrence and self.recurrence(source[0]) is not recurrence:
                    self._keep_for_steps(source)
                    self.stepped[recurrence.at] |= {source} & self.kept if is_own else set()

    def _read(self, line: Reference, uses: Iterable[Use]) -> None:
        self._uses[line].update(uses)
        if line in self.lengths and any(use.detour for use in self._uses[line]):
            self.addressed.add(line)

    def _keep(self, line: Reference) -> None:
        if line in self.lengths:
            self.kept.add(line)

    def _keep_for_steps(self, line: Reference) -> None:
        """What a recurrence reads, so that all the threads compute it, and not just one."""
        self._keep(line)

    def _keep_states(self, result: Reference) -> None:
        self._keep(result)
        self.addressed.add(result)

    def _update_sweep(self, loop: Stage, state: Reference) -> tuple[Any, ...]:
        """An iteration updates its lines in this order, and in one pass where it is the same."""
        return state

    def _is_worth_keeping(self, stage: Stage) -> bool:
        uses = self._uses[stage.result]
        is_looped = any(use.is_repeated or self._end(stage.at, use.at) > use.at for use in uses)
        if is_looped:
            return stage.row.op not in ("slice", "repeat", "positions")
        return len(uses) > 1 and self._is_costly(stage)

    def _is_costly(self, stage: Stage) -> bool:
        return sum(map(operations, self._inlined(stage, set()))) >= COSTLY

    def _inlined(self, stage: Stage, seen: set[int]) -> Iterator[Stage]:
        """All the maps that it takes to compute an element."""
        if stage.kind == "map" and stage.result in self.lengths and stage.at not in seen:
            seen.add(stage.at)
            yield stage
            for row, _ in stage.row.inputs:
                yield from self._inlined(self.stages[row], seen)

    # Memory

    def _end(self, made: int, read: int) -> int:
        """The last row that needs what one row made and another reads, perhaps in a loop."""
        loops = ((first, loop) for first, loop in self.loops.items() if loop.kind == "iterate")
        repeats = (loop.at + 1 for first, loop in loops if made < first < read <= loop.at)
        return max(repeats, default=read)

    def slots(
        self, lines: Iterable[Reference], kind: Callable[[str], str]
    ) -> dict[Reference, tuple[str, int]]:
        """Room for each of those lines: its `kind` for their dtype, and a number among those.

        Two lines share room if the first is no longer needed when the second is made.
        """
        found: dict[Reference, tuple[str, int]] = {}
        ends: dict[tuple[str, int], int] = {}
        for line in sorted(lines):
            name, made = kind(self.graph.dtype_of(line)), -1 if line in self.inputs else line[0]
            free = (i for i in range(len(ends) + 1) if ends.get((name, i), -3) < 2 * made)
            found[line] = (name, next(free))
            own = (loop.at for first, loop in self.loops.items() if first <= made < loop.at)
            least = min(own, default=made) if self.stages[line[0]].kind == "state" else made
            ends[found[line]] = max([2 * least, *(self._last(line, x) for x in self._uses[line])])
        return found

    def _last(self, line: Reference, use: Use) -> int:
        """In half rows. A recurrence may write its results over the lines that it steps through."""
        end = self._end(line[0], use.at)
        return 2 * end - (end == use.at and use.detour == IN_ORDER)


def operations(stage: Stage) -> int:
    return COSTLY if stage.has_taps else max(PRIMITIVES[stage.row.op].flops, 1)
