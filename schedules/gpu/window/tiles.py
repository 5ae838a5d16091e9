"""Bringing a window's tiles in and out: of any lines, and of many columns."""

from __future__ import annotations

from collections.abc import Sequence

from ...builder.formula import INNER, OUTER, N, ceil_div
from ...builder.values import Expr, cast, const, select, smaller
from ...forms.windows import RADIUS, Check, Windows
from ..lines import LineTile, SharedTile, Tiling
from ..workgroup import GpuDialect, Workgroup
from .indices import clamped
from .sliding import Sliding
from .words import Words, densest, packed_lanes


def general(dialect: GpuDialect, windows: Windows, tiling: Tiling, *, long_only: bool) -> Workgroup:
    items, drift = tiling.items, len(windows.stages) * RADIUS
    useful = tiling.span * items - windows.halo
    tiles = ceil_div(N, useful)
    k = Workgroup(dialect, "tiles", tiling.blocks * tiles, tiling.threads)
    words, check = Words(k, windows), Check(k, windows)
    block, tile = k.divide(k.task, tiles)
    lines = LineTile(k, tiling, block, words.dtype, margin=items)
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
    sliding = Sliding(words, lines, long_only=long_only)
    results = sliding.stages(lines.read(), [origin + lines.rank * items], staged=True)
    k.barrier()
    lines.write(results)
    lines.store(k.buffer("out", windows.result), start, k.small(useful), words.output)
    return k


def bands(
    dialect: GpuDialect, windows: Windows, threads: int, items: int, width: int, *, is_loose: bool
) -> Workgroup:
    """Tiles `width` words wide. Neighbouring threads hold neighbouring columns, so each thread
    loads and stores its own items. Workgroups go across before they go down, as memory does."""
    lanes, drift = packed_lanes(windows), len(windows.stages) * RADIUS
    useful = threads // width * items - windows.halo
    across, down = ceil_div(INNER, width * lanes), ceil_div(N, useful)
    k = Workgroup(dialect, "bands", OUTER * down * across, threads, 1 if is_loose else lanes)
    words = densest(k, windows)
    memory = (_LooseWords if is_loose else _WholeWords)(words, width)
    rest, strip = k.divide(k.task, across)
    outer, tile = k.divide(rest, down)
    rank, column = k.split(k.thread, width)
    column = k.let(memory.left_edge(strip) + column)
    start = k.let(tile * k.small(useful) + rank * items)
    stride = k.size(memory.pitch, "uint32")
    row = cast("uint32", outer) * k.size(N, "uint32") + cast("uint32", start)
    first = k.let(row * stride + cast("uint32", column))
    early = k.let(first - k.size(drift, "uint32") * stride)
    steps = [stride * const(i, "uint32") for i in range(items)]
    terms = memory.load([early + step for step in steps])
    shared = SharedTile(k, words.dtype, items, margin=items * width, pitch=width)
    results = Sliding(words, shared).stages(terms, [start - k.small(drift)])
    count = smaller(k.small(useful) - rank * items, k.small(N) - start)
    count = k.let(select(column < k.small(memory.pitch), count, 0))
    for i, (step, result) in enumerate(zip(steps, results, strict=True)):
        with k.when(count > i):
            memory.store(cast("int64", first + step), words.output(result, start + i))
    return k


class _WholeWords:
    """A band's words are those of memory, so each row must start on one."""

    def __init__(self, words: Words, width: int) -> None:
        self._words, self._width, windows = words, width, words.windows
        self._check, self.pitch = Check(words.k, windows), INNER // words.lanes
        self._x, self._out = (
            words.k.buffer(name, dtype if words.lanes == 1 else words.dtype)
            for name, dtype in (("x", windows.dtype), ("out", windows.result))
        )

    def left_edge(self, strip: Expr) -> Expr:
        return strip * self._width

    def load(self, places: Sequence[Expr]) -> list[Expr]:
        words = self._words
        terms = [self._x[clamped(words.k, each, OUTER * N * self.pitch)] for each in places]
        if words.lanes == 1:
            terms = [cast(words.dtype, self._check.term(value)) for value in terms]
            self._check.report()
        return terms

    def store(self, place: Expr, word: Expr) -> None:
        self._out[place] = word


class _LooseWords:
    """For narrow integers at any alignment. They move one by one, and a word packs columns that lie
    `width` apart, so that neighbouring threads still touch neighbouring elements."""

    pitch = INNER

    def __init__(self, words: Words, width: int) -> None:
        self._words, self._span = words, width * words.lanes
        self._offsets = range(0, self._span, width)
        self._x, self._out = (words.k.buffer(name, words.windows.dtype) for name in ("x", "out"))

    def left_edge(self, strip: Expr) -> Expr:
        """The last band steps back to fit, and gives some columns the same results again."""
        return smaller(strip * self._span, self._words.k.small(INNER - self._span))

    def load(self, places: Sequence[Expr]) -> list[Expr]:
        k, count = self._words.k, OUTER * N * INNER - self._offsets[-1]
        firsts = [k.let(clamped(k, each, count)) for each in places]
        loaded = [[self._x[first + offset] for offset in self._offsets] for first in firsts]
        return [self._words.of_lanes(each) for each in loaded]

    def store(self, place: Expr, word: Expr) -> None:
        place = self._words.k.let(place)
        for lane, offset in enumerate(self._offsets):
            self._out[place + offset] = self._words.lane(word, lane)
