"""Recurrences on a GPU. One thread takes all the steps, unless stretches of them have a summary."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from ....language.kernel import Reference
from ...builder.formula import Formula, Size, ceil_div, least, log2_up
from ...builder.kernel import Cells
from ...builder.values import Expr, cast, const, equal, larger
from ...forms.steps import operands_of
from ...fused.evaluator import Line, Pace, Place
from ...fused.program import Program
from ...fused.stages import Stage
from ..workgroup import Workgroup
from .summaries import SUMMARIES, Summary
from .team import Steps

if TYPE_CHECKING:
    from .teams import Teams

_WRITTEN_OUT = (4, 1)
"""Steps of a stretch, so that their loads need not wait."""


class TeamProgram(Program):
    """A partitioned recurrence keeps only the states that are read, where they were written."""

    def __init__(self, program: Program) -> None:
        self._arrange(program.graph, program.stages)

    @cached_property
    def summaries(self) -> dict[int, tuple[Summary, list[Reference]]]:
        """By the row of each recurrence that is partitioned; with the operands of its step."""
        return {
            loop.at: (summary, operands)
            for loop in self.loops.values()
            for summary in (SUMMARIES if loop.kind == "recur" else ())
            if (operands := operands_of(self.graph, loop.row, *summary[:3]))
        }

    @property
    def has_serial_steps(self) -> bool:
        return any(x.kind == "recur" and x.at not in self.summaries for x in self.loops.values())

    def is_last_state(self, stage: Stage) -> bool:
        return self.takes_last_state(stage) and stage.row.inputs[0][0] in self.summaries

    def _keep_for_steps(self, line: Reference) -> None:
        row = self.stages[line[0]].row
        if row.op != "slice" or row.inputs[0][0] not in self.summaries:
            super()._keep_for_steps(line)

    def _keep_states(self, result: Reference) -> None:
        if result[0] not in self.summaries or self.uses(result):
            super()._keep_states(result)


def in_order(
    k: Workgroup, counter: Steps, begin: Expr, end: Expr, most: Size, at_once: Sequence[int]
) -> Iterator[list[Place]]:
    """Emit loops over up to `most` places. Each gives as many at once as its entry, the last 1."""
    for size in at_once:
        whole = k.let(begin + ((end - begin) & -size))
        with counter.loop(most // size), k.loop(begin, whole, size) as first:
            steps = [Pace(first, const(step), const(1)) for step in range(size)]
            yield [Place(k.let(first + pace.count), pace=pace) for pace in steps]
        begin, most = whole, size


def in_partitions(machine: Teams, loop: Stage, targets: Mapping[Reference, Line]) -> Cells:
    """About √n members take a stretch each. All of the team get the last states."""
    k, team, (summary, operands) = machine.k, machine.team, machine.program.summaries[loop.at]
    n = machine.program.length(loop.row.loop[0][0])
    root = Formula("shift", (1, (log2_up(n) + 1) // 2))
    stretch = ceil_div(n, least(root, team.size)) // 2 * 2 + 1  # so that no two meet in a bank
    count = ceil_div(n, stretch)

    # Neighbouring workgroups start with different warps, and so load different schedulers.
    turn = k.let((team.member + cast("int32", k.task & 31) * 32) & k.small(team.size - 1))
    has_stretch, last = k.let(turn < k.small(count)), k.small(count - 1)
    # The first stretch is the short one: real steps at the line's end damp the relay's rounding.
    end = k.let(k.size(n) - cast("int64", last - turn) * k.size(stretch))
    begin = k.let(larger(end - k.size(stretch), 0))

    own = Cells(k, [const(each, "float64") for each in summary.empty])
    with k.when(has_stretch):
        for places in in_order(k, team.steps, begin, end, stretch, _WRITTEN_OUT):
            for place in places:
                given = [machine.element(each, place) for each in operands]
                own.set(summary.extended(k, own.get(), given, k.let(equal(place.index, begin + 1))))

    states, mailboxes = machine.first_states(loop), team.mailboxes(["float64"] * summary.states)
    with team.steps.loop(count), k.loop(0, last) as sender:
        with k.when(equal(turn, sender)):
            mailboxes[team.number] = summary.applied(k, own.get(), states.get())
        k.barrier()
        with k.when(equal(turn, sender + 1)):
            states.set(mailboxes[team.number])

    with k.when(has_stretch):
        for places in in_order(k, team.steps, begin, end, stretch, _WRITTEN_OUT):
            machine.take_steps(loop, places, states, targets)
    with k.when(equal(turn, last)):
        mailboxes[team.number] = states.get()
    k.barrier()
    states.set(mailboxes[team.number])
    k.barrier()
    return states
