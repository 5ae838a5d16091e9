"""Reductions on a CPU. How slices are cut depends on their shape alone, never on the threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tvm import te

from ..builder.formula import (
    BATCH,
    INNER,
    OUTER,
    N,
    Size,
    ceil_div,
    choose,
    gcd,
    least,
    most,
    round_up,
)
from ..builder.instantiate import any_lane
from ..builder.kernel import Cells, Route
from ..builder.values import Expr, cast, const, div, dtype_of, equal, select, shuffle, smaller
from ..forms.fold import DEPTH, Fold, Parts, Run, State, Visit
from ..parameters import Parameters, Settings
from .rows import ROW_STREAM, many_rows, row_lanes, rows
from .slices import STREAMS, deliver, start, work
from .tasks import CpuDialect, States, Tasks

_SMALLEST_TASK = 1 << 17
_HEAVY_STATE = 24


def routes(dialect: CpuDialect, outputs: Sequence[te.Tensor], settings: Settings) -> list[Route]:
    fold = Fold(outputs)

    def split(regime: str, when: Size, parts: Parts, kernel: Tasks) -> Route:
        return Route(regime, when, [kernel, _merge(dialect, fold, parts)])

    def parts_for(tasks: Size, row: Size, multiple: Size, wanted: int) -> Parts:
        even = ceil_div(BATCH * N, ceil_div(wanted, tasks))
        floor = most(_SMALLEST_TASK // row, 64 * fold.state_bytes // fold.itemsize)
        return Parts.about(most(even, floor), multiple)

    found = [
        Route(
            "short",
            INNER.equals(1) & BATCH.equals(1) & N.equals(n) & (OUTER >= 64),
            [_short(dialect, fold, settings["short"], n)],
        )
        for n in (2, 3, 4)
    ]

    p = settings["many rows"]
    is_medium = (row_lanes(dialect, fold, p) <= N) & (N * fold.itemsize < STREAMS * ROW_STREAM)
    when = INNER.equals(1) & BATCH.equals(1) & is_medium & (OUTER >= 2 * STREAMS)
    found.append(Route("many rows", when, [many_rows(dialect, fold, p)]))

    p = settings["rows"]
    parts = parts_for(OUTER, 1, 64, wanted=256)
    found.append(
        split(
            "rows",
            INNER.equals(1) & (row_lanes(dialect, fold, p) <= N),
            parts,
            rows(dialect, fold, p, parts),
        )
    )

    p = settings["channels"]
    lanes = _column_lanes(dialect, fold, p)
    parts = parts_for(OUTER, INNER, lanes, wanted=256)
    found.append(
        split(
            "channels",
            (2 * lanes > INNER) & (16 * lanes <= N),
            parts,
            _channels(dialect, fold, p, parts),
        )
    )

    p = settings["columns"]
    parts = parts_for(OUTER * ceil_div(INNER, p["strip"]), least(INNER, p["strip"]), 1, wanted=32)
    found.append(
        split(
            "columns",
            _column_lanes(dialect, fold, p) <= INNER,
            parts,
            _columns(dialect, fold, p, parts),
        )
    )

    parts = parts_for(OUTER, INNER, 1, wanted=256)
    return [*found, split("direct", 1, parts, _direct(dialect, fold, parts))]


def _column_lanes(dialect: CpuDialect, fold: Fold, p: Parameters) -> int:
    """Each lane has a wide state of its own, so narrow types stay within one vector."""
    return min(dialect.lanes(fold.dtype, p["unroll"]), 32)


def _short(dialect: CpuDialect, fold: Fold, p: Parameters, n: int) -> Tasks:
    """A lane for each row of `n` elements, sorted out of consecutive vectors by shuffles."""
    lanes, block = min(dialect.lanes(fold.dtype, p["unroll"]), 16), 4096
    k = Tasks(dialect, "short", ceil_div(OUTER, block), work(fold), lanes)
    x, outer = k.buffer("x", fold.dtype), k.size(OUTER)
    with k.loop(k.task * block, smaller((k.task + 1) * block, outer), lanes) as at:
        row = k.let(smaller(at, outer - lanes))
        k.prefetch(x, row * n, lanes * n, p["prefetch"])
        loaded = x.load(row * n, lanes * n)
        terms = [k.let(shuffle([loaded], range(j, lanes * n, n))) for j in range(n)]

        def walk(visit: Visit) -> None:
            for j, term in enumerate(terms):
                visit(term, j, None)

        fold.finish(k, fold.reduce(k, Run(walk, const(n), lambda j: j, lanes)), row, lanes)
    return k


def _down(
    k: Tasks,
    fold: Fold,
    place: Callable[[Expr], Expr],
    length: Expr,
    position: Callable[[Expr], Expr],
    prefetch: Callable[[Expr], None] | None = None,
) -> State:
    """Each lane's run of `length` elements at their `place`s. The first pass prefetches at each."""
    x, prefetches = k.buffer("x", fold.dtype), iter([prefetch])

    def walk(visit: Visit) -> None:
        ask = next(prefetches, None)
        with k.loop(0, length) as j:
            if ask:
                ask(j)
            visit(x.load(place(j), k.vector), j, None)

    return fold.reduce(k, Run(walk, length, position, k.vector))


