"""Three ways to bring a window's tiles in and out: of any lines, of aligned rows, and of columns.

Strips and bands count in 32 bits and never test a load. An index outside the array is moved to its
last element, and whatever was read beyond a line's ends is clipped afterwards.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...formula import INNER, OUTER, Formula, N, Size, ceil_div, choose, least
from ...kernel import Buffer
from ...values import Expr, both, cast, const, select, smaller
from ...windows import RADIUS, Check, Windows
from ..lines import GROUP, Layout, Lines, Staging
from ..workgroup import QUAD, GpuDialect, Vectors, Workgroup
from .sliding import Sliding
from .words import PackedWords, Words, packed_lanes

COUNTABLE = (OUTER * N * INNER < 2**32) & (N * INNER < 2**31 - 2**20)
"""Whether strips and bands can index the problem."""


def general(dialect: GpuDialect, windows: Windows, layout: Layout) -> Workgroup:
    items, drift = layout.items, len(windows.stages) * RADIUS
    useful = layout.span * items - windows.halo
    tiles = ceil_div(N, useful)
    k = Workgroup(dialect, "tiles", layout.blocks * tiles, layout.threads)
    words, check = Words(k, windows), Check(k, windows)
    block, tile = k.divide(k.task, tiles)
    lines = Lines(k, layout, block, words.dtype, margin=items)
    start = k.let(cast("int64", tile) * k.size(useful))
    origin = k.let(start - k.size(drift))
    lines.load(
        k.buffer("x", windows.dtype),
        origin,
        k.let(lines.span * items),
        lambda value: cast(words.dtype, check.term(value)),
        words.identity(windows.stages[0]),
    )
    check.report()
    results = Sliding(words, lines).stages(lines.read(), [origin + lines.rank * items], staged=True)
    k.barrier()
    lines.write(results)
    lines.store(k.buffer("out", windows.result), start, k.small(useful), words.output)
    return k


def best_crew(threads: int, cost: Callable[[int], Formula]) -> Formula:
    """The size of equal crews, in whole groups of threads, at which `cost` is least."""
    sizes = {threads // count // GROUP * GROUP for count in range(1, threads // GROUP + 1)}
    return least(*(cost(size) * threads + size - 1 for size in sorted(sizes))) % threads + 1


def _words(k: Workgroup, windows: Windows) -> Words:
    return PackedWords(k, windows) if packed_lanes(windows) > 1 else Words(k, windows)


def _wrapped(index: Expr, count: Size, k: Workgroup) -> Expr:
    """An index in wrapping arithmetic, kept below `count`."""
    return cast("int64", smaller(index, k.size(count - 1, "uint32")))


class Strips:
    """Tiles that are contiguous in memory, all channels together, and move as aligned quads.

    A crew of threads takes one strip for each lane of a word. Shared memory holds it in memory's
    order on the way in and out, and thread by thread in between.
    """

    def __init__(self, windows: Windows, threads: int, items: int) -> None:
        self._windows, self._threads, self._items = windows, threads, items
        self._moves, lanes = -(-items // QUAD), packed_lanes(windows)

        def useful(crew: Size) -> Formula:
            room = crew // INNER * items - windows.halo
            # Longer strips start on whole sectors of memory too.
            return choose(room >= 1024, room // 32 * 32, room // QUAD * QUAD)

        def tasks(crew: Size) -> Formula:
            return ceil_div(OUTER * ceil_div(N, useful(crew)), threads // crew * lanes)

        self._crew = best_crew(threads, lambda n: choose(useful(n) > 0, tasks(n), 2**50))
        self._useful, self._tasks = useful(self._crew), tasks(self._crew)
        self.yields = useful(threads) * INNER * 100 // (threads * items)
        """The percentage of the longest strip that is not halo."""

    def kernel(self, dialect: GpuDialect) -> Workgroup:
        windows, items, moves = self._windows, self._items, self._moves
        k = Workgroup(dialect, "strips", self._tasks, self._threads, QUAD)
        words, crews, span = _words(k, windows), self._threads // self._crew, self._crew // INNER
        staging = Staging(k, words.dtype, items, margin=k.threads * (moves * QUAD - items) + items)
        crew, seat = k.divide(k.thread, self._crew)
        channel, rank = k.divide(seat, span)
        is_seated = k.let(both(crew < k.small(crews), channel < k.small(INNER)))
        # Each group of threads moves consecutive quads: `quad` is this thread's first in its strip.
        lane = k.let(k.thread & (GROUP - 1))
        quad = k.let((seat - lane) * moves + lane)
        slots = [k.let(((k.thread - lane) * moves + lane) * QUAD)]
        slots += [slots[0] + g * GROUP * QUAD for g in range(1, moves)]
        home = k.let(
            (k.thread - seat) * (moves * QUAD)
            + select(is_seated, rank * k.small(items * INNER) + channel, 0)
        )
        homes = [k.let(home + i * k.small(INNER)) for i in range(items)]

        starts, firsts, counts = [], [], []
        for strip in range(words.lanes):
            number = (cast("int32", k.task) * k.small(crews) + crew) * words.lanes + strip
            outer, tile = k.divide(number, ceil_div(N, self._useful))
            starts.append(k.let(tile * k.small(self._useful)))
            offset = k.let((starts[-1] * k.small(INNER) >> 2) + quad)
            line = cast("uint32", outer) * k.size(N * INNER // QUAD, "uint32")
            firsts.append(k.let(line + cast("uint32", offset)))
            count = smaller(
                k.small(self._useful * INNER // QUAD) - quad, k.small(N * INNER // QUAD) - offset
            )
            is_real = both(crew < k.small(crews), cast("int64", outer) < k.size(OUTER))
            counts.append(k.let(select(is_real, count, 0)))

        drift = len(windows.stages) * RADIUS
        early = ceil_div(drift * INNER, QUAD)
        self._load(words, staging.words, [at - k.size(early, "uint32") for at in firsts], slots)
        k.barrier()
        shift = k.small(early * QUAD - drift * INNER)
        terms = [staging.words[place + shift] for place in homes]
        k.barrier()
        origins = [k.let(start - k.small(drift) + rank * items) for start in starts]
        results = Sliding(words, staging).stages(terms, origins)
        k.barrier()
        with k.when(is_seated):
            for place, result in zip(homes, results, strict=True):
                staging.words[place] = result
        k.barrier()

        out = Vectors(k, "out", windows.result, QUAD)
        bases = [k.let(cast("int64", first)) for first in firsts]
        for g, slot in enumerate(slots):
            staged = [staging.words[slot + j] for j in range(QUAD)]
            if isinstance(words, PackedWords):
                vectors = [out.of_words(each) for each in _to_strips(words, staged)]
            else:
                places = [k.divide((quad + g * GROUP) * QUAD + j, INNER)[0] for j in range(QUAD)]
                pairs = zip(staged, places, strict=True)
                vectors = [out.pack([words.output(x, starts[0] + at) for x, at in pairs])]
            for base, count, vector in zip(bases, counts, vectors, strict=True):
                with k.when(count > g * GROUP):
                    out.put(base + g * GROUP, vector)
        return k

    def _load(
        self, words: Words, staging: Buffer, firsts: Sequence[Expr], slots: Sequence[Expr]
    ) -> None:
        k, check = words.k, Check(words.k, self._windows)
        x, quads = Vectors(k, "x", self._windows.dtype, QUAD), OUTER * N * INNER // QUAD
        firsts = [k.let(first) for first in firsts]
        loaded = [
            [x.fetch(_wrapped(first + const(g * GROUP, "uint32"), quads, k)) for first in firsts]
            for g in range(self._moves)
        ]
        for slot, vectors in zip(slots, loaded, strict=True):
            if isinstance(words, PackedWords):
                squares = zip(*map(x.words, vectors), strict=True)
                terms = [word for square in squares for word in words.transposed(square)]
            else:
                terms = [cast(words.dtype, check.term(value)) for value in x.unpack(vectors[0])]
            for j, term in enumerate(terms):
                staging[slot + j] = term
        check.report()


def _to_strips(words: PackedWords, quad: Sequence[Expr]) -> list[Sequence[Expr]]:
    """From a word for each of four elements to the words of a quad for each strip."""
    squares = [words.transposed(quad[at : at + words.lanes]) for at in range(0, QUAD, words.lanes)]
    return list(zip(*squares, strict=True))


def bands(
    dialect: GpuDialect, windows: Windows, threads: int, items: int, width: int, panel: int
) -> Workgroup:
    """Tiles `width` words wide. Neighbouring threads hold neighbouring columns, so each thread
    loads and stores its own items.

    Workgroups cross a panel of tiles before they go down it: memory is read in long runs, and a
    halo is still in the cache when it is read again.
    """
    lanes, drift = packed_lanes(windows), len(windows.stages) * RADIUS
    columns, useful = INNER // lanes, threads // width * items - windows.halo
    panels = ceil_div(columns, width * panel)
    across, down = ceil_div(columns, width * panels), ceil_div(N, useful)
    k = Workgroup(dialect, "bands", OUTER * panels * down * across, threads, lanes)
    words, check = _words(k, windows), Check(k, windows)
    x, out = (
        k.buffer(name, dtype if lanes == 1 else words.dtype)
        for name, dtype in (("x", windows.dtype), ("out", windows.result))
    )
    rest, strip = k.divide(k.task, across)
    rest, tile = k.divide(rest, down)
    outer, which = k.divide(rest, panels)
    rank, column = k.split(k.thread, width)
    column = k.let((which * k.small(across) + strip) * width + column)
    start = k.let(tile * k.small(useful) + rank * items)
    stride = k.size(columns, "uint32")
    row = cast("uint32", outer) * k.size(N, "uint32") + cast("uint32", start)
    first = k.let(row * stride + cast("uint32", column))
    early = k.let(first - k.size(drift, "uint32") * stride)
    steps = [stride * const(i, "uint32") for i in range(items)]
    terms = [x[_wrapped(early + step, OUTER * N * columns, k)] for step in steps]
    if lanes == 1:
        terms = [cast(words.dtype, check.term(value)) for value in terms]
        check.report()
    staging = Staging(k, words.dtype, items, margin=items * width, pitch=width)
    results = Sliding(words, staging).stages(terms, [start - k.small(drift)])
    count = smaller(k.small(useful) - rank * items, k.small(N) - start)
    count = k.let(select(column < k.small(columns), count, 0))
    for i, (step, result) in enumerate(zip(steps, results, strict=True)):
        with k.when(count > i):
            out[cast("int64", first + step)] = words.output(result, start + i)
    return k
