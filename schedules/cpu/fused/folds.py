"""Reductions. Those that need not wait for one another share a pass, with a map that is kept."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice, takewhile

from ....language.kernel import Reference
from ...builder.formula import Size
from ...builder.kernel import Cells
from ...builder.values import Expr, lanes_of, smaller, splat
from ...forms.fold import DEPTH, Fold, Run, State, Visit
from ...fused.evaluator import Place, Read
from ...fused.program import Program
from ...fused.stages import Stage
from ..tasks import Tasks
from .scratch import InScratch

_MOST_IN_A_PASS = 4
"""More would not find registers for their sums."""

_Step = Callable[[Place], None]


class Folding(InScratch):
    def __init__(self, k: Tasks, program: Program) -> None:
        super().__init__(k, program)
        self._folded: dict[int, State] = {}
        """By row, the states of reductions that have shared an earlier row's pass."""

    def reduce(self, fold: Fold, length: Size, read: Read) -> State:
        if self.at not in self._folded:
            stage = self.program.stages[self.at]
            self._fold(length, [stage, *self._followers(stage.row.inputs[0])], [])
        return self._folded[self.at]

    def _keep(self, line: Reference, read: Read) -> None:
        is_map = self.program.stages[line[0]].kind == "map"
        if not is_map or not (followers := self._followers(line)):
            super()._keep(line, read)
            return
        target = self.new_line(line)

        def store(place: Place) -> None:
            place.known[line] = read(place)
            target.store(place, place.known[line])

        self.lines[line] = target
        self._fold(self.program.length(line), followers, [store])

    def _followers(self, line: Reference) -> list[Stage]:
        """The later reductions that can join the pass over a line that is about to be made."""
        program = self.program

        def is_ready(of: Reference, *, in_step: bool) -> bool:
            stage = program.stages[of[0]]
            if of in self._values or of in self.lines or (of == line and in_step):
                return True
            if stage.kind != "map" or of in program.kept or of not in program.lengths:
                return False
            reads = stage.reads(stage.outputs[0])
            return all(is_ready(source, in_step=in_step and is_own) for source, is_own in reads)

        loops = ("state", "iterate", "recur")
        later = takewhile(lambda x: x.kind not in loops, program.stages[self.at + 1 :])
        found = (
            stage
            for stage in later
            if stage.kind == "reduce" and stage.at not in self._folded
            if program.lengths[stage.row.inputs[0]] == program.lengths[line]
            if is_ready(stage.row.inputs[0], in_step=True)
        )
        return [*islice(found, _MOST_IN_A_PASS - 1)]

    def _fold(self, length: Size, stages: Sequence[Stage], steps: Sequence[_Step]) -> None:
        """The reductions, in a pass that takes those `steps` first at each place."""
        k, n, size = self.k, self.k.size(length), DEPTH * self.sweep_lanes // self.lanes
        states = {stage: Cells(k, stage.form.empty(k, self.lanes)) for stage in stages}
        with k.loop(0, n, size) as first:
            self._run([*states.items()], steps, first, k.let(smaller(n - first, size)))
        self._folded |= {stage.at: state.get() for stage, state in states.items()}

    def _run(
        self, folds: Sequence[tuple[Stage, Cells]], steps: Sequence[_Step], first: Expr, count: Expr
    ) -> None:
        """One run of each. A reduction's first walk takes the others along; a second is its own."""
        if not folds:
            for place in self.sweep(first, count):
                for step in steps:
                    with self.k.renaming(str):
                        step(place)
            return
        k, ((stage, state), *others) = self.k, folds
        company = iter([(others, steps)])

        def take_in(visit: Visit, place: Place) -> None:
            with self._own_names(stage) as (_, read):
                visit(read(place), place.index - first, place.mask and place.mask.holds)

        def walk(visit: Visit) -> None:
            waiting, earlier = next(company, ((), ()))
            self._run(waiting, [*earlier, partial(take_in, visit)], first, count)

        def position(offset: Expr) -> Expr:
            return splat(first, lanes_of(offset)) + offset

        with self._own_names(stage):
            run = Run(walk, count, position, self.sweep_lanes, self.sweep_lanes // self.lanes)
            found = stage.form.reduce(k, run)
            with k.when(first > 0):
                state.set(stage.form.merge(k, state.get(), found))
            with k.otherwise():
                state.set(found)
