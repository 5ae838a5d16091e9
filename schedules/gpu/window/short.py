"""Windows along rows so short that a thread holds whole ones."""

from __future__ import annotations

from collections.abc import Sequence

from ...builder.formula import OUTER, N, ceil_div, least
from ...builder.kernel import Cells
from ...builder.values import Expr, cast, const, itemsize, smaller
from ...forms.windows import RADIUS, Check, Windows
from ...parameters import Parameters
from ..lines import LineTile, Tiling
from ..vectors import QUAD, Vectors
from ..workgroup import GpuDialect, Workgroup
from .words import Words, staged_type


def rows(dialect: GpuDialect, windows: Windows, p: Parameters) -> Workgroup:
    """Rows of up to `items` elements, which pass through shared memory."""
    items = p["items"]
    threads = dialect.fit_threads(p["threads"], items * itemsize(staged_type(windows)))
    tiling = Tiling(threads, items, least(N, 1), "packed")
    k = Workgroup(dialect, "short", tiling.blocks, threads)
    words, check = Words(k, windows), Check(k, windows)
    lines, start = LineTile(k, tiling, k.task, words.dtype), const(0)
    x = k.buffer("x", windows.dtype)
    lines.load(x, start, k.small(N), lambda value: cast(words.dtype, check.term(value)), None)
    check.report()
    lines.write(_whole_rows(words, [lines.read()], k.small(N))[0])
    lines.store(k.buffer("out", windows.result), start, k.small(N), words.output)
    return k


def quads(dialect: GpuDialect, windows: Windows, p: Parameters) -> Workgroup:
    """Rows that are each one aligned vector."""
    threads, unroll = dialect.fit_threads(p["threads"]), p["unroll"]
    k = Workgroup(dialect, "quads", ceil_div(OUTER, threads * unroll), threads, QUAD)
    words, check = Words(k, windows), Check(k, windows)
    x, out = Vectors(k, "x", windows.dtype, QUAD), Vectors(k, "out", windows.result, QUAD)
    first, left, places = k.deal(OUTER, unroll)
    loaded = [x.fetch(first + smaller(place, left - 1)) for place in places]
    terms = [[cast(words.dtype, check.term(value)) for value in x.unpack(row)] for row in loaded]
    check.report()
    for place, row in zip(places, _whole_rows(words, terms, None), strict=True):
        with k.when(place < left):
            out[first + place] = [words.output(value, const(i)) for i, value in enumerate(row)]
    return k


def _whole_rows(
    words: Words, terms: Sequence[Sequence[Expr]], length: Expr | None
) -> list[list[Expr]]:
    """Each element takes in its neighbours up to the radius away. No `length` means full rows."""
    k, items = words.k, len(terms[0])
    held = [Cells(k, row) for row in terms]
    for index, stage in enumerate(words.windows.stages):
        for row, first_terms in zip(held, terms, strict=True):
            if index:
                gaps = [words.windows.is_gap(k, term) for term in first_terms]
                row.set([words.term(index, *each) for each in zip(row.get(), gaps, strict=True)])
            if length is not None:
                words.clip(stage, row, [const(0, "int32")], length)
        before = [row.get() for row in held]
        for distance in range(1, items):
            with k.when(k.small(RADIUS) >= distance):
                for row, old in zip(held, before, strict=True):
                    near = [
                        [old[j] for j in (i - distance, i + distance) if 0 <= j < items]
                        for i in range(items)
                    ]
                    pairs = zip(row.get(), near, strict=True)
                    row.set([stage.join(k, x, *more) for x, more in pairs])
    return [row.get() for row in held]
