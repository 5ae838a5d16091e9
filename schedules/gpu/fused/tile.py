"""Scans and windows on a team's tile in shared memory, of which each member takes a stretch.

The stretches have an odd length, so that neighbours meet in no bank. Both methods begin when every
thread has written its terms, and leave each result in its term's place for any thread to read.
"""

from __future__ import annotations

from dataclasses import dataclass

from ...builder.formula import Size
from ...builder.kernel import Cell
from ...builder.values import Expr, larger, select, smaller
from ...forms.stages import ReduceStage
from .lines import Words
from .team import Team


@dataclass(frozen=True)
class Tile:
    team: Team
    items: int
    words: Words
    origin: Expr
    gap: Size
    """The room after a tile, and before the first. For a window it is at least `items`."""

    @property
    def _own(self) -> Expr:
        return self.team.k.let(self.team.member * self.items)

    def scan(self, stage: ReduceStage, is_exclusive: Expr) -> Expr:
        """Gives the total."""
        k, first = self.team.k, self.team.k.let(self.origin + self._own)
        prefixes = Words.local(k, self.words.dtype, self.items)
        so_far = Cell(k, stage.identity(k)[0])
        k.barrier()
        with k.unrolled(self.items) as i:
            old = so_far.get()
            so_far.set(stage.join(k, old, self.words[first + i]))
            prefixes[i] = select(is_exclusive, old, so_far.get())
        before, total = self.team.scan(stage, so_far.get())
        with k.unrolled(self.items) as i:
            self.words[first + i] = stage.join(k, before, prefixes[i])
        k.barrier()
        self.team.steps.add(2 * self.items + 2)
        return total

    def slide(self, stage: ReduceStage, radius: Size) -> None:
        """Centred windows, clipped to the tile."""
        k, team, items = self.team.k, self.team, self.items
        (nothing,), found = stage.identity(k), Words.local(k, self.words.dtype, items)
        end = k.let(self.origin + k.small(team.size * items))
        with k.loop(team.member, k.small(self.gap), k.small(team.size)) as i:
            self.words[end + i] = nothing
        with k.when(team.number < 1), k.loop(team.member, items, k.small(team.size)) as i:
            self.words[self.origin - 1 - i] = nothing
        k.barrier()
        with k.when(k.small(radius) >= items // 2):
            self._long(stage, radius, found)
        with k.otherwise():
            self._short(stage, k.small(radius), found)
        k.barrier()
        first = k.let(self.origin + self._own)
        with k.unrolled(items) as i:
            self.words[first + i] = found[i]
        k.barrier()
        team.steps.add(team.size + items * (items // 2 + 12))

    def _short(self, stage: ReduceStage, radius: Expr, found: Words) -> None:
        """Takes in neighbours two at a time."""
        k, first = self.team.k, self.team.k.let(self.origin + self._own - radius)
        with k.unrolled(self.items) as i:
            found[i] = self.words[first + i]
        with k.loop(first + 1, first + 2 * radius, 2) as at:
            nearer = Cell(k, self.words[at])
            with k.unrolled(self.items) as i:
                further = self.words[at + i + 1]
                found[i] = stage.join(k, found[i], nearer.get(), further)
                nearer.set(further)

    def _long(self, stage: ReduceStage, radius: Size, found: Words) -> None:
        """van Herk's method: a member's windows share a middle, and add a suffix of what lies left
        of that and a prefix of what lies right."""
        k, items, own, reach = self.team.k, self.items, self._own, self.team.k.small(radius)
        so_far = Cell(k, self._middle(stage, radius))
        left = k.let(self.origin + larger(own - reach, -items))
        right = k.let(self.origin + smaller(own + reach + 1, k.small(self.team.size * items)))
        found[items - 1] = so_far.get()
        with k.unrolled(items - 1) as i:
            so_far.set(stage.join(k, self.words[left + (items - 2) - i], so_far.get()))
            found[items - 2 - i] = so_far.get()
        so_far.set(stage.identity(k)[0])
        with k.unrolled(items - 1) as i:
            so_far.set(stage.join(k, so_far.get(), self.words[right + i]))
            found[i + 1] = stage.join(k, found[i + 1], so_far.get())

    def _middle(self, stage: ReduceStage, radius: Size) -> Expr:
        """So many whole stretches, and a few more places.

        Each member totals a stretch that begins where some middle does. No one takes the places
        after the last of those, so a line ends a stretch before its tile does.
        """
        k, team, items = self.team.k, self.team, self.items
        behind, shift = (radius + 1) // items - 1, (radius + 1) % items
        whole, spare = (2 * radius + 2) // items - 1, (2 * radius + 2) % items
        first, total = (
            k.let(self.origin + self._own - k.small(shift)),
            Cell(k, stage.identity(k)[0]),
        )
        with k.unrolled(items) as i:
            total.set(stage.join(k, total.get(), self.words[first + i]))
        posts = team.posts([self.words.dtype])
        posts[k.thread] = [total.get()]
        k.barrier()
        total.set(stage.identity(k)[0])
        start = k.let(-smaller(k.small(behind), team.member))
        stop = smaller(k.small(whole - behind), k.small(team.size) - team.member)
        with k.loop(start, stop) as other:
            total.set(stage.join(k, total.get(), *posts[team.neighbour(other)]))
        rest = smaller(self._own + k.small(radius + 1 - spare), k.small(team.size * items))
        rest, fours = k.let(self.origin + rest), k.small(spare // 4 * 4)
        for begin, end, count in ((0, fours, 4), (fours, k.small(spare), 1)):
            with k.loop(rest + begin, rest + end, count) as at:
                total.set(stage.join(k, total.get(), *(self.words[at + i] for i in range(count))))
        return total.get()
