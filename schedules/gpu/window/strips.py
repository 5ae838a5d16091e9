"""Tiles that are contiguous in memory, all channels together, and move as aligned quads.

A *strip* is a stretch of a line with all its channels, and a *quad* is four neighbouring elements.
A team of threads takes one strip, or with packed words one for each lane of a word:

1. The team copies the strip and its halo to shared memory, quad by quad, in memory's order.
2. Each thread picks out `items` consecutive elements of one channel, and the windows slide.
3. The threads put their results back in memory's order, and the team stores them quad by quad.

A line's first strip starts up to three positions early, so that every strip starts on a quad.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...builder.formula import INNER, OUTER, Formula, N, Size, ceil_div, choose
from ...builder.kernel import Cells
from ...builder.values import Expr, both, cast, const, equal, larger, select, smaller
from ...forms.windows import RADIUS, Check, Windows
from ..lines import GROUP, SharedTile
from ..vectors import QUAD, Vectors
from ..workgroup import GpuDialect, Workgroup
from .indices import clamped
from .sliding import Sliding
from .teams import UNUSABLE, best_team_size
from .words import PackedWords, densest, packed_lanes

_ELEMENTS = OUTER * N * INNER


class Cut:
    """How lines are cut into strips, for workgroups of `threads` with `items` words each."""

    def __init__(self, windows: Windows, threads: int, items: int) -> None:
        self.windows, self.threads, self.items = windows, threads, items
        self.team = best_team_size(threads, self._cost)
        """Threads in a team."""
        self.useful, self.tasks = self._useful(self.team), self._tasks(self.team)
        """The positions that a strip has results for, and the workgroups of the launch."""
        self.count = self._count(self.team)
        """Strips in a line."""
        self.yields = self._useful(threads) * INNER * 100 // (threads * items)
        """The percentage of the longest strip that is not halo."""
        self.fills = _ELEMENTS * 100 // (self.tasks * threads * items * packed_lanes(windows))
        """The percentage of all the tiles' places that give a result."""

    def _cost(self, team: int) -> Formula:
        return choose(self._useful(team) > 0, self._tasks(team), UNUSABLE)

    def _useful(self, team: Size) -> Formula:
        room = team // INNER * self.items - self.windows.halo
        return room // QUAD * QUAD

    def _count(self, team: Size) -> Formula:
        return ceil_div(N + choose(N.divisible(QUAD), 0, QUAD - 1), self._useful(team))

    def _tasks(self, team: Size) -> Formula:
        strips = self.threads // team * packed_lanes(self.windows)
        return ceil_div(OUTER * self._count(team), strips)


class _Strip(NamedTuple):
    start: Expr
    """The position in its line of the first result."""
    quad: Expr
    """The index in the array of that result's quad."""
    low: Expr
    high: Expr
    """Its elements from `low` to `high` lie in the line."""


def kernel(dialect: GpuDialect, cut: Cut, *, long_only: bool) -> Workgroup:
    k = Workgroup(dialect, "strips", cut.tasks, cut.threads, QUAD)
    _Team(k, cut).run(long_only=long_only)
    return k


