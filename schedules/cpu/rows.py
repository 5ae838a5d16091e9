"""Reductions along rows on a CPU. A run stays in the first-level cache, for any second pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tvm import te

from ..builder.formula import BATCH, OUTER, Formula, N, ceil_div, choose, least
from ..builder.kernel import Buffer, Cell, Cells
from ..builder.values import (
    Expr,
    cast,
    const,
    div,
    equal,
    lanes_of,
    larger,
    ramp,
    select,
    shuffle,
    smaller,
    tiled,
)
from ..forms.fold import DEPTH, Fold, Parts, Run, State, Visit
from ..forms.levels import LONGEST_RUN
from ..parameters import Parameters
from . import sweeps
from .packing import Packed, is_packed
from .slices import STREAMS, deliver, in_slice, last_batch_axis, start, work
from .tasks import CpuDialect, States, Tasks

ROW_STREAM = 1 << 14
"""The fewest bytes in each of a row's own streams. Shorter ones gain nothing."""


def row_lanes(dialect: CpuDialect, fold: Fold, p: Parameters) -> int:
    return min(dialect.lanes(fold.dtype, p["unroll"]), 2 * dialect.vector_bytes)


def _longest_run(lanes: int) -> int:
    return min(lanes * DEPTH, LONGEST_RUN)


def _joined(values: Sequence[Expr]) -> Expr:
    return shuffle(values, range(sum(map(lanes_of, values)))) if len(values) > 1 else values[0]


def _stretches(
    k: Tasks,
    fold: Fold,
    x: Buffer,
    firsts: Sequence[Expr],
    length: Expr,
    position: Callable[[Expr], Expr],
    prefetch: Callable[[Expr], None] | None = None,
) -> Run:
    """The `length` elements from each of `firsts` on, side by side in the kernel's vector.

    It prefetches at each offset.
    """
    lanes = k.vector // len(firsts)

    def load(i: Expr) -> Expr:
        return k.let(_joined([x.load(first + i, lanes) for first in firsts]))

    def walk(visit: Visit) -> None:
        whole = k.let(length & -lanes)
        with k.loop(0, whole, lanes) as i:
            if prefetch:
                prefetch(i)
            visit(load(i), i, None)
        with k.when(whole < length):  # the last vector steps back, masking what it has seen
            narrow = f"int{8 * max(fold.itemsize, 1 + (lanes > 64))}"
            places = tiled(ramp(const(0, narrow), lanes), len(firsts))
            fresh = places >= cast(narrow, whole + lanes - length)
            visit(load(length - lanes), length - lanes, k.let(fresh))

    return Run(walk, length, position, k.vector, sharing=lanes)


def _to_next_run(fold: Fold, longest: int) -> Formula:
    """How many elements ahead to prefetch: a run in a long row, and otherwise a row."""
    row = choose(BATCH > 1, fold.strides.entry, fold.strides.outer)
    return choose(N * fold.itemsize < STREAMS * ROW_STREAM, row, longest * fold.strides.position)


def _is_sweep(dialect: CpuDialect, fold: Fold) -> Formula | None:
    if not sweeps.gains(dialect):
        return None
    pairs = zip(last_batch_axis(fold), (OUTER, fold.strides.outer), strict=True)
    count, pitch = (choose(BATCH > 1, *each) for each in pairs)
    return sweeps.is_sweep(fold.dtype, count, pitch, N, fold.strides.position)


def rows(dialect: CpuDialect, fold: Fold, p: Parameters, parts: Parts) -> Tasks:
    """One row at a time. In a long one, each run takes a piece of every stream."""
    lanes, tasks = row_lanes(dialect, fold, p), OUTER * parts.count
    tasks = tasks if fold.has_results else choose(parts.count > 1, tasks, 0)
    k = Tasks(dialect, "rows", tasks, work(fold), lanes)
    x, longest = k.buffer("x", fold.dtype), _longest_run(lanes)
    row, part = k.split(k.task, k.size(parts.count))
    first_entry, last_entry, begin, count = parts.bounds(k, part)
    state, piece = Cells(k, fold.empty(k)), longest // STREAMS
    take = partial(_take, k, fold, state)
    gap = k.let(div(count, longest) * piece)
    step = fold.strides.position
    gap = k.let(select(gap * fold.itemsize >= ROW_STREAM, gap * k.size(is_packed(fold, step)), 0))

    def pieces(first: Expr, at: Expr) -> Run:
        def walk(visit: Visit) -> None:
            with k.loop(0, const(piece), lanes) as i, k.loop(0, const(STREAMS)) as stream:
                place = k.let(first + stream * gap + i)
                k.prefetch(x, place, lanes, p["prefetch"])
                visit(x.load(place, lanes), k.let(stream * piece + i), None)

        def position(offset: Expr) -> Expr:
            stream, i = k.split(cast("int64", offset), piece)
            return at + stream * gap + i

        return Run(walk, const(longest), position, lanes, sharing=lanes)

    def stretch(first: Expr, at: Expr, place: Expr) -> Run:
        length, zero = k.let(smaller(begin + count - at, longest)), const(0)
        # A stretch shorter than a vector is read from where that vector would start.
        before = k.let(larger(lanes - length, 0))
        origin, room = k.let(first - before * k.size(step)), k.array(fold.dtype, longest)
        packed = Packed(k, fold, origin, step, is_packed(fold, step), room)
        with k.rarely(packed.is_copy):
            packed.gather(zero, zero, k.let(before + length), _is_sweep(dialect, fold))
        # Gathering asks for its own memory. A second series of requests would only disturb that.
        following = k.let(before + k.size(_to_next_run(fold, longest) * is_packed(fold, step)))

        def prefetch(i: Expr) -> None:
            k.prefetch_far(packed.elements, following + i, lanes)

        return _stretches(
            k, fold, packed.elements, [before], length, lambda offset: place + offset, prefetch
        )

    with k.loop(first_entry, last_entry) as entry:
        with k.loop(begin, begin + gap, piece) as at:
            take(pieces(start(k, fold, entry, row, at), in_slice(k, entry, at)))
        with k.loop(begin + STREAMS * gap, begin + count, longest) as at:
            take(stretch(start(k, fold, entry, row, at), at, in_slice(k, entry, at)))
    deliver(k, fold, parts, state.get(), row, part, const(0))
    return k


