"""Reductions on a CPU. How slices are cut depends on their shape alone, never on the threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tvm import te

from ..fold import DEPTH, Fold, Parts, Run, State, Visit
from ..formula import BATCH, INNER, OUTER, N, Size, ceil_div, choose, gcd, least, most, round_up
from ..kernel import Cells, Route
from ..parameters import Parameters, Settings
from ..values import Expr, cast, const, div, equal, ramp, shuffle, smaller
from .tasks import CpuDialect, States, Tasks

_LONGEST_RUN = 4096
_SMALLEST_TASK = 1 << 17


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


def _work(fold: Fold) -> Size:
    return OUTER * INNER * (BATCH * N * fold.itemsize + 16)


def row_lanes(dialect: CpuDialect, fold: Fold, p: Parameters) -> int:
    return min(dialect.lanes(fold.dtype, p["unroll"]), 2 * dialect.vector_bytes)


def _column_lanes(dialect: CpuDialect, fold: Fold, p: Parameters) -> int:
    """Each lane has a wide state of its own, so narrow types stay within one vector."""
    return min(dialect.lanes(fold.dtype, p["unroll"]), 32)


def _deliver(
    k: Tasks,
    fold: Fold,
    parts: Parts,
    state: State,
    outer: Expr,
    part: Expr,
    column: Expr,
    lanes: int = 1,
) -> None:
    """Finish a slice's state, or leave it for the next launch if the slice has more parts."""
    count, inner = k.size(parts.count), k.size(INNER)
    with k.when(count > 1):
        partial = States.partial(k, fold.dtypes, choose(parts.count > 1, parts.slots, 0))
        partial[k.let((outer * count + part) * inner + column)] = state
    if fold.has_results:
        with k.otherwise():
            fold.finish(k, state, k.let(outer * inner + column), lanes)


def _start(k: Tasks, entry: Expr, outer: Expr, position: Expr) -> Expr:
    return k.let(((entry * k.size(OUTER) + outer) * k.size(N) + position) * k.size(INNER))


def rows(dialect: CpuDialect, fold: Fold, p: Parameters, parts: Parts) -> Tasks:
    """A run is a stretch of the row, short enough to stay in the first-level cache."""
    lanes = row_lanes(dialect, fold, p)
    tasks = OUTER * parts.count
    k = Tasks(
        dialect,
        "rows",
        tasks if fold.has_results else choose(parts.count > 1, tasks, 0),
        _work(fold),
        lanes,
    )
    x, longest = k.buffer("x", fold.dtype), min(lanes * DEPTH, _LONGEST_RUN)
    row, part = k.split(k.task, k.size(parts.count))
    first_entry, last_entry, begin, count = parts.bounds(k, part)
    state = Cells(k, fold.empty(k))
    with k.loop(first_entry, last_entry) as entry, k.loop(begin, begin + count, longest) as at:
        first, length = _start(k, entry, row, at), k.let(smaller(begin + count - at, longest))

        def walk(visit: Visit) -> None:
            whole = k.let(length & -lanes)
            with k.loop(0, whole, lanes) as i:
                k.prefetch(x, first + i, lanes, p["prefetch"])
                visit(x.load(first + i, lanes), i, None)
            with k.when(whole < length):  # the last vector steps back, masking what it has seen
                narrow = f"int{8 * max(fold.itemsize, 1 + (lanes > 64))}"
                fresh = ramp(const(0, narrow), lanes) >= cast(narrow, whole + lanes - length)
                visit(x.load(first + length - lanes, lanes), length - lanes, k.let(fresh))

        run = Run(walk, length, lambda offset: at + offset, lanes, across_lanes=True)
        found = fold.sweep(k, fold.passes[0], run, {})
        with k.when(_may_win(k, fold, run, found, state.get())):
            found |= fold.sweep(k, fold.passes[1], run, found)
            state.set(fold.merge(k, state.get(), fold.lift(k, run, found)))
    _deliver(k, fold, parts, state.get(), row, part, const(0))
    return k


def _may_win(
    k: Tasks, fold: Fold, run: Run, found: dict[te.Tensor, Expr], best: State
) -> Expr | None:
    """A run whose extreme would lose even from its first place needs no search for the place."""
    if not fold.totals[0].is_("selects"):
        return None
    earliest = {stage.tensors[0]: const(0, stage.dtypes[0]) for stage in fold.passes[1]}
    hopeful = fold.lift(k, run, found | earliest)
    return equal(fold.merge(k, best, hopeful)[1], hopeful[1])


