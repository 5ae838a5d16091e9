"""Scans on a CPU."""

from __future__ import annotations

from collections.abc import Sequence

from tvm import te

from ..builder.formula import INNER, OUTER, N, Size, ceil_div, choose, least, round_up
from ..builder.kernel import Cell, Cells, Route
from ..builder.values import Expr, div, itemsize, lanes_of, select, shuffle, smaller
from ..forms.fold import DEPTH, Parts, State
from ..forms.prefix import Scan
from ..parameters import Parameters, Settings
from .rows import rows
from .tasks import CpuDialect, States, Tasks, workers_for


def routes(dialect: CpuDialect, outputs: Sequence[te.Tensor], settings: Settings) -> list[Route]:
    scan = Scan(outputs)
    # With fewer rows than threads, rows are cut into parts, which need the state before them.
    p, workers = settings["rows"], workers_for(_work(scan))
    run = dialect.lanes(scan.term_type, p["unroll"]) * DEPTH
    parts = Parts.of(round_up(ceil_div(N, choose(workers > OUTER, workers, 1)), run))
    if "float" in scan.term_type:
        # Rounding must not depend on the cut, so the scan's own sums find every run's state.
        pieces = Parts.of(run)
        totals = _rows(dialect, scan, p, parts, pieces, only_totals=True)
    else:
        pieces, totals = parts, rows(dialect, scan, {"unroll": 4, "prefetch": 0}, parts)
    return [
        Route("direct", choose(INNER.equals(1), N < 16, INNER < 8), [_direct(dialect, scan)]),
        Route("rows", INNER.equals(1), [totals, _rows(dialect, scan, p, parts, pieces)]),
        Route("columns", 1, [_columns(dialect, scan, settings["columns"])]),
    ]


def _work(scan: Scan) -> Size:
    return OUTER * N * INNER * (scan.itemsize + itemsize(scan.result))


def _direct(dialect: CpuDialect, scan: Scan) -> Tasks:
    """One element at a time, for short rows and a few interleaved columns."""
    group_size = ceil_div(4096, N * INNER)
    k = Tasks(dialect, "direct", ceil_div(OUTER, group_size), 2 * _work(scan))
    x, out = k.buffer("x", scan.dtype), k.buffer("out", scan.result)
    states, (zero,) = States.scratch(k, scan.dtypes, INNER), scan.prefix.identity(k)
    n, inner, group = k.size(N), k.size(INNER), k.size(group_size)

    def run(before: State, first: Expr, length: Expr) -> Expr:
        total = Cell(k, zero)
        with k.loop(first, first + length * inner, inner) as at:
            old = total.get()
            new = scan.prefix.join(k, old, scan.term(k, x[at]))
            out[at] = scan.output(k, before, k.let(select(k.scalar("exclusive", "bool"), old, new)))
            total.set(new)
        return total.get()

    with k.loop(k.task * group, smaller((k.task + 1) * group, k.size(OUTER))) as outer:
        with k.when(n <= DEPTH), k.loop(0, inner) as column:
            run(scan.empty(k), k.let(outer * n * inner + column), n)
        with k.otherwise():
            with k.loop(0, inner) as column:
                states[column] = scan.empty(k)
            with k.loop(0, n, DEPTH) as j, k.loop(0, inner) as column:
                before, first = states.load(column), k.let((outer * n + j) * inner + column)
                total = run(before, first, smaller(n - j, DEPTH))
                states[column] = scan.merge(k, before, scan.state_of(k, total))
    return k


def scanned(k: Tasks, scan: Scan, terms: Expr) -> tuple[Expr, Expr]:
    """A vector's inclusive and exclusive prefixes, in log(lanes) shifts."""
    lanes = lanes_of(terms)
    (zeros,) = scan.prefix.identity(k, lanes)

    def shifted(vector: Expr, by: int) -> Expr:
        return k.let(shuffle([zeros, vector], range(lanes - by, 2 * lanes - by)))

    def earlier(vector: Expr, by: int) -> Expr:
        """If a lane may meet itself, Sklansky's order needs no fill, and seldom crosses halves."""
        if not scan.prefix.is_idempotent:
            return shifted(vector, by)
        return k.let(shuffle([vector], [(i & -by) - 1 if i & by else i for i in range(lanes)]))

    for step in range(lanes.bit_length() - 1):
        terms = scan.prefix.join(k, earlier(terms, 1 << step), terms)
    return terms, shifted(terms, 1)


