"""Reductions down columns on a CPU, with a lane of a vector for each column."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import partial

from ..builder.formula import (
    BATCH,
    INNER,
    OUTER,
    Formula,
    N,
    Size,
    ceil_div,
    choose,
    least,
    most,
    round_up,
)
from ..builder.instantiate import any_lane
from ..builder.kernel import Buffer
from ..builder.values import Expr, const, equal, nonzero, select, smaller
from ..forms.fold import Fold, Parts, Run, State, Visit
from ..parameters import Parameters
from .packing import Packed, is_packed
from .slices import deliver, in_slice, start, work
from .tasks import CpuDialect, States, Tasks

_HEAVY_STATE = 24
"""The bytes of a variance's state. Runs are longer for those, so that they merge less often."""
_CACHED = 1 << 20
_ALIASED = 4096
"""Rows a multiple of so many bytes apart share their sets of a cache."""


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
    copy: Buffer | None = None,
    load: Callable[[Expr], Expr] | None = None,
) -> State:
    """Each lane's run of `length` elements at their `place`s, from which `load` reads a vector.

    The first pass prefetches at each. With a `copy`, it fills that for the later passes to read.
    """
    x, lanes, passes = k.buffer("x", fold.dtype), k.vector, itertools.count()

    def walk(visit: Visit) -> None:
        is_first = next(passes) == 0
        with k.loop(0, length) as j:
            if is_first and prefetch:
                prefetch(j)
            if is_first or copy is None:
                value = load(place(j)) if load else x.load(place(j), lanes)
            else:
                value = copy.load(j * lanes, lanes)
            if is_first and copy is not None:
                copy[j * lanes] = value
            visit(value, j, None)

    return fold.reduce(k, Run(walk, length, position, lanes))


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


def _is_large(fold: Fold) -> Formula:
    return BATCH * OUTER * N * INNER * fold.itemsize > _CACHED


def _gains_by_prefetching(fold: Fold) -> Formula:
    """Not rows that lie in the cache, nor those of which the next run would evict this one."""
    pitch = most(fold.strides.position, 0 - fold.strides.position) * fold.itemsize
    return _is_large(fold) & (pitch % _ALIASED > 0)


def _height(dialect: CpuDialect, fold: Fold, run: int) -> tuple[Size, int]:
    """The rows in a run, and the most that they can be. More of them merge less often, but need
    more ways of the cache. It decides the rounding, so it goes by the shape and not the strides."""
    has_two_passes = bool(fold.passes[1])
    if not dialect.has_small_caches:
        height = run * 3 // 2 if has_two_passes and fold.state_bytes >= _HEAVY_STATE else run
        return height, height
    is_light = fold.itemsize >= 4 and not has_two_passes
    is_low = (_is_large(fold) & int(is_light)) | (INNER * fold.itemsize).divisible(_ALIASED)
    return choose(is_low, run, 2 * run), 2 * run


def columns(dialect: CpuDialect, fold: Fold, p: Parameters, parts: Parts) -> Tasks:
    """A lane for each column. A few rows at a time stream past a strip of states in cache."""
    lanes, strip = column_lanes(dialect, fold, p), p["strip"]
    has_two_passes = bool(fold.passes[1])
    rows, tallest = _height(dialect, fold, p["run"])
    strips = ceil_div(INNER, strip)
    k = Tasks(dialect, "columns", OUTER * parts.count * strips, work(fold), lanes)
    states, inner = (
        States.scratch(k, fold.dtypes, round_up(least(INNER, strip), lanes)),
        k.size(INNER),
    )
    rest, which = k.split(k.task, k.size(strips))
    outer, part = k.split(rest, k.size(parts.count))
    first_entry, last_entry, begin, count = parts.bounds(k, part)
    x, left = k.buffer("x", fold.dtype), k.let(which * strip)
    width, height = k.let(smaller(inner - left, strip)), k.let(smaller(k.size(rows), tallest))
    pitch, step = k.size(fold.strides.position), k.size(fold.strides.column)
    is_in_place = is_packed(fold, fold.strides.column)
    packed_pitch = k.size(choose(is_in_place, fold.strides.position, lanes))
    # Rows that lie a power of two apart share cache sets, and would be gone before a second pass.
    # With small caches, `_height` keeps so few of them that they stay.
    copy = (
        k.array(fold.dtype, tallest * lanes)
        if has_two_passes and not dialect.has_small_caches
        else None
    )

    def column(slot: Expr) -> Expr:
        """The last vector steps back; it has states of its own, so nothing counts twice."""
        return k.let(smaller(left + slot, inner - lanes))

    with k.loop(0, width, lanes) as slot:
        states[slot] = fold.empty(k, lanes)

    def in_place(top: Expr, length: Expr, place: Expr) -> State:
        return down(k, fold, lambda j: top + j * pitch, length, lambda j: place + j, None, copy)

    def prefetched(top: Expr, length: Expr, place: Expr, next_run: Expr) -> State:
        room = k.array(fold.dtype, tallest * lanes)
        packed = Packed(k, fold, top, fold.strides.column, is_in_place, room)
        with k.rarely(packed.is_copy), k.loop(0, length) as j:
            packed.gather(j * lanes, j * pitch, const(lanes))

        def prefetch(j: Expr) -> None:
            """This row's next vectors, and the same place in the next run."""
            k.prefetch(x, top + j * pitch, lanes, p["prefetch"])
            k.prefetch_far(x, top + j * pitch + next_run, lanes)

        load = partial(packed.elements.load, lanes=lanes)
        return down(
            k, fold, lambda j: j * packed_pitch, length, lambda j: place + j, prefetch, copy, load
        )

    def across(first: Expr, reduce: Callable[[Expr], State]) -> None:
        with k.loop(0, width, lanes) as slot:
            merge_into(k, fold, states, slot, reduce(k.let(first + column(slot) * step)))

    is_unaided = is_in_place & choose(_gains_by_prefetching(fold), 0, 1)
    with k.loop(first_entry, last_entry) as entry, k.loop(begin, begin + count, height) as at:
        first, place = start(k, fold, entry, outer, at), in_slice(k, entry, at)
        length = k.let(smaller(begin + count - at, height))
        # After a strip's last run comes the strip beside it, if there is one.
        goes_down = (at + height < begin + count) | (inner <= strip)
        next_run = k.let(select(goes_down, height * pitch, strip * step))
        with k.when(nonzero(k.size(is_unaided))):
            across(first, lambda top: in_place(top, length, place))
        with k.otherwise():
            across(first, lambda top: prefetched(top, length, place, next_run))
    with k.loop(0, width, lanes) as slot:
        deliver(k, fold, parts, states.load(slot, lanes), outer, part, column(slot), lanes)
    return k