class _Seat:
    """A thread's place in its team, and the quads of the team's strip that it moves.

    Each GROUP of threads moves one stretch of the strip, in `moves` steps of GROUP neighbouring
    quads, so that every access is coalesced.
    """

    def __init__(self, k: Workgroup, cut: Cut, moves: int) -> None:
        teams = k.small(cut.threads // cut.team)
        team, self.number = k.divide(k.thread, cut.team)
        self.has_team = k.let(team < teams)
        """False for the threads that are left over."""
        team_start = k.thread - self.number
        self.team_slot = k.let(team_start * (moves * QUAD))
        """Where the team's strip starts in shared memory."""
        in_group = k.let(k.thread & (GROUP - 1))
        self.quad = k.let((self.number - in_group) * moves + in_group)
        """The first quad that this thread moves, counted from the strip's start."""
        self.slot = k.let(((k.thread - in_group) * moves + in_group) * QUAD)
        """Where that quad lies in shared memory."""
        self.team = cast("int32", k.task) * teams + team
        """The team's number among those of all workgroups."""


def _strip(k: Workgroup, cut: Cut, number: Expr, has_team: Expr) -> _Strip:
    """Strips are numbered along each line in turn. One past the last has no elements."""
    inner, useful = k.small(INNER), k.small(cut.useful)
    outer, index = k.divide(number, cut.count)
    line_start = k.let(cast("uint32", outer) * k.size(N, "uint32"))
    misalignment = cast("int32", line_start) & (QUAD - 1)
    start = k.let(index * useful - misalignment)
    # Four positions hold `inner` quads.
    fours_before = (line_start + cast("uint32", start)) >> const(2, "uint32")
    quad = fours_before * cast("uint32", inner)
    exists = both(has_team, outer < k.small(OUTER))
    low = larger(-start, 0) * inner
    high = select(exists, smaller(useful, k.small(N) - start) * inner, 0)
    return _Strip(start, k.let(quad), k.let(low), k.let(high))


class _Team:
    """Emits one thread's part in its team's work."""

    def __init__(self, k: Workgroup, cut: Cut) -> None:
        self._k, self._cut, self._words = k, cut, densest(k, cut.windows)
        self._moves = math.ceil(cut.items / QUAD)
        """How many quads each thread moves."""
        rounding = self._moves * QUAD - cut.items
        margin = k.threads * rounding + cut.items
        self._tile = SharedTile(k, self._words.dtype, cut.items, margin)
        seat = self._seat = _Seat(k, cut, self._moves)
        first = k.let(seat.team * self._words.lanes)
        self._strips = [_strip(k, cut, first + i, seat.has_team) for i in range(self._words.lanes)]

    def run(self, *, long_only: bool) -> None:
        k, seat, items = self._k, self._seat, self._cut.items
        # The team's threads are shared out among the channels; `rank` orders those of one.
        channel, rank = k.divide(seat.number, self._cut.team // INNER)
        has_channel = k.let(both(seat.has_team, channel < k.small(INNER)))
        first_element = rank * k.small(items * INNER) + channel
        own_slot = k.let(seat.team_slot + select(has_channel, first_element, 0))

        # The first result needs the `reach` positions before it, which are loaded as whole quads.
        reach = len(self._cut.windows.stages) * RADIUS
        halo_quads = ceil_div(reach * INNER, QUAD)
        surplus = halo_quads * QUAD - reach * INNER
        self._load(halo_quads)
        terms = self._pick_out(own_slot, surplus)

        positions = [k.let(each.start - k.small(reach) + rank * items) for each in self._strips]
        sliding = Sliding(self._words, self._tile, long_only=long_only)
        self._put_back(sliding.stages(terms.get(), positions), own_slot, has_channel)
        self._store_quads()
        self._store_loose_ends()

    def _pick_out(self, own_slot: Expr, surplus: Formula) -> Cells:
        """This thread's terms, from a loaded strip that has `surplus` elements before its halo."""
        k, shared, items = self._k, self._tile.words, self._cut.items
        k.barrier()
        first = k.let(own_slot + k.small(surplus))
        terms = Cells(k, [const(0, shared.dtype)] * items)
        for step in self._steps():
            terms.set([shared[first + i * step] for i in range(items)])
        k.barrier()
        return terms

    def _put_back(self, results: Sequence[Expr], own_slot: Expr, has_channel: Expr) -> None:
        """Interleave the channels' results in shared memory."""
        k = self._k
        k.barrier()
        with k.when(has_channel):
            for step in self._steps():
                for i, result in enumerate(results):
                    self._tile.words[own_slot + i * step] = result
        k.barrier()

    def _steps(self) -> Iterator[Expr | int]:
        """The distance between a channel's elements. Rows get a branch with a constant one."""
        with self._k.when(equal(self._k.small(INNER), 1)):
            yield 1
        with self._k.otherwise():
            yield self._k.small(INNER)

    def _slots(self, move: int) -> list[Expr]:
        return [self._seat.slot + (move * GROUP * QUAD + j) for j in range(QUAD)]

    def _load(self, halo_quads: Formula) -> None:
        """The strips from `halo_quads` before their first results."""
        k, words, windows = self._k, self._words, self._cut.windows
        x, check = Vectors(k, "x", windows.dtype, QUAD), Check(k, windows)
        own, count = cast("uint32", self._seat.quad - k.small(halo_quads)), _ELEMENTS // QUAD
        firsts = [k.let(strip.quad + own) for strip in self._strips]
        loaded = [
            [x.fetch(clamped(k, first + const(move * GROUP, "uint32"), count)) for first in firsts]
            for move in range(self._moves)
        ]
        for move, vectors in enumerate(loaded):
            if isinstance(words, PackedWords):
                squares = zip(*map(x.words, vectors), strict=True)
                terms = [word for square in squares for word in words.transposed(square)]
            else:
                terms = [cast(words.dtype, check.term(value)) for value in x.unpack(vectors[0])]
            for slot, term in zip(self._slots(move), terms, strict=True):
                self._tile.words[slot] = term
        with k.when(k.small(_ELEMENTS % QUAD) > 0):
            for lane, first in enumerate(firsts):
                self._load_last_quad(k.let(k.size(count, "uint32") - first), lane, check)
        check.report()

    def _load_last_quad(self, ahead: Expr, lane: int, check: Check) -> None:
        """The array ends within it. It lies `ahead` of this thread's first, and may be its own."""
        k, shared, x = self._k, self._tile.words, self._k.buffer("x", self._cut.windows.dtype)
        is_near = ahead < const(self._moves * GROUP, "uint32")
        with (
            k.rarely(both(is_near, equal(ahead & const(GROUP - 1, "uint32"), 0))),
            k.loop(0, k.small(_ELEMENTS % QUAD)) as j,
        ):
            term = check.term(x[k.size(_ELEMENTS // QUAD * QUAD) + j])
            slot = k.let(self._seat.slot + cast("int32", ahead) * QUAD + j)
            shared[slot] = self._words.with_lane(shared[slot], lane, term)

    def _output(self, strip: _Strip, word: Expr, element: Expr) -> Expr:
        return self._words.output(word, strip.start + self._k.divide(element, INNER)[0])

    def _store_quads(self) -> None:
        k, words = self._k, self._words
        out = Vectors(k, "out", self._cut.windows.result, QUAD)
        firsts = [k.let(cast("int64", each.quad) + self._seat.quad) for each in self._strips]
        counts = [k.let((each.high >> 2) - self._seat.quad) for each in self._strips]
        for move in range(self._moves):
            staged = [self._tile.words[slot] for slot in self._slots(move)]
            element = k.let((self._seat.quad + move * GROUP) * QUAD)
            if isinstance(words, PackedWords):
                vectors = [out.of_words(each) for each in _to_strips(words, staged)]
            else:
                values = [
                    self._output(self._strips[0], x, element + j) for j, x in enumerate(staged)
                ]
                vectors = [out.pack(values)]
            for strip, first, count, vector in zip(
                self._strips, firsts, counts, vectors, strict=True
            ):
                is_whole = count > move * GROUP
                with k.when(is_whole if move else both(is_whole, element >= strip.low)):
                    out.put(first + move * GROUP, vector)

    def _store_loose_ends(self) -> None:
        """Where a line starts or ends inside a quad, a thread takes each of that quad's places."""
        k, out = self._k, self._k.buffer("out", self._cut.windows.result)
        seat = self._seat.number
        with k.when(both(k.small(N * INNER % QUAD) > 0, seat < 2 * QUAD)):
            for index, strip in enumerate(self._strips):
                edge = k.let(select(seat < QUAD, strip.low, strip.high))
                element = k.let((edge & -QUAD) + (seat & (QUAD - 1)))
                with k.when(
                    both((edge & (QUAD - 1)) > 0, element >= strip.low, element < strip.high)
                ):
                    word = self._words.lane(self._tile.words[self._seat.team_slot + element], index)
                    place = cast("int64", strip.quad) * QUAD + element
                    out[place] = self._output(strip, word, element)


def _to_strips(words: PackedWords, quad: Sequence[Expr]) -> list[Sequence[Expr]]:
    """From a word for each of four elements to the words of a quad for each strip."""
    squares = [words.transposed(quad[at : at + words.lanes]) for at in range(0, QUAD, words.lanes)]
    return list(zip(*squares, strict=True))
