"""Reductions on a CPU. How slices are cut depends on their shape alone, never on the threads."""

from __future__ import annotations

from collections.abc import Sequence

from tvm import te

from ..builder.formula import (
    BATCH,
    INNER,
    OUTER,
    N,
    Size,
    ceil_div,
    choose,
    least,
    most,
)
from ..builder.kernel import Cells, Route
from ..builder.values import Expr, const, shuffle, smaller
from ..forms.fold import DEPTH, Fold, Parts, Run, Visit
from ..parameters import Parameters, Settings
from .channels import channels
from .columns import column_lanes, columns, down
from .packing import is_plain, native
from .rows import ROW_STREAM, joined_rows, many_rows, row_lanes, rows
from .slices import STREAMS, deliver, in_slice, start, work
from .tasks import CpuDialect, States, Tasks

_SMALLEST_TASK = 1 << 17
_SHORT_ROW = 64
"""Shorter rows of one slice are quicker to pack together than to take as a run each."""
_NARROW = 8
"""The lanes of a vector for columns that are too few for a whole one."""


def routes(dialect: CpuDialect, outputs: Sequence[te.Tensor], settings: Settings) -> list[Route]:
    fold = Fold(outputs)
    are_rows = INNER.equals(1) & BATCH.equals(1) & is_plain(fold)

    def split(regime: str, when: Size, parts: Parts, kernel: Tasks) -> Route:
        return Route(regime, when, [kernel, _merge(dialect, fold, parts)])

    def parts_for(tasks: Size, row: Size, multiple: Size, wanted: int) -> Parts:
        even = ceil_div(BATCH * N, ceil_div(wanted, tasks))
        floor = most(_SMALLEST_TASK // row, 64 * fold.state_bytes // fold.itemsize)
        return Parts.about(most(even, floor), multiple)

    found = [
        Route(
            "short",
            are_rows & fold.strides.has_whole_entries & N.equals(n) & (OUTER >= 64),
            [_short(dialect, fold, settings["short"], n)],
        )
        for n in (2, 3, 4)
    ]

    p = settings["many rows"]
    fills_its_lanes = row_lanes(dialect, fold, p) // STREAMS <= N
    is_medium = fills_its_lanes & (N * fold.itemsize < STREAMS * ROW_STREAM)
    when = are_rows & is_medium & (OUTER >= 2 * STREAMS)
    found.append(Route("many rows", when, [many_rows(dialect, fold, p)]))

    p = settings["rows"]
    parts = parts_for(OUTER, 1, 64, wanted=256)
    is_short = (N > 0) & (max(row_lanes(dialect, fold, p), _SHORT_ROW) > N)
    when = INNER.equals(1) & (BATCH > 1) & is_short & (BATCH * N >= _SHORT_ROW)
    found.append(split("rows", when, parts, joined_rows(dialect, fold, p, parts)))
    found.append(
        split(
            "rows",
            INNER.equals(1) & (row_lanes(dialect, fold, p) <= N),
            parts,
            rows(dialect, fold, p, parts),
        )
    )

    p = settings["channels"]
    lanes, in_columns = (column_lanes(dialect, fold, each) for each in (p, settings["columns"]))
    is_narrow = (2 * lanes > INNER) & (is_plain(fold) | (in_columns > INNER))
    parts = parts_for(OUTER, INNER, lanes, wanted=256)
    found.append(
        split(
            "channels",
            is_narrow & (16 * lanes <= N),
            parts,
            channels(dialect, fold, p, parts),
        )
    )

    p = settings["columns"]
    parts = parts_for(OUTER * ceil_div(INNER, p["strip"]), least(INNER, p["strip"]), 1, wanted=32)
    found.append(
        split(
            "columns",
            in_columns <= INNER,
            parts,
            columns(dialect, fold, p, parts),
        )
    )

    parts = parts_for(OUTER, INNER, 1, wanted=256)
    when = (INNER >= _NARROW) & fold.strides.has_adjacent_columns
    found.append(split("direct", when, parts, _direct(dialect, fold, parts, _NARROW)))
    return [*found, split("direct", 1, parts, _direct(dialect, fold, parts, 1))]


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

        state = fold.reduce(k, Run(walk, const(n), lambda j: j, lanes))
        fold.finish(k, state, row, lanes, length=n)
    return k


def _direct(dialect: CpuDialect, fold: Fold, parts: Parts, lanes: int) -> Tasks:
    """A few columns at a time, or one, for shapes too small for whole vectors."""
    k = Tasks(dialect, "direct", OUTER * parts.count, 4 * work(fold), lanes)
    outer, part = k.split(k.task, k.size(parts.count))
    first_entry, last_entry, begin, count = parts.bounds(k, part)
    pitch, step = k.size(fold.strides.position), k.size(fold.strides.column)
    x, inner = k.buffer("x", fold.dtype), k.size(INNER)

    def load(at: Expr) -> Expr:
        return native(k, fold, x.load(at, lanes))

    with k.loop(0, inner, lanes) as slot:
        column, state = k.let(smaller(slot, inner - lanes)), Cells(k, fold.empty(k, lanes))
        with k.loop(first_entry, last_entry) as entry, k.loop(begin, begin + count, DEPTH) as at:
            first = k.let(start(k, fold, entry, outer, at) + column * step)
            place, length = in_slice(k, entry, at), k.let(smaller(begin + count - at, DEPTH))
            found = down(
                k, fold, lambda j: first + j * pitch, length, lambda j: place + j, load=load
            )
            state.set(fold.merge(k, state.get(), found))
        deliver(k, fold, parts, state.get(), outer, part, column, lanes)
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
