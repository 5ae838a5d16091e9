"""Emitting single elements of a program's lines, from the lines that lie somewhere already."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple, Protocol

from tvm import te, tirx

from ...language.graph import LITERALS
from ...language.kernel import Reference
from ..builder.access import Mask
from ..builder.formula import Size
from ..builder.instantiate import any_lane, instantiate
from ..builder.kernel import Cell, Cells, KernelBuilder
from ..builder.nodes import same
from ..builder.values import Expr, cast, const, equal, lanes_of, nonzero, select, splat
from ..forms.matching import axes
from ..forms.stages import ReduceStage, bodies
from ..general.indices import formula, slopes
from ..general.stages import find, is_load, loads
from .program import Program
from .stages import Stage


class Pace(NamedTuple):
    """An index as `first + count * spacing`, where only the count changes along a loop."""

    first: Expr
    count: Expr
    spacing: Expr


@dataclass(frozen=True)
class Place:
    """Where in a line a statement stands."""

    index: Expr
    """An int64: of the first lane, or else of each."""
    step: int = 0
    """From one lane's place to the next's."""
    lanes: int = 1
    mask: Mask | None = None
    item: Expr | None = None
    """If this is the pass's own place, which of the thread's elements it is."""
    pace: Pace | None = None
    known: dict[Reference, Expr] = field(default_factory=dict, init=False)

    @property
    def indices(self) -> Expr:
        return tirx.Ramp(self.index, const(self.step), self.lanes) if self.step else self.index

    def counting(self, condition: Expr) -> Expr:
        """The condition, but false wherever the place does not count."""
        if self.mask is None:
            return condition
        return tirx.And(splat(condition, self.lanes), splat(self.mask.holds, self.lanes))

    def or_else(self, value: Expr, otherwise: Expr) -> Expr:
        """The value where the place counts."""
        return select(self.mask.holds, value, otherwise) if self.mask else value


class Line(Protocol):
    def load(self, place: Place) -> Expr: ...

    def store(self, place: Place, value: Expr) -> None:
        """Only at a pass's own place."""


Read = Callable[[Place], Expr]
Compute = Callable[[Place], Sequence[Expr]]