def joined_rows(dialect: CpuDialect, fold: Fold, p: Parameters, parts: Parts) -> Tasks:
    """Slices of many short rows, such as a narrow band. Each run packs several rows together."""
    lanes = row_lanes(dialect, fold, p)
    k = Tasks(dialect, "joined_rows", OUTER * parts.count, work(fold), lanes)
    longest, (span, pitch) = _longest_run(lanes), last_batch_axis(fold)
    outer, part = k.split(k.task, k.size(parts.count))
    first_entry, last_entry, *_ = parts.bounds(k, part)
    state, next_entry = Cells(k, fold.empty(k)), Cell(k, first_entry)
    # A run shorter than a vector is read from where that vector would start.
    room, front, zero = k.array(fold.dtype, longest + 2 * lanes), const(lanes), const(0)
    with k.repeat_while(next_entry, last_entry) as entry:
        left = smaller(last_entry - entry, k.size(span) - k.divide(entry, span)[1])
        count, place = k.let(smaller(left, k.size(longest // N))), in_slice(k, entry, zero)
        packed = Packed(k, fold, start(k, fold, entry, outer, zero), fold.strides.position, 0, room)
        packed.gather_rows(front, count, pitch, N)
        length = k.let(count * k.size(N))
        run = _stretches(k, fold, packed.elements, [front], length, lambda offset: place + offset)
        _take(k, fold, state, run)
        next_entry.set(entry + count)
    deliver(k, fold, parts, state.get(), outer, part, zero)
    return k


def _take(k: Tasks, fold: Fold, state: Cells, run: Run) -> None:
    """Merge a run into the state of those before it."""
    found = fold.sweep(k, fold.passes[0], run, {})
    with k.when(_may_win(k, fold, run, found, state.get())):
        found |= fold.sweep(k, fold.passes[1], run, found)
        state.set(fold.merge(k, state.get(), fold.lift(k, run, found)))


def _hopeful(k: Tasks, fold: Fold, run: Run, found: dict[te.Tensor, Expr]) -> State:
    """The state of a run whose extreme, once `found`, is taken to lie at its first place."""
    earliest = {stage.tensor: const(0, stage.dtypes[0]) for stage in fold.passes[1]}
    return fold.lift(k, run, found | earliest)


def _may_win(
    k: Tasks, fold: Fold, run: Run, found: dict[te.Tensor, Expr], best: State
) -> Expr | None:
    """A run whose extreme would lose even from its first place needs no search for the place."""
    if not fold.finds_first_extreme:
        return None
    hopeful = _hopeful(k, fold, run, found)
    return equal(fold.merge(k, best, hopeful)[1], hopeful[1])


def many_rows(dialect: CpuDialect, fold: Fold, p: Parameters) -> Tasks:
    """A row from each stream at a time, in one vector. The last stream steps back to fit."""
    lanes, each = row_lanes(dialect, fold, p), ceil_div(OUTER, STREAMS)
    k = Tasks(dialect, "many_rows", each, work(fold), lanes)
    n, longest = k.size(N), _longest_run(lanes // STREAMS)
    x, pitch = k.buffer("x", fold.dtype), k.size(fold.strides.outer)
    own_rows = (k.task + k.size(least(s * each, OUTER - each)) for s in range(STREAMS))
    firsts = [k.let(row * pitch) for row in own_rows]
    selects, state = fold.finds_first_extreme, Cells(k, fold.empty(k, STREAMS))
    with k.loop(0, n, longest) as at:
        length, places = k.let(smaller(n - at, longest)), [k.let(first + at) for first in firsts]

        def prefetch(i: Expr) -> None:
            for place in places:
                k.prefetch(x, place + i, lanes // STREAMS, p["prefetch"])

        run = _stretches(k, fold, x, places, length, lambda offset: at + offset, prefetch)
        if selects:
            found = _hopeful(k, fold, run, fold.sweep(k, fold.passes[0], run, {}))
        else:
            found = fold.reduce(k, run)
        state.set(fold.merge(k, state.get(), found))
    if selects:  # only each row's best run is searched for the place
        (best, at), length = state.get(), k.size(least(N, longest))
        at = k.let(smaller(at, n - length))
        places = [k.let(first + shuffle([at], [s])) for s, first in enumerate(firsts)]
        run = _stretches(k, fold, x, places, length, lambda offset: at + offset)
        known = {fold.passes[0][0].tensor: best}
        state.set(fold.lift(k, run, known | fold.sweep(k, fold.passes[1], run, known)))
    states = States([k.array(dtype, STREAMS) for dtype in fold.dtypes])
    states[const(0)] = state.get()
    with k.loop(0, const(STREAMS)) as stream:
        row = k.let(k.task + smaller(stream * k.size(each), k.size(OUTER - each)))
        with k.when(row >= stream * k.size(each)):
            fold.finish(k, states.load(stream), row)
    return k
