"""Dividing a workgroup into equal teams of threads, each of which works on a tile of its own."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ...builder.formula import Formula, least
from ..lines import GROUP

UNUSABLE = 2**50
"""The cost of a team whose tile the halo would fill."""


def best_team_size(threads: int, cost: Callable[[int], Formula]) -> Formula:
    """The threads in a team, as a multiple of GROUP, for which `cost` is least at launch.

    Large teams spend less of their tiles on halos; small ones waste less past a line's end.
    """
    team_counts = range(1, threads // GROUP + 1)
    sizes = {threads // teams // GROUP * GROUP for teams in team_counts}
    return _cheapest({size: cost(size) for size in sorted(sizes)})


def _cheapest(costs: Mapping[int, Formula]) -> Formula:
    """The positive key with the least cost; on a tie, the smaller.

    Formulas have a minimum but no argmin. So each key rides below its cost as the last digit of
    a number, in a base as large as any key.
    """
    base = max(costs)
    numbers = [cost * base + key - 1 for key, cost in costs.items()]
    return least(*numbers) % base + 1