class Evaluator:
    lanes = 1
    """Of a value: how many lines lie side by side in a vector."""

    def __init__(self, k: KernelBuilder, program: Program) -> None:
        self.k, self.program, self.dtype_of = k, program, program.graph.dtype_of
        self._values: dict[Reference, Expr] = {}
        self.lines: dict[Reference, Line] = {}
        self._recurrences: dict[int, Cells] = {}

    def counted(self, steps: Size) -> AbstractContextManager[None]:
        """Round a loop of at most so many steps, for a machine that must count them."""
        return nullcontext()

    @property
    def _start(self) -> Place:
        return Place(const(0), 0, self.lanes)

    def _begin(self) -> None:
        """Before any stage of a line."""
        k, program = self.k, self.program
        self._failed = Cell(k, const(0, "int32"))
        for stage in program.stages:
            if stage.kind in LITERALS:
                value = k.let(instantiate(k, stage.outputs)[0])
                is_foldable = stage.kind == "constant" and stage.row.dtype != "bool"
                self._values[stage.result] = k.dialect.opaque(k, value) if is_foldable else value

    def _value(self, stage: Stage) -> None:
        """A map that gives one value for each line."""
        if self.program.is_last_state(stage):
            row, index = stage.row.inputs[0]
            self._values[stage.result] = self._recurrences[row].get()[index]
            return
        if stage.check:
            self._fail(stage, self._computed(stage, stage.outputs[1], self._start))
        self._values[stage.result] = self._computed(stage, stage.outputs[0], self._start)

    # Recurrences

    def _start_of(self, state: Reference) -> Reference:
        return self.program.stages[state[0]].row.inputs[0]

    def first_states(self, loop: Stage) -> Cells:
        starts = (self._values[self._start_of(x)] for x in loop.row.loop[0])
        return Cells(self.k, [splat(x, self.lanes) for x in starts])

    def take_steps(
        self, loop: Stage, places: Sequence[Place], cells: Cells, targets: Mapping[Reference, Line]
    ) -> None:
        """Loads come first and stores last, so that only the arithmetic waits for a step."""
        (states, updates), found = loop.row.loop, []
        for place, operand in product(places, sorted(self.program.stepped[loop.at])):
            self.element(operand, place)
        for place in places:
            place.known.update(zip(states, cells.get(), strict=True))
            for stage in self.program.stages[states[0][0] : loop.at]:
                if stage.check:
                    self._fail(stage, self._computed(stage, stage.outputs[1], place))
            found.append([self.k.let(self.element(update, place)) for update in updates])
            cells.set(found[-1])
        for place, values in zip(places, found, strict=True):
            for (_, index), target in targets.items():
                target.store(place, values[index])

    # Checks

    def _fail(self, stage: Stage, condition: Expr) -> None:
        """Of several checks that fail, the first is the one to tell of."""
        earlier = self._failed.get()
        is_first = tirx.And(self.k.let(any_lane(condition)), equal(earlier, 0))
        self._failed.set(select(is_first, stage.check, earlier))

    def _report(self) -> None:
        if self.program.graph.checked:
            with self.k.rarely(nonzero(self._failed.get())):
                self.k.flag(self._failed.get())

    # Elements

    def element(self, of: Reference, place: Place) -> Expr:
        if of in self._values:
            return self._values[of]
        if of not in place.known:
            stage = self.program.stages[of[0]]
            place.known[of] = (
                self.lines[of].load(place)
                if of in self.lines
                else self._computed(stage, stage.outputs[0], place)
            )
        return place.known[of]

    def _elements(self, lines: Sequence[Reference], place: Place) -> list[Expr]:
        return [self.element(line, place) for line in lines]

    def _computed(self, stage: Stage, tensor: te.Tensor, place: Place) -> Expr:
        """One of a map's tensors, at a place."""
        if not tensor.op.reduce_axis:
            return self._evaluated(stage, tensor, bodies([tensor]), place)
        k, taps = self.k, ReduceStage(tensor)
        total, count = Cell(k, taps.identity(k, place.lanes)[0]), formula(taps.extent, {})
        with self.counted(count), k.loop(0, k.size(count)) as tap:
            term = self._evaluated(stage, tensor, taps.sources, place, (taps.index, tap))
            total.set(taps.join(k, total.get(), term))
        return total.get()

    def _evaluated(
        self,
        stage: Stage,
        tensor: te.Tensor,
        body: Sequence[Expr],
        place: Place,
        *more: tuple[Expr, Expr],
    ) -> Expr:
        own, given = axes(tensor)[1], list(more)
        for load in reversed(loads(tensor.op)):  # those in an index come before its load
            source, _, index, _ = load.args
            if source not in stage.operands:
                value = self._computed(stage, source, place)
            elif same(index, own) or stage.operands[source] in self._values:
                value = self.element(stage.operands[source], place)
            else:
                value = self.element(stage.operands[source], self._moved(place, own, index, given))
            given.append((load, value))
        lanes = max((lanes_of(value) for _, value in given), default=1)
        given = [(node, splat(value, lanes)) for node, value in given]
        return instantiate(self.k, body, variables=[*given, (own, place.indices)])[0]

    def _moved(
        self, place: Place, own: Expr, index: Expr, given: Sequence[tuple[Expr, Expr]]
    ) -> Place:
        """Where `index` leads from a place. What was evenly spaced stays so, if it can."""

        def at(start: Expr) -> Expr:
            (found,) = instantiate(self.k, [index], variables=[*given, (own, start)])
            return self.k.let(cast("int64", found))

        found = None if find([index], is_load) else slopes(index, [own])
        if found is None:
            return Place(at(place.indices), 0, place.lanes, place.mask)
        slope = found[0]
        pace = place.pace and Pace(at(place.pace[0]), place.pace[1], place.pace[2] * slope)
        return Place(at(place.index), place.step * slope, place.lanes, place.mask, None, pace)
