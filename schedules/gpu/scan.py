"""Scans on a GPU. A workgroup walks its lines tile by tile, carrying their states.

With few lines, each is cut into parts whose states a reduction finds first. That reads the input
twice, but needs no workgroup to wait for another and always adds in the same order.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from tvm import te

from ..builder.formula import (
    INNER,
    OUTER,
    UNITS,
    N,
    Size,
    ceil_div,
    choose,
    clamp,
    least,
    power_of_two,
    round_up,
)
from ..builder.kernel import Cells, Route
from ..builder.values import Expr, cast, div, equal, held_as, itemsize, select, smaller, stored_as
from ..forms.fold import Parts, State
from ..forms.prefix import Scan
from ..parameters import Parameters, Settings
from . import reduction
from .lines import GROUP, Access, LineTile, Tiling
from .staged_rows import StagedRows
from .workgroup import MAX_STEPS, SECTOR, GpuDialect, StateWords, Workgroup

_MAX_TILES = 256
_RUN = 8


def routes(dialect: GpuDialect, outputs: Sequence[te.Tensor], settings: Settings) -> list[Route]:
    scan = Scan(outputs)

    def route(regime: str, when: Size, access: Access) -> Route:
        p = settings[regime]
        staged = itemsize(_staged(scan))
        threads = dialect.fit_threads(p["threads"], p["items"] * staged + scan.state_bytes)
        each = threads // least(INNER, p.get("width", 1))
        widest = least(power_of_two(each + 1) // 2, threads & -threads)
        span = clamp(
            power_of_two(ceil_div(N, p["items"] * p.get("depth", 1))),
            GROUP if access == "rows" else 1,
            widest,
        )
        tiling = Tiling(threads, p["items"], span, access)
        tile = tiling.span * tiling.items
        pieces = choose(tiling.blocks < UNITS * 2, ceil_div(UNITS * p["waves"], tiling.blocks), 1)
        parts = Parts.of(round_up(clamp(ceil_div(N, pieces), 2 * tile, _MAX_TILES * tile), tile))
        launches = [_walk(dialect, scan, tiling, parts)]
        # NVRTC's pointers to shared memory have 64 bits. Left alone, it keeps one in registers for
        # each item, and too few workgroups fit.
        if regime == "channels" and itemsize(scan.term_type) <= 4:
            launches[0].residents = -(-1024 // threads)
        if access == "strided":
            launches.insert(
                0, reduction.columns(reduction.ColumnTile(dialect, scan, _COLUMNS), parts)
            )
        elif access == "rows":
            launches.insert(0, reduction.rows(reduction.RowTile(dialect, scan, _ROWS), parts))
        return Route(regime, when, launches)

    def marching(p: Parameters) -> Route:
        """Reading twice costs little where results are much wider than the input, and less than
        narrow tiles lose where rows do not start on a sector of memory."""
        threads, lines = dialect.fit_threads(p["threads"]), OUTER * INNER
        widens = itemsize(scan.result) >= 4 * scan.itemsize
        is_enough = lines >= UNITS * (GROUP if widens else 512)
        # Where loads are half of the traffic, a thread has more of them under way.
        items, waves = (p["items"], p["waves"]) if widens else (2 * p["items"], p["waves"] // 4)
        wanted = ceil_div(UNITS * waves * threads, lines)
        pieces = wanted if widens else choose(is_enough, 1, wanted)
        chunk = clamp(ceil_div(N, pieces), 8 * items, MAX_STEPS * items)
        parts = Parts.of(round_up(chunk, items))
        totals = reduction.columns(reduction.ColumnTile(dialect, scan, _COLUMNS), parts)
        is_ragged = (INNER >= 256) & (INNER * itemsize(scan.result) % SECTOR > 0)
        when = (INNER >= GROUP) & (is_enough | is_ragged)
        return Route("many columns", when, [totals, _march(dialect, scan, threads, items, parts)])

    short_rows, long_rows = (INNER.equals(1) & each for each in (N < 256, N >= 256))
    return [
        route("short", INNER.equals(1) & (settings["short"]["items"] >= N), "packed"),
        Route("staged rows", short_rows, [_staged_rows(dialect, scan, settings["staged rows"])]),
        route("whole", long_rows & (OUTER < UNITS * 16), "rows"),
        route("rows", long_rows, "rows"),
        route("channels", INNER <= 16, "strided"),
        marching(settings["many columns"]),
        route("columns", 1, "strided"),
    ]


def _staged(scan: Scan) -> str:
    """Terms go in and results come out through one array, as bits of the wider type."""
    return f"uint{8 * max(itemsize(scan.term_type), itemsize(scan.result))}"


_ROWS: Parameters = {"threads": 256, "vector": 16, "unroll": 4, "depth": 1}
_COLUMNS: Parameters = {"threads": 256, "vector": 1, "unroll": 16, "width": 64}


def _walk(dialect: GpuDialect, scan: Scan, tiling: Tiling, parts: Parts) -> Workgroup:
    k = Workgroup(dialect, "walk", tiling.blocks * parts.count, tiling.threads)
    block, part = k.divide(k.task, parts.count)
    lines = LineTile(k, tiling, block, _staged(scan))
    _, _, begin, count = parts.bounds(k, part)
    shared = StateWords.shared(k, scan.dtypes, tiling.threads // dialect.warp)
    carry = Cells(k, scan.empty(k))
    with k.when(part > 0):
        carry.set(_earlier_parts(k, scan, lines, shared, parts, part))
    x, out = k.buffer("x", scan.dtype), k.buffer("out", scan.result)
    tile = k.let(lines.span * tiling.items)
    with k.loop(0, cast("int32", count), tile) as at:
        origin, length = k.let(begin + at), k.let(smaller(cast("int32", count) - at, tile))
        lines.load(x, origin, length, lambda value: lines.bits(scan.term(k, value)), None)
        own, chosen = _prefixes(k, scan, [lines.value(scan.term_type, x) for x in lines.read()])
        earlier, whole = _scan_span(k, scan, lines, shared, own)
        before = scan.merge(k, carry.get(), earlier)
        carry.set(scan.merge(k, carry.get(), whole))
        lines.write([lines.bits(scan.output(k, before, prefix)) for prefix in chosen])
        lines.store(
            out, origin, length, lambda value, _: lines.value(stored_as(scan.result), value)
        )
        k.barrier()
    return k


def _staged_rows(dialect: GpuDialect, scan: Scan, p: Parameters) -> Workgroup:
    result = held_as(scan.result)
    rows = StagedRows(dialect, p, [scan.term_type, result], N // 2 * 2 + 1)
    k, terms, results = rows.k, rows.words(scan.term_type), rows.words(result)
    rows.load(scan.dtype, terms, partial(scan.term, k))
    with rows.each() as (_, start):
        carry, end = Cells(k, scan.empty(k)), k.let(start + k.small(N))
        with k.loop(start, end, _RUN) as at:
            run = [terms[smaller(at + i, end - 1)][0] for i in range(_RUN)]
            for i, value in enumerate(_continued(k, scan, carry, run)):
                with k.when(at + i < end if i else None):
                    results[at + i] = [value]
    rows.store(scan.result, results)
    return k


def _march(dialect: GpuDialect, scan: Scan, threads: int, items: int, parts: Parts) -> Workgroup:
    """A thread goes down a part of a column, `items` elements at a time.

    The workgroup keeps in step, so that a sector which two warps share is still in the cache when
    the second comes to it.
    """
    lines = OUTER * INNER
    blocks = ceil_div(lines, threads)
    k = Workgroup(dialect, "march", blocks * parts.count, threads)
    (part, block), inner = k.divide(k.task, blocks), k.size(INNER)
    line = k.let(cast("int64", block) * threads + k.thread)
    outer, column = k.divide_large(k.let(smaller(line, k.size(lines - 1))), INNER, lines)
    totals, carry = StateWords.partial(k, scan.dtypes, parts.slots, 0), Cells(k, scan.empty(k))
    with k.loop(0, part) as earlier:
        slot = (outer * k.size(parts.count) + earlier) * inner + column
        carry.set(scan.merge(k, carry.get(), totals[slot]))
    _, _, begin, count = parts.bounds(k, part)
    count, is_own = k.let(cast("int32", count)), k.let(line < k.size(lines))
    with k.loop(0, count, items) as at:
        first, left = k.let((outer * k.size(N) + begin + at) * inner + column), k.let(count - at)
        k.barrier()
        x, out = k.buffer_from("x", scan.dtype, first), k.buffer_from("out", scan.result, first)
        with k.when(is_own):
            values = [x[smaller(left - 1, i) * inner] for i in range(items)]
            run = [scan.term(k, value) for value in values]
            for i, value in enumerate(_continued(k, scan, carry, run)):
                with k.when(left > i):
                    out[i * inner] = value
    return k


def _continued(k: Workgroup, scan: Scan, carry: Cells, terms: Sequence[Expr]) -> list[Expr]:
    """The results of a run that follows the state in `carry`, which moves on past it."""
    (total, chosen), before = _prefixes(k, scan, terms), carry.get()
    carry.set(scan.merge(k, before, total))
    return [k.let(scan.output(k, before, prefix)) for prefix in chosen]


def _prefixes(k: Workgroup, scan: Scan, terms: Sequence[Expr]) -> tuple[State, list[Expr]]:
    """A run's state, and the prefix that each of its elements gets."""
    prefixes, exclusive = scan.prefix.identity(k), k.scalar("exclusive", "bool")
    for term in terms:
        prefixes.append(scan.prefix.join(k, prefixes[-1], term))
    chosen = [k.let(select(exclusive, a, b)) for a, b in pairwise(prefixes)]
    return scan.state_of(k, prefixes[-1]), chosen


