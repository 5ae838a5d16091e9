"""Moving windows on a GPU, with every stage of an opening fused in shared memory.

A window longer than a thread's items is a suffix of them, some whole threads, and a prefix of
another's (van Herk's method at two levels). Only the whole threads cost more as it grows, and
they are combined four at a time, level by level.
"""

from __future__ import annotations

from collections.abc import Sequence

from tvm import te

from ..formula import INNER, OUTER, Formula, N, Size, ceil_div, choose, clamp, least
from ..kernel import Buffer, Cell, Cells, Route
from ..parameters import Parameters, Settings
from ..stages import Stage
from ..values import Expr, cast, const, div, itemsize, larger, select, smaller
from ..windows import RADIUS, Check, Windows
from . import pyramid
from .lines import GROUP, Layout, Lines
from .workgroup import GpuDialect, Workgroup


def routes(dialect: GpuDialect, outputs: Sequence[te.Tensor], settings: Settings) -> list[Route]:
    windows = Windows(outputs)
    halo, size = windows.halo, itemsize(_staged(windows))

    def tiled(regime: str, when: Size, share: int) -> Route:
        """For whole lines that fit a tile, or halos that take up to `share` percent of one."""
        p = settings[regime]
        items = p["items"]
        room = dialect.shared_bytes // ((items + 1) * size) - 4
        threads = min(p["threads"], dialect.max_threads, room // GROUP * GROUP)
        whole_line = ceil_div(N + halo, items)
        if "width" in p:
            adjacent = clamp(threads // ceil_div(3 * halo + 1, items), 1, least(INNER, p["width"]))
            layout = Layout(threads, items, least(whole_line, threads // adjacent), "strided")
        else:
            layout = Layout(threads, items, _best_span(threads, items, halo), "rows")
        fits = (whole_line <= threads) | (halo * 100 <= threads * items * share)
        return Route(regime, fits & when, [_tiles(dialect, windows, layout)])

    long_rows, p = INNER.equals(1) & (N >= 256), settings["columns"]
    narrow_enough = halo * 3 * least(INNER, 8) <= p["threads"] * p["items"]
    is_short = INNER.equals(1) & (settings["short"]["items"] >= N)
    found = [
        Route("short", is_short, [_short(dialect, windows, settings["short"])]),
        tiled("rows", long_rows, 20),
        tiled("columns", choose(long_rows, 0, narrow_enough), 33),
        tiled("wide rows", INNER.equals(1), 80),
        tiled("wide columns", 1, 80),
    ]
    if len(windows.stages) == 1:
        found.append(Route("huge", 1, pyramid.launches(dialect, windows, settings["huge"])))
    return found


def _best_span(threads: int, items: int, halo: Formula) -> Formula:
    """Of the spans that rows allow, the one that needs the fewest workgroups."""
    spans = sorted({threads // lines // GROUP * GROUP for lines in range(1, threads // GROUP + 1)})
    costs = [
        choose(
            halo < span * items,
            ceil_div(OUTER, threads // span) * ceil_div(N, span * items - halo),
            2**50,
        )
        * 1024
        + span
        - 1
        for span in spans
    ]
    return least(*costs) % 1024 + 1


def _staged(windows: Windows) -> str:
    """Narrow integers are widened: a GPU has no narrow registers, and bytes would share banks."""
    return windows.term_type if itemsize(windows.term_type) >= 4 else "int32"


def _identity(k: Workgroup, stage: Stage, like: Buffer) -> Expr:
    return k.let(cast(like.dtype, stage.identity(k)[0]))


def _load(k: Workgroup, windows: Windows, lines: Lines, origin: Expr, pad: Expr | None) -> None:
    check, x = Check(k, windows), k.buffer("x", windows.dtype)
    length = k.let(lines.span * lines.items)
    lines.load(x, origin, length, lambda value: cast(_staged(windows), check.term(value)), pad)
    check.report()


def _store(k: Workgroup, windows: Windows, lines: Lines, start: Expr, length: Expr) -> None:
    def result(value: Expr, position: Expr) -> Expr:
        return windows.output(k, k.let(cast(windows.term_type, value)), cast("int64", position))

    lines.store(k.buffer("out", windows.result), start, length, result)


def _short(dialect: GpuDialect, windows: Windows, p: Parameters) -> Workgroup:
    """A thread holds a whole row, and takes in neighbours up to the radius away."""
    items = p["items"]
    threads = dialect.fit_threads(p["threads"], items * itemsize(_staged(windows)))
    layout = Layout(threads, items, least(N, 1), "packed")
    k = Workgroup(dialect, "short", layout.blocks, threads)
    lines = Lines(k, layout, k.task, _staged(windows))
    _load(k, windows, lines, const(0), None)
    values = Cells(k, lines.read())
    for index, stage in enumerate(windows.stages):
        terms = _clipped_terms(k, windows, index, values.get(), const(0))
        values.set(terms)
        for distance in range(1, items):
            with k.when(k.small(RADIUS) >= distance):
                near = [
                    [terms[j] for j in (i - distance, i + distance) if 0 <= j < items]
                    for i in range(items)
                ]
                values.set(
                    [stage.join(k, x, *more) for x, more in zip(values.get(), near, strict=True)]
                )
    lines.write(values.get())
    _store(k, windows, lines, const(0), k.small(N))
    return k


def _tiles(dialect: GpuDialect, windows: Windows, layout: Layout) -> Workgroup:
    items, stages = layout.items, windows.stages
    useful = layout.span * items - windows.halo
    tiles = ceil_div(N, useful)
    k = Workgroup(dialect, "tiles", layout.blocks * tiles, layout.threads)
    block, tile = k.divide(k.task, tiles)
    lines = Lines(k, layout, block, _staged(windows), margin=2 * items)
    totals = k.array(_staged(windows), layout.threads, "shared")
    radius, start = k.small(RADIUS), k.let(cast("int64", tile) * k.size(useful))
    origin = k.let(start - k.size(len(stages) * RADIUS))
    _load(k, windows, lines, origin, _identity(k, stages[0], totals))
    # Each stage leaves in place j the window that starts there, so results drift by a radius.
    values = Cells(k, lines.read())
    for index, stage in enumerate(stages):
        if index:
            centre = k.let(origin + index * radius + lines.rank * items)
            values.set(_clipped_terms(k, windows, index, values.get(), centre))
        with k.when(2 * radius < items):
            if index:
                lines.write(values.get())
                k.barrier()
            _slide(k, stage, lines, values, radius)
        with k.otherwise():
            _van_herk(k, stage, lines, totals, values, radius)
        k.barrier()
    lines.write(values.get())
    _store(k, windows, lines, start, k.small(useful))
    return k


def _clipped_terms(
    k: Workgroup, windows: Windows, index: int, results: Sequence[Expr], first: Expr
) -> list[Expr]:
    """A stage's terms from the results before it, with the identity beyond the line's ends."""
    count = len(results)
    if index:
        narrow = (k.let(cast(windows.term_type, value)) for value in results)
        results = [cast(_staged(windows), windows.term(k, value, index)) for value in narrow]
    terms = Cells(k, results)
    low = k.let(cast("int32", larger(-first, 0)))
    high = k.let(cast("int32", smaller(k.size(N) - first, count)))
    with k.when((low > 0) | (high < count)):
        pad = cast(_staged(windows), windows.stages[index].identity(k)[0])
        terms.set([select((low <= i) & (high > i), x, pad) for i, x in enumerate(terms.get())])
    return terms.get()


def _slide(k: Workgroup, stage: Stage, lines: Lines, values: Cells, radius: Expr) -> None:
    """A short window takes in its neighbours two at a time."""
    with k.loop(0, radius) as step:
        ahead = lines.read(2 * step + 1, lines.items + 1)
        values.set([stage.join(k, x, *ahead[i : i + 2]) for i, x in enumerate(values.get())])


def _van_herk(
    k: Workgroup, stage: Stage, lines: Lines, totals: Buffer, values: Cells, radius: Expr
) -> None:
    own, items = values.get(), lines.items
    prefixes, suffixes = [own[0]], [own[-1]]
    for i in range(1, items):
        prefixes.append(stage.join(k, prefixes[-1], own[i]))
        suffixes.insert(0, stage.join(k, own[-1 - i], suffixes[0]))
    lines.write(prefixes)
    totals[k.thread] = prefixes[-1]
    k.barrier()
    reach, spill = k.split(2 * radius, items)
    last = k.threads - 1
    # Threads whose windows leave the tile read something in range; nothing keeps their results.
    far = totals[smaller(k.thread + reach, last)]
    near = _whole_threads(k, stage, totals, k.let(reach - 1))
    through = stage.join(k, near, far)
    ends = lines.read(smaller(2 * radius, (last - k.thread) * items + items))
    values.set(
        [
            stage.join(k, suffixes[i], k.let(select(spill < items - i, near, through)), ends[i])
            for i in range(items)
        ]
    )


def _whole_threads(k: Workgroup, stage: Stage, totals: Buffer, count: Expr) -> Expr:
    """The totals of the next `count` threads, combined. Overwrites `totals`."""
    last = k.threads - 1
    found, left = Cell(k, _identity(k, stage, totals)), Cell(k, count)
    at, size = Cell(k, k.thread + 1), Cell(k, const(1, "int32"))

    def take(entries: Expr) -> None:
        with k.loop(0, entries):
            found.set(stage.join(k, found.get(), totals[smaller(at.get(), last)]))
            at.set(at.get() + size.get())

    with k.repeat_while(size, k.let(div(count, 12))) as step:
        take(left.get() & 3)
        four = [totals[smaller(k.thread + i * step, last)] for i in range(4)]
        k.barrier()
        totals[k.thread] = stage.join(k, *four)
        k.barrier()
        left.set(left.get() >> 2)
        size.set(step * 4)
    take(left.get())
    return found.get()
