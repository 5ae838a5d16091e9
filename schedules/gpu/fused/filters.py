"""Filters in a tile of shared memory. Each thread takes the taps for a stretch of neighbours.

A term that it has read from shared memory then serves several taps, and a weight all its places.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ....language.kernel import Reference
from ...builder.formula import Size
from ...builder.kernel import Cells
from ...builder.values import Expr, cast, nonzero
from ...fused.program import Use
from ...fused.stages import Stage
from ...fused.taps import Taps
from .recurrences import TeamProgram
from .tile import Tile

_GROUPS = (8, 4, 2, 1)
"""How many taps are taken at once: the first as often as it fits, and then each of the others."""


class FilterProgram(TeamProgram):
    """A filter is a pass of its own, as a window is. Its operand is put in the tile part by part,
    so that the margins of a padded line cost nothing at its other places."""

    def is_filter(self, stage: Stage) -> bool:
        are_lines = all(each in self.lengths for each in stage.row.inputs)
        return stage.has_taps and are_lines and not self.recurrence(stage.at)

    @property
    def filters(self) -> list[Stage]:
        return [*filter(self.is_filter, self.stages)]

    def parts(self, line: Reference, start: Size = 0) -> Iterator[tuple[Reference, Size, Size]]:
        """Those that it is a concatenation of, each with its start and its length."""
        row = self.stages[line[0]].row
        if row.op == "concatenate" and all(each in self.lengths for each in row.inputs):
            for each in row.inputs:
                yield from self.parts(each, start)
                start += self.length(each)
        else:
            yield line, start, self.length(line)

    def is_margin(self, part: Reference, of: Reference) -> bool:
        """Whether it is likely to be short, and so not worth code for each of a thread's places."""
        return part != of and self.stages[part[0]].row.op in ("slice", "repeat")

    @property
    def whole_lines(self) -> set[Reference]:
        return super().whole_lines | {stage.row.inputs[0] for stage in self.filters}

    def _place(self, stage: Stage) -> None:
        if not self.is_filter(stage):
            return super()._place(stage)
        at, (source, weights) = stage.at, stage.row.inputs
        for index, (part, _, _) in enumerate(self.parts(source)):
            detour = ((at, index),) if self.is_margin(part, source) else ()
            self._read(part, [Use(at, index, detour)])
        self._read(weights, [Use(at, "weights", ((at, "weights"),), is_repeated=True)])
        return self._keep(stage.result)


def correlate(
    tile: Tile, taps: Taps, start: Expr, count: Expr, weight: Callable[[Expr], Expr]
) -> None:
    """Replace the tile's first `count` terms by their sums, which are the filter's from its place
    `start` on. Up to a stretch more are read."""
    k, team, items = tile.team.k, tile.team, tile.items
    own, length = k.let(team.member * items), k.small(taps.count)
    first, totals = k.let(tile.origin + own), Cells(k, taps.start(items))

    def take(tap: Expr, size: int, *, all_count: bool = True) -> None:
        """Each sum gets its terms in the taps' order."""
        weights, found = [weight(k.let(cast("int64", tap + i))) for i in range(size)], totals.get()
        for place in range(items + size - 1):
            x = tile.words[first + tap + place]
            for i in range(max(place - items + 1, 0), min(place + 1, size)):
                at = None if all_count else (start + (own + place), cast("int64", tap))
                found[place - i] = taps.added(found[place - i], x, weights[i], at)
        totals.set(found)

    k.barrier()
    with k.when(own < count):
        with k.when(taps.all_count_within(start, count)):
            with k.loop(0, length & -_GROUPS[0], _GROUPS[0]) as tap:
                take(tap, _GROUPS[0])
            for size in _GROUPS[1:]:
                with k.when(nonzero(length & size)):
                    take(k.let(length & -2 * size), size)
        with k.otherwise(), k.loop(0, length) as tap:
            take(tap, 1, all_count=False)
    k.barrier()
    for i, total in enumerate(totals.get()):
        tile.words[first + i] = taps.result(total)
    k.barrier()
    team.steps.add(taps.count + 2)
