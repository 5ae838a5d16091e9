"""A moving window over a padded tile in cache.

Each pass makes every place cover a longer window, with unaligned vector loads and no shuffles.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..builder.formula import Size
from ..builder.kernel import Cell
from ..builder.values import Expr, const, div, smaller
from ..forms.stages import ReduceStage
from .tasks import Scratch, Tasks

Reader = Callable[[Expr, int], Expr]
"""Gives that many of the finished windows that start at a slot of the tile."""


@dataclass
class Passes:
    k: Tasks
    tile: Scratch
    capacity: Size
    radius: Expr
    width: Expr
    """How many slots lie between two places of a line."""
    lanes: int
    meanwhile: Callable[[Expr], None] = lambda slot: None
    """Emits whatever else is to be done at each slot of a pass."""

    def slide(self, stage: ReduceStage, extent: Expr) -> Reader:
        """Overwrites the tile's first `extent` slots, and up to two vectors more."""
        return (self._overlap if stage.is_idempotent else self._disjoint)(stage, extent)

    def _gather(self, stage: ReduceStage, slot: Expr, shifts: Sequence[Expr], lanes: int) -> Expr:
        loads = [self.tile.load(slot + shift, lanes) for shift in (0, *shifts)]
        return stage.join(self.k, *loads)

    def _overlap(self, stage: ReduceStage, extent: Expr) -> Reader:
        """For a minimum or maximum, whose pieces may overlap. The last pass is the reader's."""
        k, window = self.k, self.k.let(2 * self.radius + 1)
        covered = Cell(k, const(1))
        with k.repeat_while(covered, k.let(div(window + 4, 5))) as step:
            shifts = [k.let(i * step * self.width) for i in (1, 2, 3)]
            with k.loop(0, extent - (4 * step - 1) * self.width, self.lanes) as slot:
                self.meanwhile(slot)
                self.tile[slot] = self._gather(stage, slot, shifts, self.lanes)
            covered.set(4 * step)
        step = covered.get()
        last = [k.let(smaller(i * step, window - step) * self.width) for i in (1, 2, 3, 4)]
        return lambda slot, lanes: self._gather(stage, slot, last, lanes)

    def _disjoint(self, stage: ReduceStage, extent: Expr) -> Reader:
        """For a sum: one piece for each binary digit of the window."""
        k, lanes, window = self.k, self.lanes, self.k.let(2 * self.radius + 1)
        sums = k.scratch(f"sums_{stage.dtypes[0]}", stage.dtypes[0], self.capacity)
        count, taken = k.let(extent - (window - 1) * self.width), Cell(k, const(1))
        with k.loop(0, count, lanes) as slot:
            sums[slot] = self.tile.load(slot, lanes)
        with k.doubling(k.let(self.radius + 1)) as step:
            with k.loop(0, extent - (2 * step - 1) * self.width, lanes) as slot:
                self.tile[slot] = self._gather(stage, slot, [step * self.width], lanes)
            with k.when((self.radius & step) > 0):
                shift = k.let(taken.get() * self.width)
                with k.loop(0, count, lanes) as slot:
                    sums[slot] = stage.join(
                        k, sums.load(slot, lanes), self.tile.load(slot + shift, lanes)
                    )
                taken.set(taken.get() + 2 * step)
        return sums.load
