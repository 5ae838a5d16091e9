"""Radix selection on a GPU: each workgroup counts a piece of a row, or of a few columns."""

from __future__ import annotations

from ..builder.formula import (
    INNER,
    OUTER,
    UNITS,
    ceil_div,
    clamp,
    least,
    log2_up,
    most,
    power_of_two,
    round_up,
)
from ..builder.kernel import Route
from ..builder.values import Expr, both, cast, const, nonzero, smaller
from ..forms.pointwise import stride
from ..fused.program import Program
from ..parameters import Parameters
from ..ranks.radix import Radix
from .counts import add_to_count, clearing
from .vectors import Vectors, vector_width
from .workgroup import MAX_STEPS, GpuDialect, Workgroup

_VECTOR = 8
_COPIES = 8
"""Of a job's counters: one for each column, or else to keep threads from meeting on one."""


def routes(dialect: GpuDialect, program: Program, p: Parameters) -> list[Route]:
    radix = Radix(program)
    clear = clearing(dialect, "counts", radix.jobs * radix.slots)
    clear.temporary("counts", "int64", radix.jobs * radix.slots)
    return [radix.route(most(1, 1), [clear, _count(dialect, radix, p), _narrow(dialect, radix)])]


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
    table, copy = k.array("uint32", radix.slots * _COPIES, "shared"), k.thread & (_COPIES - 1)
    with k.loop(k.thread, radix.slots * _COPIES, threads) as at:
        table[at] = const(0, "uint32")
    k.barrier()

    def count(value: Expr, counts: Expr | None) -> None:
        slot = radix.slot(k, value, prefixes)
        with k.when(slot >= 0 if counts is None else both(counts, slot >= 0)):
            k.atomic_add(table, slot * _COPIES + copy, const(1, "uint32"))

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
    with k.loop(k.thread, radix.slots * _COPIES, threads) as at:
        amount = table[at]  # of this thread's copy, and so of its job
        with k.when(nonzero(amount)):
            add_to_count(k, "counts", job * radix.slots + k.split(at, _COPIES)[0], amount)
    return k


def _narrow(dialect: GpuDialect, radix: Radix) -> Workgroup:
    threads, size = 64, radix.jobs * radix.targets
    k = Workgroup(dialect, "radix_narrow", ceil_div(size, threads), threads)
    index, counts = k.let(k.task * threads + k.thread), k.buffer("counts", "int64")
    with k.when(index < k.size(size)):
        radix.narrow(k, index, lambda job, slot: counts[job * radix.slots + slot], 16)
    return k
