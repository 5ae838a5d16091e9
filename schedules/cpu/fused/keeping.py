"""Which lines a CPU keeps. A pass over scratch memory often costs more than computing again."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

from ....language.kernel import Reference
from ...fused.program import COSTLY, Program, Use, operations
from ...fused.stages import Stage

_SIGNS = {"add": (1, 1), "subtract": (1, -1), "negative": (-1,)}


class CpuProgram(Program):
    """A filter's operand is not kept, since it is written out a tile at a time (`tiles.py`)."""

    def __init__(self, program: Program, *, is_side_by_side: bool) -> None:
        self._is_side_by_side = is_side_by_side
        """Whether the lanes are lines, so that a recurrence computes on whole vectors."""
        self._costly: dict[int, bool] = {}
        self._arrange(program.graph, program.stages)

    def slope(self, line: Reference) -> int | None:
        """How much an int64 grows from place to place, if that is known and always the same."""
        row = self.stages[line[0]].row
        if line not in self.lengths:
            return 0
        if row.op == "positions":
            return 1
        if row.op not in _SIGNS or row.dtype != "int64":
            return None
        slopes: list[Any] = [self.slope(each) for each in row.inputs]
        return None if None in slopes else sum(map(int.__mul__, _SIGNS[row.op], slopes))

    @property
    def is_filter(self) -> bool:
        """Whether it has taps, and no pass but the last need be as long as its outputs."""
        stored = {self.lengths[x] for x in self.graph.outputs if x in self.lengths}
        is_streamed = stored and stored.isdisjoint(self.lengths[x] for x in self.whole_lines)
        return bool(is_streamed) and any(stage.has_taps for stage in self.stages)

    def is_last_state(self, stage: Stage) -> bool:
        return self.takes_last_state(stage)

    def updates_in_place(self, loop: Stage) -> bool:
        """It may if no line's next value reads a state at another place."""
        states, updates = loop.row.loop
        moved, own = set[Reference](), set(updates)
        for stage in reversed(self.stages[states[0][0] : loop.at]):
            if stage.kind == "map" and stage.result in self.lengths.keys() & (own | moved):
                for source, is_own in stage.reads(stage.outputs[0]):
                    (own if is_own and stage.result not in moved else moved).add(source)
        return moved.isdisjoint(self.lengths.keys() & states)

    def is_only_a_result(self, loop: Stage, state: Reference) -> bool:
        states, updates = loop.row.loop
        readers = [x for x in self.stages[state[0] : loop.at] if state in x.row.inputs]
        if [x.result for x in readers] != [updates[states.index(state)]]:
            return False
        (update,) = readers
        is_read = any(update.result in x.row.inputs for x in self.stages[update.at : loop.at])
        is_frozen = update.row.op == "where" and update.row.inputs[:2] == (states[-1], state)
        return is_frozen and not is_read and update.row.inputs[2] != state

    def _update_sweep(self, loop: Stage, state: Reference) -> tuple[bool, str]:
        """Those that are only results come first, while the others are as they were."""
        return not self.is_only_a_result(loop, state), self.lengths.get(state, "")

    def _keep_for_steps(self, line: Reference) -> None:
        if not self._is_side_by_side:
            self._keep(line)

    def _keep_states(self, result: Reference) -> None:
        if self.uses(result):
            self._keep(result)

    def _source(self, step: Hashable) -> tuple[Stage, Reference] | None:
        """The map that makes a step of a detour, and the line that this leads to."""
        if not isinstance(step, tuple) or self.stages[step[0]].kind != "map":
            return None
        stage = self.stages[step[0]]
        return stage, stage.reads(stage.outputs[0])[step[1]][0]

    def _is_tiled(self, use: Use) -> bool:
        """Whether a tile of the line is written out for it, or written straight to its target."""
        stage = self.stages[use.at] if use.at < len(self.stages) else None
        if stage and not (stage.kind == "map" and stage.result in self.kept and use.sweep == 0):
            return False
        steps = [self._source(step) for step in use.detour]
        return all(step and self._passes_tiles(*step) for step in steps)

    def _passes_tiles(self, stage: Stage, source: Reference) -> bool:
        if stage.has_taps:
            return source != stage.row.inputs[1]
        return stage.row.op == "concatenate" or stage.is_shift

    def _read(self, line: Reference, uses: Iterable[Use]) -> None:
        once = (use._replace(is_repeated=False) if self._is_tiled(use) else use for use in uses)
        super()._read(line, once)

    def _is_costly(self, stage: Stage) -> bool:
        """Without the costly lines that others read too, which are kept in any case."""
        if stage.at not in self._costly:
            maps, pending = set(), [stage]
            while pending:
                maps.add(each := pending.pop())
                sources = {self.stages[x[0]] for x in each.row.inputs if x in self.lengths} - maps
                pending += (x for x in sources if x.kind == "map" and not self._is_shared(x))
            self._costly[stage.at] = sum(map(operations, maps)) >= COSTLY
        return self._costly[stage.at]

    def _is_shared(self, stage: Stage) -> bool:
        readers = sum(stage.result in each.row.inputs for each in self.stages)
        return readers > 1 and self._is_costly(stage)

    def _is_worth_keeping(self, stage: Stage) -> bool:
        own, uses = stage.result, self.uses(stage.result)
        if own in self.lengths and self.slope(own) is not None:
            return False
        is_joined = stage.has_taps or stage.row.op == "concatenate"
        is_filtered = is_joined and any(each.has_taps for each in self._inlined(stage, set()))
        if is_filtered and not all(map(self._is_tiled, uses)):
            return True
        return super()._is_worth_keeping(stage)