def _rows(
    dialect: CpuDialect,
    scan: Scan,
    p: Parameters,
    parts: Parts,
    pieces: Parts,
    *,
    only_totals: bool = False,
) -> Tasks:
    """A vector scans itself, and only its last lane is carried to the next.

    A part starts from the states of the `pieces` before it. With `only_totals` those are runs, and
    the kernel stores their states and no results.
    """
    lanes, tasks = dialect.lanes(scan.term_type, p["unroll"]), OUTER * parts.count
    tasks = choose(parts.count > 1, tasks, 0) if only_totals else tasks
    k = Tasks(dialect, "totals" if only_totals else "scan", tasks, _work(scan), lanes)
    x, out = k.buffer("x", scan.dtype), k.buffer("out", scan.result)
    row, part = k.split(k.task, k.size(parts.count))
    _, _, begin, count = parts.bounds(k, part)
    partial = States.partial(k, scan.dtypes, choose(parts.count > 1, pieces.slots, 0))
    state, first_piece = Cells(k, scan.empty(k)), k.let(row * k.size(pieces.count))
    if not only_totals:
        with k.loop(0, part * k.size(parts.chunk // pieces.chunk)) as earlier:
            state.set(scan.merge(k, state.get(), partial.load(first_piece + earlier)))
    (zero,), exclusive = scan.prefix.identity(k), k.scalar("exclusive", "bool")

    with k.loop(begin, begin + count, lanes * DEPTH) as at:
        first, before, carry = k.let(row * k.size(N) + at), state.get(), Cell(k, zero)
        for i, width in k.vectors(k.let(smaller(begin + count - at, lanes * DEPTH)), lanes):
            local, previous = scan.term(k, x.load(first + i, width)), zero
            if width > 1:
                k.prefetch(x, first + i, lanes, p["prefetch"])
                local, previous = scanned(k, scan, local)
            if not only_totals:
                own = k.let(select(exclusive, previous, local))
                out[first + i] = scan.output(k, before, scan.prefix.join(k, carry.get(), own))
            last = k.let(shuffle([local], [lanes - 1])) if width > 1 else local
            carry.set(scan.prefix.join(k, carry.get(), last))
        if only_totals:
            partial[first_piece + div(at, lanes * DEPTH)] = scan.state_of(k, carry.get())
        else:
            state.set(scan.merge(k, before, scan.state_of(k, carry.get())))
    return k


def _columns(dialect: CpuDialect, scan: Scan, p: Parameters) -> Tasks:
    """A lane for each column; rows stream past a strip of running sums."""
    lanes = dialect.lanes(scan.term_type, p["unroll"])
    share = ceil_div(INNER, ceil_div(workers_for(_work(scan)), OUTER))
    strip_size = least(round_up(share, 256), p["strip"], INNER)
    strips = ceil_div(INNER, strip_size)
    k = Tasks(dialect, "columns", OUTER * strips, _work(scan), lanes)
    x, out = k.buffer("x", scan.dtype), k.buffer("out", scan.result)
    padded = round_up(strip_size, lanes)
    states, sums = States.scratch(k, scan.dtypes, padded), k.scratch("sums", scan.term_type, padded)
    n, inner, strip = k.size(N), k.size(INNER), k.size(strip_size)
    outer, which = k.split(k.task, k.size(strips))
    width, (zeros,) = k.let(smaller(inner - which * strip, strip)), scan.prefix.identity(k, lanes)
    with k.loop(0, width, lanes) as slot:
        states[slot], sums[slot] = scan.empty(k, lanes), zeros
    with k.loop(0, n, DEPTH) as at:
        with k.loop(at, smaller(at + DEPTH, n)) as j:
            first = k.let((outer * n + j) * inner + which * strip)
            for slot, count in k.vectors(width, lanes):
                old = sums.load(slot, count)
                sums[slot] = new = scan.prefix.join(
                    k, old, scan.term(k, x.load(first + slot, count))
                )
                prefix = k.let(select(k.scalar("exclusive", "bool"), old, new))
                out[first + slot] = scan.output(k, states.load(slot, count), prefix)
        with k.when(at + DEPTH < n), k.loop(0, width, lanes) as slot:
            run = scan.state_of(k, sums.load(slot, lanes))
            states[slot], sums[slot] = scan.merge(k, states.load(slot, lanes), run), zeros
    return k
