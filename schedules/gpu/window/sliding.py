"""Windows over a tile in which each thread holds consecutive words of a line.

A window longer than a thread's items is a suffix of them, a middle that all the thread's windows
share, and a prefix of the words after that (van Herk's method at two levels). Only the middle
costs more as it grows, and its whole threads are combined four at a time, level by level.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce

from ...builder.formula import Formula, N, ceil_div, choose
from ...builder.kernel import Cell, Cells
from ...builder.values import Expr, const, div, nonzero, select, smaller
from ...forms.stages import ReduceStage
from ...forms.windows import RADIUS
from ..lines import SharedTile
from .words import Registers, Words


def is_long(items: int) -> Formula:
    return items <= 2 * RADIUS


class Sliding:
    def __init__(self, words: Words, tile: SharedTile, *, long_only: bool = False) -> None:
        """A kernel for `long_only` windows needs fewer registers; its route must test `is_long`."""
        self._long_only = long_only
        self._k, self._words, self._tile = words.k, words, tile
        self._totals = self._k.array(words.dtype, self._k.threads, "shared")
        self._radius = self._k.small(RADIUS)

    def stages(
        self, terms: Sequence[Expr], firsts: Sequence[Expr], *, staged: bool = False
    ) -> list[Expr]:
        """Every stage's windows. With `staged`, the terms are clipped and in shared memory.

        Each stage leaves in place j the window that starts there, so results drift by a radius.
        Other threads may still be reading shared memory when this returns.
        """
        k, words, values = self._k, self._words, Cells(self._k, terms)
        gaps: Sequence[Expr | None] = [None] * len(terms)
        for index, stage in enumerate(words.windows.stages):
            if index:
                k.barrier()
                values.set([words.term(index, *x) for x in zip(values.get(), gaps, strict=True)])
            if index or not staged:
                centres = [k.let(first + index * self._radius) for first in firsts]
                words.clip(stage, values, centres, k.size(N))
                self._tile.write(values.get())
            if words.windows.gaps and not index:
                gaps = self._gaps()
            with k.when(None if self._long_only else 2 * self._radius >= self._tile.items):
                self._van_herk(stage, values)
            if not self._long_only:
                with k.otherwise():
                    k.barrier()
                    self._short_window(stage, values)
        return values.get()

    def _gaps(self) -> list[Expr]:
        """Whether each of this thread's first windows is centred on a gap, held in one register."""
        k, tile = self._k, self._tile
        k.barrier()
        centres = tile.read(smaller(self._radius, tile.ahead))
        bits = [const(1 << i, "uint32") for i in range(len(centres))]
        found = [
            select(self._words.windows.is_gap(k, x), bit, 0)
            for x, bit in zip(centres, bits, strict=True)
        ]
        word = k.let(reduce(operator.or_, found))
        return [nonzero(word & bit) for bit in bits]

    def _read(self, shift: Expr | int, count: int | None = None) -> list[Registers]:
        return [self._words.open(word) for word in self._tile.read(shift, count)]

    def _short_window(self, stage: ReduceStage, values: Cells) -> None:
        """Takes in neighbours two at a time. Where overlaps are harmless, a longer window does so
        for a third of its length, and joins three of those."""
        k, words, tile = self._k, self._words, self._tile
        overlaps = stage.is_idempotent
        steps = k.small(choose(RADIUS > 3, ceil_div(RADIUS - 1, 3), RADIUS) if overlaps else RADIUS)
        found = [Cells(k, words.open(value)) for value in values.get()]
        with k.loop(0, steps) as step:
            ahead = self._read(2 * step + 1, tile.items + 1)
            for i, each in enumerate(found):
                each.set(words.join(stage, each.get(), *ahead[i : i + 2]))
        if overlaps:
            with k.when(steps < self._radius):
                k.barrier()
                tile.write([words.close(each.get()) for each in found])
                k.barrier()
                half = k.let(self._radius - steps)
                for each, *others in zip(
                    found, self._read(half), self._read(2 * half), strict=True
                ):
                    each.set(words.join(stage, each.get(), *others))
        values.set([words.close(each.get()) for each in found])

    def _van_herk(self, stage: ReduceStage, values: Cells) -> None:
        k, words, tile = self._k, self._words, self._tile
        *own, last = (words.open(value) for value in values.get())
        suffixes = [last]
        for term in reversed(own):
            suffixes.insert(0, words.join(stage, term, suffixes[0]))
        self._totals[k.thread] = words.close(suffixes[0])
        k.barrier()
        reach, spill = k.split(2 * self._radius, tile.items)
        middle = Cells(k, self._whole_threads(stage, k.let(reach - 1)))
        rest, fours = k.let(smaller(reach * tile.items, tile.ahead)), k.let(spill & -4)
        for start, stop, count in ((0, fours, 4), (fours, spill, 1)):
            with k.loop(start, stop, count) as j:
                middle.set(words.join(stage, middle.get(), *self._read(rest + j, count)))
        prefix, results = middle.get(), []
        ends = self._read(smaller(2 * self._radius, tile.ahead))
        for suffix, end in zip(suffixes, ends, strict=True):
            prefix = words.join(stage, prefix, end)
            results.append(words.close(words.join(stage, suffix, prefix)))
        values.set(results)

    def _total(self, ahead: Expr) -> Registers:
        """Threads whose windows leave the tile read something in range; nothing keeps that."""
        k = self._k
        place = smaller(k.thread + ahead * self._tile.pitch, k.threads - 1)
        return self._words.open(self._totals[place])

    def _whole_threads(self, stage: ReduceStage, count: Expr) -> Registers:
        """The totals of the line's next `count` threads, combined. Overwrites the totals."""
        k, words = self._k, self._words
        found, left = Cells(k, words.open(words.identity(stage))), Cell(k, count)
        at, size = (Cell(k, const(1, "int32")) for _ in range(2))

        def take(entries: Expr) -> None:
            with k.loop(0, entries):
                found.set(words.join(stage, found.get(), self._total(at.get())))
                at.set(at.get() + size.get())

        with k.repeat_while(size, k.let(div(count, 12))) as step:
            take(left.get() & 3)
            four = [self._total(i * step) for i in range(4)]
            k.barrier()
            self._totals[k.thread] = words.close(words.join(stage, *four))
            k.barrier()
            left.set(left.get() >> 2)
            size.set(step * 4)
        take(left.get())
        return found.get()
