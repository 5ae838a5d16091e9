"""Vectors along a line whose places, once moved, are evenly spaced again away from the line's ends.

One test for the whole vector then spares it the arithmetic on each lane's index, and the gather.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from tvm import te

from ....language.kernel import Reference
from ...builder.kernel import Cell
from ...builder.values import Expr, both, const, held_as, splat
from ...fused.evaluator import Place
from ...fused.machine import Machine
from ...fused.stages import Stage
from .keeping import CpuProgram

_Shortcut = tuple[Reference, Place]
"""A line, and where in it a stage's elements are if that is inside the line."""


class Ramps(Machine):
    program: CpuProgram

    def _computed(self, stage: Stage, tensor: te.Tensor, place: Place) -> Expr:
        general = partial(super()._computed, stage, tensor)
        if not place.step or tensor != stage.outputs[0]:
            return general(place)
        if not (shortcuts := self._shortcuts(stage, place)):
            return general(place)
        value = Cell(self.k, splat(const(0, held_as(stage.row.dtype)), place.lanes))
        self._branches(value, shortcuts, lambda: general(_copied(place)))
        return value.get()

    def _shortcuts(self, stage: Stage, place: Place) -> list[_Shortcut]:
        program, inputs = self.program, stage.row.inputs
        if not all(x in program.lengths for x in inputs):
            return []
        if stage.row.op == "concatenate":
            later = self.k.let(place.index - self.k.size(program.length(inputs[0])))
            return [(inputs[0], replace(place)), (inputs[1], replace(place, index=later))]
        if stage.row.op == "take" and (slope := program.slope(inputs[1])):
            first = self.element(inputs[1], Place(place.index))
            return [(inputs[0], replace(place, index=first, step=slope * place.step))]
        return []

    def _branches(
        self, value: Cell, shortcuts: Sequence[_Shortcut], general: Callable[[], Expr]
    ) -> None:
        if not shortcuts:
            value.set(general())
            return
        k, ((line, place), *others) = self.k, shortcuts
        n, reach = k.size(self.program.length(line)), place.step * (place.lanes - 1)
        with k.when(both(place.index >= max(-reach, 0), place.index < n - max(reach, 0))):
            value.set(self.element(line, place))
        with k.otherwise():
            self._branches(value, others, general)


def _copied(place: Place) -> Place:
    """For a branch, since what becomes known inside is not known after it."""
    copy = replace(place)
    copy.known.update(place.known)
    return copy
