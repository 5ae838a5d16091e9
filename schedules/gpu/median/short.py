"""Windows of up to five elements: each has a sorting network."""

from __future__ import annotations

from collections.abc import Sequence

from ...builder.formula import (
    INNER,
    OUTER,
    N,
    ceil_div,
    least,
)
from ...builder.kernel import Cell
from ...builder.values import Expr, both, cast, const, larger, nonzero, select, smaller
from ...forms.medians import Medians
from ...forms.windows import RADIUS
from ...parameters import Parameters
from ...ranks.windows import SHORT_RADIUS, Reader
from ..workgroup import GpuDialect, Workgroup


def anywhere(dialect: GpuDialect, form: Medians, p: Parameters) -> Workgroup:
    threads, items = dialect.fit_threads(p["threads"]), p["items"]
    pieces = ceil_div(N, items)
    jobs = OUTER * pieces * INNER
    k = Workgroup(dialect, "short", ceil_div(jobs, threads), threads)
    reader, job = Reader(k, form, 1), k.let(k.task * threads + k.thread)
    with k.when(job < k.size(jobs)):
        rest, column = k.divide_large(job, INNER, jobs)
        outer, piece = k.divide_large(rest, pieces, jobs)
        first = k.let(piece * items)
        start = k.let((outer * k.size(N) + first) * k.size(INNER) + column)
        _short_windows(k, reader, start, first, items)
        reader.report()
    return k


def _short_windows(k: Workgroup, reader: Reader, start: Expr, first: Expr, items: int) -> None:
    """Of the `items` places from the element `start` on, which is the `first` of its line."""
    dialect, inner = k.dialect, k.size(INNER)
    x, out = k.buffer("x", reader.form.dtype), k.buffer("out", reader.form.result)
    left = k.let(cast("int32", smaller(k.size(N) - first, items + SHORT_RADIUS)))
    taps = range(-SHORT_RADIUS, items + SHORT_RADIUS)
    behind = k.let(cast("int32", larger(-first, -SHORT_RADIUS)))
    inside = [k.let(behind <= tap if tap < 0 else tap < left) for tap in taps]
    pairs = zip(taps, inside, strict=True)
    values = [dialect.load_input(k, x, start + tap * inner, counts) for tap, counts in pairs]
    elements = [
        reader.element(value, checks=0 <= tap < items).within(k, counts)
        for tap, value, counts in zip(taps, values, inside, strict=True)
    ]
    for item in range(items):
        near = enumerate(elements[item:][: 2 * SHORT_RADIUS + 1], -SHORT_RADIUS)
        window = [x.within(k, abs(tap) <= k.small(RADIUS)) if tap else x for tap, x in near]
        result = reader.median_of_five(window)
        dialect.store_output(k, out, start + item * inner, item < left, result)


def in_rows(dialect: GpuDialect, form: Medians, p: Parameters) -> Workgroup:
    """A tile of keys in memory's order. Windows that are clipped or have a gap are done again."""
    threads, items, size = dialect.fit_threads(p["threads"]), p["items"], OUTER * N
    useful = threads * items - 2 * SHORT_RADIUS
    k = Workgroup(dialect, "short_rows", ceil_div(size, useful), threads)
    reader, keys = Reader(k, form, 1), k.array(form.key, useful + 4 * SHORT_RADIUS, "shared")
    first = k.let(k.task * useful)
    count = k.let(cast("int32", smaller(k.size(size) - first, useful)))
    # Beyond the array, the tile repeats an end of it.
    early = k.let(cast("int32", smaller(first, SHORT_RADIUS)))
    last = k.let(cast("int32", smaller(k.size(size - 1) - first, threads * items)) + early)
    x, own = k.buffer_from("x", form.dtype, first - early), k.let(k.thread + early - SHORT_RADIUS)
    places = [larger(own, 0), *(own + i * threads for i in range(1, items))]
    for i, value in enumerate([x[smaller(each, last)] for each in places]):
        element = reader.element(value)
        keys[k.thread + i * threads] = select(element.is_gap, reader.highest, element.key)
    k.barrier()

    out, again = k.buffer_from("out", form.result, first + k.thread), Cell(k, const(0, "int32"))
    start = k.let(cast("int32", k.divide_large(first, N, size)[1]) + k.thread)
    near, far = k.small(least(RADIUS, 1)), k.small(RADIUS)
    for i in range(items):
        centre = k.let(k.thread + (i * threads + SHORT_RADIUS))
        # A shorter window takes its ends twice, which leaves its median as it is.
        median, greatest = _of_five(k, [keys[centre + at] for at in (-far, -near, 0, near, far)])
        position = cast("uint32", k.divide(start + i * threads, N)[1] - far)
        is_plain = k.let(
            both(position < k.size(N - 2 * RADIUS, "uint32"), greatest < reader.highest)
        )
        is_own = k.let(k.thread + i * threads < count)
        result = form.output(k, median, median, 2 * far + 1, reader.zero)
        dialect.store_output(k, out, const(i * threads), k.let(both(is_own, is_plain)), result)
        again.set(select(both(is_own, ~is_plain), again.get() | (1 << i), again.get()))
    with k.when(nonzero(again.get())), k.loop(0, items) as i, k.when(nonzero(again.get() >> i & 1)):
        position = cast("int64", k.divide(start + i * threads, N)[1])
        _short_windows(k, reader, k.let(first + k.thread + i * threads), position, 1)
    reader.report()
    return k


def _of_five(k: Workgroup, keys: Sequence[Expr]) -> tuple[Expr, Expr]:
    """Their median and their greatest. The least and greatest of four cannot be the median."""
    a, b, c, d, e = keys
    highs = k.let(larger(a, b)), k.let(larger(c, d))
    one, other = k.let(larger(smaller(a, b), smaller(c, d))), k.let(smaller(*highs))
    median = larger(smaller(one, other), smaller(larger(one, other), e))
    return k.let(median), k.let(larger(larger(*highs), e))
