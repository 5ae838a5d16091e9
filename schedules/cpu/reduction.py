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
from .packing import is_native, native
from .rows import ROW_STREAM, many_rows, row_lanes, rows
from .slices import STREAMS, deliver, in_slice, start, work
from .tasks import CpuDialect, States, Tasks

_SMALLEST_TASK = 1 << 17


def routes(dialect: CpuDialect, outputs: Sequence[te.Tensor], settings: Settings) -> list[Route]:
    fold = Fold(outputs)
    is_plain = fold.strides.has_whole_slices & is_native(fold)
    are_rows = INNER.equals(1) & BATCH.equals(1) & is_plain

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
    found.append(
        split(
            "rows",
            INNER.equals(1) & (row_lanes(dialect, fold, p) <= N),
            parts,
            rows(dialect, fold, p, parts),
        )
    )

    p = settings["channels"]
    lanes = column_lanes(dialect, fold, p)
    parts = parts_for(OUTER, INNER, lanes, wanted=256)
    found.append(
        split(
            "channels",
            (2 * lanes > INNER) & (16 * lanes <= N) & is_plain,
            parts,
            channels(dialect, fold, p, parts),
        )
    )

    p = settings["columns"]
    parts = parts_for(OUTER * ceil_div(INNER, p["strip"]), least(INNER, p["strip"]), 1, wanted=32)
    found.append(
        split(
            "columns",
            column_lanes(dialect, fold, p) <= INNER,
            parts,
            columns(dialect, fold, p, parts),
        )
    )

    parts = parts_for(OUTER, INNER, 1, wanted=256)
    return [*found, split("direct", 1, parts, _direct(dialect, fold, parts))]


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


def _direct(dialect: CpuDialect, fold: Fold, parts: Parts) -> Tasks:
    """One element at a time, for shapes too small for vectors."""
    k = Tasks(dialect, "direct", OUTER * parts.count, 4 * work(fold))
    outer, part = k.split(k.task, k.size(parts.count))
    first_entry, last_entry, begin, count = parts.bounds(k, part)
    pitch, step = k.size(fold.strides.position), k.size(fold.strides.column)

    def load(at: Expr) -> Expr:
        return native(k, fold, k.buffer("x", fold.dtype)[at])

    with k.loop(0, k.size(INNER)) as column:
        state = Cells(k, fold.empty(k))
        with k.loop(first_entry, last_entry) as entry, k.loop(begin, begin + count, DEPTH) as at:
            first = k.let(start(k, fold, entry, outer, at) + column * step)
            place, length = in_slice(k, entry, at), k.let(smaller(begin + count - at, DEPTH))
            found = down(
                k, fold, lambda j: first + j * pitch, length, lambda j: place + j, load=load
            )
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
