"""Radix selection on a GPU: each workgroup counts a piece of a row, or of a few columns."""

from __future__ import annotations

import operator
from functools import reduce

from ..builder.formula import (
    INNER,
    OUTER,
    UNITS,
    Size,
    ceil_div,
    clamp,
    least,
    log2_up,
    most,
    power_of_two,
    round_up,
)
from ..builder.kernel import Route
from ..builder.values import Expr, both, cast, const, nonzero, select, smaller
from ..forms.pointwise import stride
from ..fused.program import Program
from ..parameters import Parameters
from ..ranks.radix import Radix, walk
from .counts import add_to_count, clearing
from .vectors import Vectors, vector_width
from .workgroup import MAX_STEPS, GpuDialect, Workgroup

_VECTOR = 8
_COPIES = 8
"""Of a job's counters: one for each column, or else to keep threads from meeting on one."""
_WIDE_DIGIT, _LONG_ROW = 11, 1 << 22
"""Such digits spare a quarter of the passes, which pays for their counters in rows so long."""


def routes(dialect: GpuDialect, program: Program, p: Parameters) -> list[Route]:
    def route(radix: Radix, when: Size) -> Route:
        clear = clearing(dialect, "counts", radix.jobs * radix.slots)
        clear.temporary("counts", "int64", radix.jobs * radix.slots)
        return radix.route(when, [clear, _count(dialect, radix, p), _narrow(dialect, radix)])

    in_bytes, wide = Radix(program), Radix(program, _WIDE_DIGIT)
    found = [route(in_bytes, most(1, 1))]
    if len(wide.shifts) < len(in_bytes.shifts):
        found.insert(0, route(wide, INNER.equals(1) & (most(wide.n, 0) >= _LONG_ROW)))
    return found


def _copies(k: Workgroup, radix: Radix) -> tuple[Expr, int]:
    """The logarithm of how many copies each counter has, and the room for them all.

    Wide digits have room for copies only in the first pass, where the targets share their counters
    and the keys are most alike.
    """
    bits = const(_COPIES.bit_length() - 1, "int32")
    if radix.digit_bits < _WIDE_DIGIT:
        return bits, radix.slots * _COPIES
    cells = max(radix.slots, radix.first_digits * _COPIES)
    return k.let(select(radix.is_first(k), bits, 0)), cells


def _count(dialect: GpuDialect, radix: Radix, p: Parameters) -> Workgroup:
    threads, unroll = dialect.fit_threads(p["threads"]), p["unroll"]
    width = least(power_of_two(INNER), _COPIES)
    blocks, rows = ceil_div(INNER, width), threads // width
    wanted = ceil_div(radix.n, ceil_div(UNITS * p["waves"], OUTER * blocks * radix.groups))
    chunk = round_up(clamp(wanted, 8 * rows * unroll, MAX_STEPS * rows * unroll), rows * unroll)
    pieces = ceil_div(radix.n, chunk)
    k = Workgroup(dialect, "radix_count", OUTER * blocks * radix.groups * pieces, threads)
    rest, block = k.divide(k.task, blocks)
    rest, group = k.divide(rest, radix.groups)
    outer, piece = (cast("int64", each) for each in k.divide(rest, pieces))

    column = k.let(cast("int64", block) * k.size(width) + (k.thread & k.small(width - 1)))
    is_own, column = k.let(column < k.size(INNER)), k.let(smaller(column, k.size(INNER - 1)))
    job = k.let((outer * k.size(INNER) + column) * k.size(radix.groups) + group)
    prefixes = [radix.prefix(k, job, target) for target in range(radix.targets)]
    copy_bits, cells = _copies(k, radix)
    table, copy = k.array("uint32", cells, "shared"), k.let(k.thread & ((1 << copy_bits) - 1))
    with k.loop(k.thread, cells, threads) as at:
        table[at] = const(0, "uint32")
    k.barrier()

    def count(value: Expr, counts: Expr | None) -> None:
        slot = radix.slot(k, value, prefixes)
        with k.when(slot >= 0 if counts is None else both(counts, slot >= 0)):
            k.atomic_add(table, (slot << copy_bits) + copy, const(1, "uint32"))

    x, steps = k.buffer(radix.name, radix.dtype), [stride(radix.name, axis) for axis in range(3)]
    first = k.let(piece * k.size(chunk))
    start = k.let(outer * k.size(steps[0]) + first * k.size(steps[1]) + column * k.size(steps[2]))
    length = k.let(cast("int32", smaller(k.size(radix.n) - first, k.size(chunk))))
    with k.when(nonzero(k.small(INNER.equals(1) & steps[1].equals(1)))):
        vectors = Vectors(k, radix.name, radix.dtype, vector_width(_VECTOR, radix.dtype))
        for values, _ in vectors.shared_out(start, vectors.cover(start, length), unroll // 2):
            for value in values:
                count(value, None)
    with (
        k.otherwise(),
        k.when(is_own),
        k.loop(k.thread >> k.small(log2_up(width)), length, k.small(rows * unroll)) as at,
    ):
        index, values = k.let(start + cast("int64", at) * k.size(steps[1])), []
        counts = [k.let(at + i * k.small(rows) < length) for i in range(unroll)]
        for i, is_inside in enumerate(counts):
            values.append(dialect.load_input(k, x, index + i * k.size(rows * steps[1]), is_inside))
        for value, is_inside in zip(values, counts, strict=True):
            count(value, is_inside)
    k.barrier()
    with k.loop(k.thread, cells, threads) as at:
        amount = table[at]  # of this thread's copy, and so of its job
        with k.when(nonzero(amount)):
            add_to_count(k, "counts", job * radix.slots + (at >> copy_bits), amount)
    return k


def _narrow(dialect: GpuDialect, radix: Radix) -> Workgroup:
    """A workgroup for each target. Its threads total a stretch of the counts each, and then all
    walk alike through those totals and one stretch."""
    threads, size = 64, radix.digits // 64
    k = Workgroup(dialect, "radix_narrow", radix.jobs * radix.targets, threads)
    counts, totals = k.buffer("counts", "int64"), k.array("int64", threads, "shared")

    def find(job: Expr, first: Expr, rank: Expr) -> list[Expr]:
        start = k.let(job * radix.slots + first)
        own = k.let(start + cast("int64", k.thread) * size)
        totals[k.thread] = reduce(operator.add, [counts[own + i] for i in range(size)])
        k.barrier()
        stretch, earlier, total = walk(k, threads, lambda i: totals[cast("int32", i)], rank, 8)
        start = k.let(start + stretch * size)
        digit, before, _ = walk(k, size, lambda i: counts[start + i], k.let(rank - earlier), size)
        return [k.let(stretch * size + digit), k.let(earlier + before), total]

    radix.narrow(k, k.task, find)
    return k
