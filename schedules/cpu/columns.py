"""Reductions down columns on a CPU, with a lane of a vector for each column."""

from __future__ import annotations

from collections.abc import Callable

from ..builder.formula import INNER, OUTER, Size, ceil_div, choose, least, round_up
from ..builder.instantiate import any_lane
from ..builder.values import Expr, equal, smaller
from ..forms.fold import Fold, Parts, Run, State, Visit
from ..parameters import Parameters
from .slices import deliver, start, work
from .tasks import CpuDialect, States, Tasks

_HEAVY_STATE = 24


def column_lanes(dialect: CpuDialect, fold: Fold, p: Parameters) -> int:
    """Each lane has a wide state of its own, so narrow types stay within one vector."""
    return min(dialect.lanes(fold.dtype, p["unroll"]), 32)


def down(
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


def merge_into(k: Tasks, fold: Fold, states: States, slot: Expr, found: State) -> None:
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


def columns(dialect: CpuDialect, fold: Fold, p: Parameters, parts: Parts) -> Tasks:
    """A lane for each column. A few rows at a time stream past a strip of states in cache."""
    lanes, strip = column_lanes(dialect, fold, p), p["strip"]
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

            found = down(k, fold, lambda j: top + j * inner, length, lambda j: at + j, prefetch)
            merge_into(k, fold, states, slot, found)
    with k.loop(0, width, lanes) as slot:
        deliver(k, fold, parts, states.load(slot, lanes), outer, part, column(slot), lanes)
    return k
