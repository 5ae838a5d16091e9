"""Filters whose lines can be cut into pieces, so that their length does not matter.

Whoever takes a piece first computes the short lines that it may need, such as the fitted ends of a
Savitzky-Golay filter. It then goes over its places of the outputs, a block at a time.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from ....language.graph import LITERALS
from ....language.kernel import Reference
from ...builder.kernel import KernelBuilder
from ...builder.values import Expr, const
from ...fused.evaluator import Place
from ...fused.stages import Stage
from .filters import FilterProgram

_KINDS = {"input", "map", "reduce", "state", "iterate", *LITERALS}
_MOST_COST = 100
"""A block's places are written out, and more would take too long to compile."""


class PieceProgram(FilterProgram):
    """It keeps no filter's result, and no map just because it is costly."""

    def _keep(self, line: Reference) -> None:
        if line in self.lengths and not self.is_filter(self.stages[line[0]]):
            self.kept.add(line)
            self.addressed.add(line)

    def _is_costly(self, stage: Stage) -> bool:
        return False

    @property
    def short_lines(self) -> set[Reference]:
        """Those that are gone over whole for each piece."""
        return super(FilterProgram, self).whole_lines

    @property
    def can_be_cut(self) -> bool:
        filters = [stage for stage in self.stages if stage.has_taps]
        stored = {self.lengths[x] for x in self.graph.outputs if x in self.lengths}
        return (
            bool(filters)
            and self.kinds <= _KINDS
            and self.cost <= _MOST_COST
            and stored.isdisjoint(self.lengths[x] for x in self.short_lines)
            and all(map(self._is_in_step, filters))
        )

    def _is_in_step(self, stage: Stage) -> bool:
        """Whether only the outputs read a filter, and at one distance from their own places."""
        passes = [use.at for use in self.uses(stage.result)]
        if not self.is_filter(stage) or passes != [len(self.stages)]:
            return False
        return all(x.row.op == "concatenate" or x.is_shift for x, _ in self._steps_to(stage))

    def _steps_to(self, stage: Stage) -> Iterator[tuple[Stage, Reference]]:
        """From the outputs to a filter: each map that reads another place, and the line there."""
        (use,) = self.uses(stage.result)
        steps: Any = use.detour
        for at, index in steps:
            step = self.stages[at]
            yield step, step.reads(step.outputs[0])[index][0]

    def filters_of(self, output: Reference) -> list[Stage]:
        """Those that the outputs of its length read."""
        length = self.lengths[output]
        return [x for x in self.filters for use in self.uses(x.result) if use.sweep == length]

    def distance(self, k: KernelBuilder, stage: Stage) -> Expr:
        """From a place of the outputs to the filter's that it reads, if it reads any."""
        distance = const(0)
        for step, source in self._steps_to(stage):
            if step.is_shift:
                distance += k.scalar("start" + self.graph.scalar_suffix(step.at), "int64")
            elif source != (earlier := step.row.inputs[0]):
                distance -= k.size(self.length(earlier) if earlier in self.lengths else 1)
        return distance


class Summed(NamedTuple):
    """A filter, as one place of the outputs reads it.

    Where that is beyond the filter's ends, the value means nothing, and a concatenation drops it.
    """

    value: Expr

    def load(self, place: Place) -> Expr:
        return self.value

    def store(self, place: Place, value: Expr) -> None:
        raise TypeError("a filter is not kept")