def _earlier_parts(
    k: Workgroup, scan: Scan, lines: LineTile, shared: StateWords, parts: Parts, part: Expr
) -> State:
    totals = StateWords.partial(k, scan.dtypes, parts.slots, 0)
    inner, state = k.size(INNER), Cells(k, scan.empty(k))
    with k.when(lines.line < k.size(OUTER * INNER)):
        outer, column = k.divide_large(lines.line, INNER, OUTER * INNER)
        with k.loop(lines.rank, part, lines.span) as earlier:
            slot = (outer * k.size(parts.count) + earlier) * inner + column
            state.set(scan.merge(k, state.get(), totals[slot]))
    return _scan_span(k, scan, lines, shared, state.get())[1]


def _scan_span(
    k: Workgroup, scan: Scan, lines: LineTile, shared: StateWords, own: State
) -> tuple[State, State]:
    """The merged states of a line's earlier threads, and of all its threads."""
    warp, span = k.dialect.warp, lines.span
    earlier, running = Cells(k, scan.empty(k)), Cells(k, own)
    # Butterflies: each step doubles the group whose total and inner prefixes are known.

    def absorb(other: State, is_later: Expr) -> None:
        with k.when(is_later):
            earlier.set(scan.merge(k, other, earlier.get()))
        running.set(scan.merge(k, other, running.get()))

    if warp > 1:
        with k.doubling(k.let(smaller(span, warp))) as distance:
            absorb(k.exchange(running.get(), distance), (k.thread & distance) > 0)
    slot = k.let(div(k.thread, warp))
    with k.doubling(k.let(div(span, warp))) as distance:
        with k.when(equal(k.thread & (warp - 1), 0)):
            shared[slot] = running.get()
        k.barrier()
        other = shared[slot ^ distance]
        k.barrier()
        absorb(other, (slot & distance) > 0)
    return earlier.get(), running.get()