def _merge_into(k: Tasks, fold: Fold, states: States, slot: Expr, found: State) -> None:
    """A sparse stage's planes are left alone unless a run has something to add to them."""
    first = 0
    for total in fold.totals:
        last = first + len(total.dtypes)
        own, added = states.planes(first, last), found[first:last]
        is_needed = None
        if total.is_sparse:
            is_needed = any_lane(~equal(added[0], total.identity(k)[0]))
        with k.rarely(is_needed):
            own[slot] = total.combine(k, own.load(slot, k.vector), added)
        first = last


def _columns(dialect: CpuDialect, fold: Fold, p: Parameters, parts: Parts) -> Tasks:
    """A lane for each column. A few rows at a time stream past a strip of states in cache."""
    lanes, strip = _column_lanes(dialect, fold, p), p["strip"]
    run: Size = p["run"]
    if fold.state_bytes >= _HEAVY_STATE:  # more rows a merge, unless they would share cache sets
        run = choose((INNER * fold.itemsize).divisible(2048), run, 3 * p["run"] // 2)
    strips = ceil_div(INNER, strip)
    k = Tasks(dialect, "columns", OUTER * parts.count * strips, work(fold), lanes)
    states, inner = (
        States.scratch(k, fold.dtypes, round_up(least(INNER, strip), lanes)),
        k.size(INNER),
    )
    rest, which = k.split(k.task, k.size(strips))
    outer, part = k.split(rest, k.size(parts.count))
    first_entry, last_entry, begin, count = parts.bounds(k, part)
    left, height = k.let(which * strip), k.size(run)
    width = k.let(smaller(inner - left, strip))

    def column(slot: Expr) -> Expr:
        """The last vector steps back; it has states of its own, so nothing counts twice."""
        return k.let(smaller(left + slot, inner - lanes))

    with k.loop(0, width, lanes) as slot:
        states[slot] = fold.empty(k, lanes)
    with k.loop(first_entry, last_entry) as entry, k.loop(begin, begin + count, height) as at:
        first, length = start(k, entry, outer, at), k.let(smaller(begin + count - at, height))
        with k.loop(0, width, lanes) as slot:
            top = k.let(first + column(slot))

            def prefetch(j: Expr) -> None:
                k.prefetch(k.buffer("x", fold.dtype), top + j * inner, lanes, p["prefetch"])

            found = _down(k, fold, lambda j: top + j * inner, length, lambda j: at + j, prefetch)
            _merge_into(k, fold, states, slot, found)
    with k.loop(0, width, lanes) as slot:
        deliver(k, fold, parts, states.load(slot, lanes), outer, part, column(slot), lanes)
    return k


def _channels(dialect: CpuDialect, fold: Fold, p: Parameters, parts: Parts) -> Tasks:
    """A few interleaved columns: `group` rows make a whole number of vectors, a lane an element."""
    lanes, height = _column_lanes(dialect, fold, p), p["run"]
    group_size = lanes // gcd(lanes, INNER)
    k = Tasks(dialect, "channels", OUTER * parts.count, work(fold), lanes)
    group, width, inner = k.size(group_size), k.size(group_size * INNER), k.size(INNER)
    states, lane_rows = (
        States.scratch(k, fold.dtypes, group_size * INNER),
        k.array("int64", 2 * lanes * lanes),
    )
    outer, part = k.split(k.task, k.size(parts.count))
    first_entry, last_entry, begin, count = parts.bounds(k, part)
    steps = k.let(div(count, group))
    with k.loop(0, width) as slot:
        states[slot], lane_rows[slot] = fold.empty(k), div(slot, inner)
    piece, streamed = height // STREAMS, k.let(div(steps, height))
    with k.loop(first_entry, last_entry) as entry, k.loop(0, steps, height) as done:
        # The last, short run is one stretch: its pieces follow one another.
        length, is_whole = k.let(smaller(steps - done, height)), k.let(steps - done >= height)
        top = k.let(begin + select(is_whole, div(done, STREAMS), done) * group)
        gap, first = k.let(select(is_whole, streamed * piece, piece)), start(k, entry, outer, top)

        def step(j: Expr) -> Expr:
            return div(j, piece) * cast(dtype_of(j), gap) + (j & (piece - 1))

        with k.loop(0, width, lanes) as slot:

            def position(j: Expr) -> Expr:
                return lane_rows.load(slot, lanes) + step(k.let(cast("int64", j))) * group + top

            def prefetch(j: Expr) -> None:
                """Each stream's next piece, in the order of its addresses."""
                following = (div(j, piece) * gap + piece) * width + slot * piece
                place = first + following + (j & (piece - 1)) * lanes
                k.prefetch(k.buffer("x", fold.dtype), place, lanes, p["prefetch"])

            found = _down(
                k, fold, lambda j: first + slot + step(j) * width, length, position, prefetch
            )
            _merge_into(k, fold, states, slot, found)
    x = k.buffer("x", fold.dtype)
    with k.loop(0, inner) as column:
        state = Cells(k, fold.empty(k))
        with k.loop(column, width, inner) as slot:
            state.set(fold.merge(k, state.get(), states.load(slot)))
        with (
            k.loop(first_entry, last_entry) as entry,
            k.loop(begin + steps * group, begin + count) as j,
        ):
            state.set(
                fold.merge(k, state.get(), fold.single(k, x[start(k, entry, outer, j) + column], j))
            )
        deliver(k, fold, parts, state.get(), outer, part, column)
    return k


def _direct(dialect: CpuDialect, fold: Fold, parts: Parts) -> Tasks:
    """One element at a time, for shapes too small for vectors."""
    k = Tasks(dialect, "direct", OUTER * parts.count, 4 * work(fold))
    outer, part = k.split(k.task, k.size(parts.count))
    first_entry, last_entry, begin, count = parts.bounds(k, part)
    with k.loop(0, k.size(INNER)) as column:
        state = Cells(k, fold.empty(k))
        with k.loop(first_entry, last_entry) as entry, k.loop(begin, begin + count, DEPTH) as at:
            first, length = (
                start(k, entry, outer, at) + column,
                k.let(smaller(begin + count - at, DEPTH)),
            )
            found = _down(k, fold, lambda j: first + j * k.size(INNER), length, lambda j: at + j)
            state.set(fold.merge(k, state.get(), found))
        deliver(k, fold, parts, state.get(), outer, part, column)
    return k


def _merge(dialect: CpuDialect, fold: Fold, parts: Parts) -> Tasks:
    """Merges the states of each slice's parts, in order."""
    k = Tasks(
        dialect, "merge", choose(parts.count > 1, OUTER * INNER, 0), parts.slots * fold.state_bytes
    )
    partial, count, inner = States.partial(k, fold.dtypes, 0), k.size(parts.count), k.size(INNER)
    outer, column = k.split(k.task, inner)
    state = Cells(k, fold.empty(k))
    with k.loop(0, count) as part:
        state.set(
            fold.merge(k, state.get(), partial.load(k.let((outer * count + part) * inner + column)))
        )
    fold.finish(k, state.get(), k.task)
    return k
