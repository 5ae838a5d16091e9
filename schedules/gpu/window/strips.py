"""Tiles that are contiguous in memory, all channels together, and move as aligned quads.

A crew of threads takes one strip for each lane of a word. Shared memory holds the strips in
memory's order on the way in and out, and thread by thread in between. A line's first strip starts
up to three positions early, so that every strip starts on a quad.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...builder.formula import INNER, OUTER, Formula, N, Size, ceil_div, choose
from ...builder.kernel import Cells
from ...builder.values import Expr, both, cast, const, equal, larger, select, smaller
from ...forms.windows import RADIUS, Check, Windows
from ..lines import GROUP, Staging
from ..workgroup import QUAD, GpuDialect, Vectors, Workgroup
from .counting import best_crew, within
from .sliding import Sliding
from .words import PackedWords, densest, packed_lanes


class Cut:
    """How lines are cut into strips, for workgroups of `threads` with `items` words each."""

    def __init__(self, windows: Windows, threads: int, items: int) -> None:
        self.windows, self.threads, self.items = windows, threads, items
        self.crew = best_crew(threads, lambda n: choose(self._useful(n) > 0, self._tasks(n), 2**50))
        self.useful, self.tasks = self._useful(self.crew), self._tasks(self.crew)
        self.count = self._count(self.crew)
        """Strips in a line."""
        self.yields = self._useful(threads) * INNER * 100 // (threads * items)
        """The percentage of the longest strip that is not halo."""

    def _useful(self, crew: Size) -> Formula:
        room = crew // INNER * self.items - self.windows.halo
        return room // QUAD * QUAD

    def _count(self, crew: Size) -> Formula:
        return ceil_div(N + choose(N.divisible(QUAD), 0, QUAD - 1), self._useful(crew))

    def _tasks(self, crew: Size) -> Formula:
        strips = self.threads // crew * packed_lanes(self.windows)
        return ceil_div(OUTER * self._count(crew), strips)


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
    _Crew(k, cut).run(long_only=long_only)
    return k


class _Crew:
    def __init__(self, k: Workgroup, cut: Cut) -> None:
        self._k, self._cut, self._words = k, cut, densest(k, cut.windows)
        self._moves = -(-cut.items // QUAD)
        room = self._moves * QUAD
        margin = k.threads * (room - cut.items) + cut.items
        self._staging = Staging(k, self._words.dtype, cut.items, margin)
        crews = k.small(cut.threads // cut.crew)
        crew, self._seat = k.divide(k.thread, cut.crew)
        self._exists = k.let(crew < crews)
        self._base = k.let((k.thread - self._seat) * room)
        """Where the crew's strips start in shared memory."""
        lane = k.let(k.thread & (GROUP - 1))
        self._quad = k.let((self._seat - lane) * self._moves + lane)
        """This thread's first quad of a strip. The others follow a group apart."""
        self._slot = k.let(((k.thread - lane) * self._moves + lane) * QUAD)
        first = k.let((cast("int32", k.task) * crews + crew) * self._words.lanes)
        self._strips = [self._strip(first + i) for i in range(self._words.lanes)]

    def _strip(self, number: Expr) -> _Strip:
        k, inner, useful = self._k, self._k.small(INNER), self._k.small(self._cut.useful)
        outer, index = k.divide(number, self._cut.count)
        line = k.let(cast("uint32", outer) * k.size(N, "uint32"))
        start = k.let(index * useful - (cast("int32", line) & (QUAD - 1)))
        quad = ((line + cast("uint32", start)) >> const(2, "uint32")) * cast("uint32", inner)
        is_real = both(self._exists, outer < k.small(OUTER))
        high = select(is_real, smaller(useful, k.small(N) - start) * inner, 0)
        return _Strip(start, k.let(quad), k.let(larger(-start, 0) * inner), k.let(high))

    def run(self, *, long_only: bool) -> None:
        k, items, shared = self._k, self._cut.items, self._staging.words
        channel, rank = k.divide(self._seat, self._cut.crew // INNER)
        is_seated = k.let(both(self._exists, channel < k.small(INNER)))
        home = k.let(self._base + select(is_seated, rank * k.small(items * INNER) + channel, 0))
        drift = len(self._cut.windows.stages) * RADIUS
        early = ceil_div(drift * INNER, QUAD)
        self._load(early)
        k.barrier()
        first = k.let(home + k.small(early * QUAD - drift * INNER))
        terms = Cells(k, [const(0, shared.dtype)] * items)
        for step in self._steps():
            terms.set([shared[first + i * step] for i in range(items)])
        k.barrier()
        origins = [k.let(each.start - k.small(drift) + rank * items) for each in self._strips]
        sliding = Sliding(self._words, self._staging, long_only=long_only)
        results = sliding.stages(terms.get(), origins)
        k.barrier()
        with k.when(is_seated):
            for step in self._steps():
                for i, result in enumerate(results):
                    shared[home + i * step] = result
        k.barrier()
        self._store_quads()
        self._store_loose_ends()

    def _steps(self) -> Iterator[Expr | int]:
        """The distance between a channel's elements. Rows get a branch with a constant one."""
        with self._k.when(equal(self._k.small(INNER), 1)):
            yield 1
        with self._k.otherwise():
            yield self._k.small(INNER)

    def _slots(self, move: int) -> list[Expr]:
        return [self._slot + (move * GROUP * QUAD + j) for j in range(QUAD)]

    def _load(self, early: Formula) -> None:
        """The strips from `early` quads before their first results."""
        k, words, windows = self._k, self._words, self._cut.windows
        x, check = Vectors(k, "x", windows.dtype, QUAD), Check(k, windows)
        own, count = cast("uint32", self._quad - k.small(early)), OUTER * N * INNER // QUAD
        firsts = [k.let(strip.quad + own) for strip in self._strips]
        loaded = [
            [x.fetch(within(k, first + const(move * GROUP, "uint32"), count)) for first in firsts]
            for move in range(self._moves)
        ]
        for move, vectors in enumerate(loaded):
            if isinstance(words, PackedWords):
                squares = zip(*map(x.words, vectors), strict=True)
                terms = [word for square in squares for word in words.transposed(square)]
            else:
                terms = [cast(words.dtype, check.term(value)) for value in x.unpack(vectors[0])]
            for slot, term in zip(self._slots(move), terms, strict=True):
                self._staging.words[slot] = term
        check.report()

    def _output(self, strip: _Strip, word: Expr, element: Expr) -> Expr:
        return self._words.output(word, strip.start + self._k.divide(element, INNER)[0])

    def _store_quads(self) -> None:
        k, words = self._k, self._words
        out = Vectors(k, "out", self._cut.windows.result, QUAD)
        firsts = [k.let(cast("int64", each.quad) + self._quad) for each in self._strips]
        counts = [k.let((each.high >> 2) - self._quad) for each in self._strips]
        for move in range(self._moves):
            staged = [self._staging.words[slot] for slot in self._slots(move)]
            element = k.let((self._quad + move * GROUP) * QUAD)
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
        with k.when(both(k.small(N * INNER % QUAD) > 0, self._seat < 2 * QUAD)):
            for index, strip in enumerate(self._strips):
                edge = k.let(select(self._seat < QUAD, strip.low, strip.high))
                element = k.let((edge & -QUAD) + (self._seat & (QUAD - 1)))
                with k.when(
                    both((edge & (QUAD - 1)) > 0, element >= strip.low, element < strip.high)
                ):
                    word = self._words.lane(self._staging.words[self._base + element], index)
                    place = cast("int64", strip.quad) * QUAD + element
                    out[place] = self._output(strip, word, element)


def _to_strips(words: PackedWords, quad: Sequence[Expr]) -> list[Sequence[Expr]]:
    """From a word for each of four elements to the words of a quad for each strip."""
    squares = [words.transposed(quad[at : at + words.lanes]) for at in range(0, QUAD, words.lanes)]
    return list(zip(*squares, strict=True))
