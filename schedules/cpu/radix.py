"""Radix selection on a CPU: vectors find the counters, which are then incremented one by one."""

from __future__ import annotations

from collections.abc import Iterator

from tvm import tirx

from ..builder.access import Address, Mask
from ..builder.formula import INNER, OUTER, Size, ceil_div, clamp, most
from ..builder.instantiate import any_lane
from ..builder.kernel import Cell, Route
from ..builder.values import Expr, both, cast, const, equal, ramp, select, shuffle, smaller, splat
from ..forms.pointwise import stride
from ..fused.program import Program
from ..parameters import Parameters
from ..ranks.keys import like
from ..ranks.radix import Radix, walk
from .access import Access, first_lanes
from .tasks import CpuDialect, Tasks, workers_for

_LANES = 16
_COPIES = 8
"""Of a row's counters, so that equal neighbours do not wait on one."""
_PIECES = range(1 << 15, 1 << 31)
"""A shorter piece does not pay for its counters, and a longer one could overflow them."""


def routes(dialect: CpuDialect, program: Program, p: Parameters) -> list[Route]:
    radix, found = Radix(program), []
    for across, when in ((1, INNER.equals(1)), (_LANES, most(1, 1))):
        count = _Count(dialect, radix, p, across)
        found.append(radix.route(when, [count.kernel(), _narrow(dialect, radix, count.pieces)]))
    return found


class _Count:
    """A task takes a piece of a row, with vectors along it; or of so many columns, a lane each."""

    def __init__(self, dialect: CpuDialect, radix: Radix, p: Parameters, across: int) -> None:
        self._radix, self._across, self._ahead = radix, across, p["prefetch"]
        blocks, work = ceil_div(INNER, across), radix.jobs * radix.n * 8
        wanted = ceil_div(workers_for(work), OUTER * blocks * radix.groups)
        self.pieces = clamp(wanted, ceil_div(radix.n, _PIECES.stop), radix.n // _PIECES.start)
        tasks = OUTER * blocks * radix.groups * self.pieces
        k = self._k = Tasks(dialect, "radix_count", tasks, work, _LANES)
        rest, self._piece = k.divide(k.task, self.pieces)
        rest, group = k.divide(rest, radix.groups)
        outer, block = k.divide(rest, blocks)
        column, inner = k.let(block * across), k.size(INNER)
        self._columns = k.let(smaller(inner - column, across))
        self._first_job = k.let((outer * inner + column) * k.size(radix.groups) + group)
        steps = [k.size(stride(radix.name, axis)) for axis in (0, 2)]
        self._start = k.let(outer * steps[0] + column * steps[1])

    def _job(self, column: Expr) -> Expr:
        return self._k.let(self._first_job + column * self._k.size(self._radix.groups))

    def _prefixes(self, target: int) -> Expr:
        k, staged = self._k, self._k.array(self._radix.word, _LANES)
        with k.loop(0, const(_LANES)) as lane:
            job = self._job(smaller(lane, self._columns - 1))
            staged[lane] = self._radix.prefix(k, job, target)
        return staged.load(0, _LANES)

    def _vectors(self) -> Iterator[tuple[Expr, Mask | None]]:
        """Emit a loop over the task's elements."""
        k, radix = self._k, self._radix
        x, chunk = k.buffer(radix.name, radix.dtype), k.size(ceil_div(radix.n, self.pieces))
        first, along = k.let(self._piece * chunk), stride(radix.name, 1)
        stop = k.let(smaller(first + chunk, k.size(radix.n)))

        def load(place: Expr, step: Size, mask: Mask | None) -> tuple[Expr, Mask | None]:
            address = Address(k.let(self._start + place * k.size(along)), step)
            return splat(Access(k, _LANES, mask, self._ahead).load(x, address), _LANES), mask

        if self._across > 1:
            with k.loop(first, stop) as place:
                k.prefetch_far(x, self._start + (place + _LANES) * k.size(along), _LANES + 1)
                yield load(place, stride(radix.name, 2), first_lanes(self._columns, _LANES))
            return
        whole = k.let(stop - ((stop - first) & (_LANES - 1)))
        with k.loop(first, whole, _LANES) as place:
            yield load(place, along, None)
        yield load(whole, along, first_lanes(k.let(stop - whole), _LANES))

    def kernel(self) -> Tasks:
        k, radix, is_row = self._k, self._radix, self._across == 1
        copies = _COPIES if is_row else _LANES
        pitch = radix.slots + _LANES  # a lane that has no counter increments a spare one
        table, staged = k.scratch("counters", "uint32", copies * pitch), k.array("int32", _LANES)
        with k.loop(0, const(copies * pitch)) as slot:
            table[slot] = const(0, "uint32")
        prefixes = [self._prefixes(target) for target in range(radix.targets)]
        spare = k.let(ramp(const(radix.slots, "int32"), _LANES))

        def increment(copy: Expr | int, lane: Expr | int, amount: int = 1) -> None:
            slot = k.let(cast("int64", staged[lane]) + copy * pitch)
            table[slot] = table.load(slot) + const(amount, "uint32")

        def along_a_row(slots: Expr) -> None:
            """Data on a pedestal has the same first bytes throughout."""
            with k.when(any_lane(tirx.Not(equal(slots, k.let(shuffle([slots], [0])))))):
                for lane in range(_LANES):
                    increment(lane % copies, lane)
            with k.otherwise():
                increment(0, 0, _LANES)

        def across_columns(slots: Expr) -> None:
            with k.loop(0, self._columns) as column:
                increment(column, column)

        for value, mask in self._vectors():
            slots = radix.slot(k, value, prefixes)
            counts = slots >= like(slots, 0)
            counts = both(counts, mask.holds) if mask else counts
            with k.when(any_lane(counts)):
                slots = staged[0] = k.let(select(counts, slots, spare))
                (along_a_row if is_row else across_columns)(slots)

        partial = k.temporary("partial", "uint32", radix.jobs * self.pieces * radix.slots)
        with k.loop(0, self._columns) as column:
            start = k.let((self._job(column) * k.size(self.pieces) + self._piece) * radix.slots)
            with k.loop(0, const(radix.slots), _LANES) as slot:
                own = range(copies) if is_row else [column]
                first, *more = (table.load(slot + copy * pitch, _LANES) for copy in own)
                partial[start + slot] = sum(more, first)
        return k


def _narrow(dialect: CpuDialect, radix: Radix, pieces: Size) -> Tasks:
    work = radix.jobs * radix.slots * pieces * 16
    k = Tasks(dialect, "radix_narrow", radix.jobs * radix.targets, work)
    partial, count = k.temporary("partial", "uint32", 0), k.size(pieces)

    def total(job: Expr, slot: Expr) -> Expr:
        found = Cell(k, const(0))
        with k.loop(job * count, (job + 1) * count) as piece:
            found.set(found.get() + cast("int64", partial[piece * radix.slots + slot]))
        return found.get()

    def find(job: Expr, first: Expr, rank: Expr) -> list[Expr]:
        return walk(k, radix.digits, lambda digit: total(job, k.let(first + digit)), rank)

    radix.narrow(k, k.task, find)
    return k