def _short(dialect: CpuDialect, fold: Fold, p: Parameters, n: int) -> Tasks:
    """A lane for each row of `n` elements, sorted out of consecutive vectors by shuffles."""
    lanes, block = min(dialect.lanes(fold.dtype, p["unroll"]), 16), 4096
    k = Tasks(dialect, "short", ceil_div(OUTER, block), _work(fold), lanes)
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
    first: Expr,
    stride: Expr,
    length: Expr,
    position: Callable[[Expr], Expr],
    prefetch: Callable[[Expr], None] | None = None,
) -> State:
    """Each lane's run of `length` elements, `stride` apart. The first pass prefetches at each."""
    x, prefetches = k.buffer("x", fold.dtype), iter([prefetch])

    def walk(visit: Visit) -> None:
        ask = next(prefetches, None)
        with k.loop(0, length) as j:
            if ask:
                ask(j)
            visit(x.load(first + j * stride, k.vector), j, None)

    return fold.reduce(k, Run(walk, length, position, k.vector))


def _columns(dialect: CpuDialect, fold: Fold, p: Parameters, parts: Parts) -> Tasks:
    """A lane for each column. A few rows at a time stream past a strip of states in cache."""
    lanes, strip, height = _column_lanes(dialect, fold, p), p["strip"], p["run"]
    strips = ceil_div(INNER, strip)
    k = Tasks(dialect, "columns", OUTER * parts.count * strips, _work(fold), lanes)
    states, inner = (
        States.scratch(k, fold.dtypes, round_up(least(INNER, strip), lanes)),
        k.size(INNER),
    )
    rest, which = k.split(k.task, k.size(strips))
    outer, part = k.split(rest, k.size(parts.count))
    first_entry, last_entry, begin, count = parts.bounds(k, part)
    left = k.let(which * strip)
    width = k.let(smaller(inner - left, strip))

    def column(slot: Expr) -> Expr:
        """The last vector steps back; it has states of its own, so nothing counts twice."""
        return k.let(smaller(left + slot, inner - lanes))

    with k.loop(0, width, lanes) as slot:
        states[slot] = fold.empty(k, lanes)
    with k.loop(first_entry, last_entry) as entry, k.loop(begin, begin + count, height) as at:
        first, length = _start(k, entry, outer, at), k.let(smaller(begin + count - at, height))
        with k.loop(0, width, lanes) as slot:
            top = k.let(first + column(slot))

            def prefetch(j: Expr) -> None:
                k.prefetch(k.buffer("x", fold.dtype), top + j * inner, lanes, p["prefetch"])

            found = _down(k, fold, top, inner, length, lambda j: at + j, prefetch)
            states[slot] = fold.merge(k, states.load(slot, lanes), found)
    with k.loop(0, width, lanes) as slot:
        _deliver(k, fold, parts, states.load(slot, lanes), outer, part, column(slot), lanes)
    return k


def _channels(dialect: CpuDialect, fold: Fold, p: Parameters, parts: Parts) -> Tasks:
    """A few interleaved columns: `group` rows make a whole number of vectors, a lane an element."""
    lanes, height = _column_lanes(dialect, fold, p), p["run"]
    group_size = lanes // gcd(lanes, INNER)
    k = Tasks(dialect, "channels", OUTER * parts.count, _work(fold), lanes)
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
    with k.loop(first_entry, last_entry) as entry, k.loop(0, steps, height) as at:
        top, length = k.let(begin + at * group), k.let(smaller(steps - at, height))
        first = _start(k, entry, outer, top)
        with k.loop(0, width, lanes) as slot:

            def position(j: Expr) -> Expr:
                return (
                    lane_rows.load(slot, lanes)
                    + cast("int64", cast("int32", j) * cast("int32", group))
                    + top
                )

            def prefetch(j: Expr) -> None:
                """The next block, in the order of its addresses, as memory serves it fastest."""
                following = first + height * width + slot * height + j * lanes
                k.prefetch(k.buffer("x", fold.dtype), following, lanes, p["prefetch"])

            found = _down(k, fold, k.let(first + slot), width, length, position, prefetch)
            states[slot] = fold.merge(k, states.load(slot, lanes), found)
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
                fold.merge(
                    k, state.get(), fold.single(k, x[_start(k, entry, outer, j) + column], j)
                )
            )
        _deliver(k, fold, parts, state.get(), outer, part, column)
    return k


def _direct(dialect: CpuDialect, fold: Fold, parts: Parts) -> Tasks:
    """One element at a time, for shapes too small for vectors."""
    k = Tasks(dialect, "direct", OUTER * parts.count, 4 * _work(fold))
    outer, part = k.split(k.task, k.size(parts.count))
    first_entry, last_entry, begin, count = parts.bounds(k, part)
    with k.loop(0, k.size(INNER)) as column:
        state = Cells(k, fold.empty(k))
        with k.loop(first_entry, last_entry) as entry, k.loop(begin, begin + count, DEPTH) as at:
            first, length = (
                _start(k, entry, outer, at) + column,
                k.let(smaller(begin + count - at, DEPTH)),
            )
            found = _down(k, fold, first, k.size(INNER), length, lambda j: at + j)
            state.set(fold.merge(k, state.get(), found))
        _deliver(k, fold, parts, state.get(), outer, part, column)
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
