"""Windows too long for shared memory, through a pyramid of totals over 32, 32², ... elements."""

from __future__ import annotations

from ...builder.formula import INNER, OUTER, Formula, N, Size, ceil_div, choose
from ...builder.kernel import Buffer, Cell
from ...builder.values import Expr, both, const, div, larger, select, smaller
from ...forms.windows import RADIUS, Check, Windows
from ...parameters import Parameters
from ..workgroup import GpuDialect, Workgroup

_FAN = 32
_LEVELS = 7
_ITEMS = 8


def _length(level: int) -> Formula:
    return N // int(_FAN**level)


def _pyramid(k: Workgroup, windows: Windows) -> Buffer:
    """Laid out (outer, entry, inner), with one level after another along the entries."""
    return k.temporary("pyramid", windows.term_type, OUTER * _ENTRIES * INNER)


_ENTRIES = N // (_FAN - 1)


def launches(dialect: GpuDialect, windows: Windows, p: Parameters) -> list[Workgroup]:
    threads = dialect.fit_threads(p["threads"])
    levels = [_level(dialect, windows, threads, level) for level in range(1, _LEVELS + 1)]
    return [*levels, _windows(dialect, windows, threads)]


def _place(k: Workgroup, count: Size) -> tuple[Expr, Expr, Expr, Expr]:
    """This thread's (outer, entry, column) among `count` entries a line, and whether it exists."""
    rest, column = k.split(k.task * k.threads + k.thread, k.size(INNER))
    outer, entry = k.split(rest, k.size(count))
    return outer, entry, column, outer < k.size(OUTER)


def _level(dialect: GpuDialect, windows: Windows, threads: int, level: int) -> Workgroup:
    count, stage = _length(level), windows.stages[0]
    needed = _FAN**level <= 2 * RADIUS + 1
    k = Workgroup(
        dialect, "level", choose(needed, ceil_div(OUTER * count * INNER, threads), 0), threads
    )
    pyramid, inner = _pyramid(k, windows), k.size(INNER)
    starts = [
        sum((_length(below) for below in range(1, upto)), N * 0) for upto in (level - 1, level)
    ]
    outer, entry, column, exists = _place(k, count)
    with k.when(exists):
        base = k.let(outer * k.size(_ENTRIES))
        total = Cell(k, stage.identity(k)[0])
        with k.loop(entry * _FAN, (entry + 1) * _FAN) as j:
            if level == 1:
                x = k.buffer("x", windows.dtype)
                value = windows.term(k, x[(outer * k.size(N) + j) * inner + column])
            else:
                value = pyramid[(base + k.size(starts[0]) + j) * inner + column]
            total.set(stage.join(k, total.get(), value))
        pyramid[(base + k.size(starts[1]) + entry) * inner + column] = total.get()
    return k


def _windows(dialect: GpuDialect, windows: Windows, threads: int) -> Workgroup:
    """A thread's consecutive windows share a middle, which it reads from the pyramid."""
    count, stage = ceil_div(N, _ITEMS), windows.stages[0]
    k = Workgroup(dialect, "windows", ceil_div(OUTER * count * INNER, threads), threads)
    x, out = k.buffer("x", windows.dtype), k.buffer("out", windows.result)
    n, inner, radius = k.size(N), k.size(INNER), k.size(RADIUS)
    outer, entry, column, exists = _place(k, count)
    with k.when(exists):
        base, first = k.let(outer * n * inner + column), k.let(entry * _ITEMS)
        check, (pad,) = Check(k, windows), stage.identity(k)

        def term(j: Expr) -> Expr:
            value = windows.term(k, x[base + smaller(larger(j, 0), n - 1) * inner])
            return k.let(select(both(j >= 0, j < n), value, pad))

        low, high = larger(first - radius + _ITEMS - 1, 0), smaller(first + radius + 1, n)
        middle = _range(k, windows, outer, column, k.let(low), k.let(high))
        suffixes = [middle]
        for i in reversed(range(_ITEMS - 1)):
            suffixes.insert(0, stage.join(k, term(k.let(first - radius + i)), suffixes[0]))
        prefix = pad
        for i, suffix in enumerate(suffixes):
            if i:
                prefix = stage.join(k, prefix, term(k.let(first + radius + i)))
            with k.when(first + i < n):
                at = k.let(base + (first + i) * inner)
                check.term(x[at])
                out[at] = windows.output(k, stage.join(k, suffix, prefix), first + i)
        check.report()
    return k


def _range(
    k: Workgroup, windows: Windows, outer: Expr, column: Expr, low: Expr, high: Expr
) -> Expr:
    """The elements `low` to `high` combined: each level's ragged ends, then the next level."""
    stage, inner = windows.stages[0], k.size(INNER)
    x, pyramid = k.buffer("x", windows.dtype), _pyramid(k, windows)
    found, left, right = Cell(k, stage.identity(k)[0]), Cell(k, low), Cell(k, high)
    start, length = Cell(k, outer * k.size(_ENTRIES)), Cell(k, div(k.size(N), _FAN))
    with k.loop(0, const(_LEVELS + 1, "int32")) as level:
        a, b = left.get(), right.get()
        up, down = k.let(div(a + (_FAN - 1), _FAN)), k.let(div(b, _FAN))
        climbs = k.let(both(up < down, level < _LEVELS))
        head = k.let(select(climbs, up * _FAN, b) - a)
        tail = k.let(select(climbs, b - down * _FAN, 0))
        with k.loop(0, head + tail) as i:
            j = k.let(select(i < head, a + i, down * _FAN + (i - head)))
            with k.when(level > 0):
                found.set(stage.join(k, found.get(), pyramid[(start.get() + j) * inner + column]))
            with k.otherwise():
                value = windows.term(k, x[(outer * k.size(N) + j) * inner + column])
                found.set(stage.join(k, found.get(), value))
        with k.when(level > 0):
            start.set(start.get() + length.get())
            length.set(div(length.get(), _FAN))
        left.set(select(climbs, up, 0))
        right.set(select(climbs, down, 0))
    return found.get()
