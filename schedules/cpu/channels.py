"""Reductions down a few interleaved columns on a CPU, such as the three colours of an image.

One row is too narrow for a vector. So several rows are taken together as one *wide row*, which
is a whole number of vectors: eight RGB pixels are three vectors of eight lanes. Each of its places
(*slots*) always holds the same channel, and is reduced down the wide rows like a column. At the
end each channel merges its slots, and the few rows that fill no wide row. Rows with gaps or
swapped bytes are first packed, a run at a time.
"""

from __future__ import annotations

from functools import partial

from ..builder.formula import INNER, OUTER, Size, choose, gcd
from ..builder.kernel import Buffer, Cells
from ..builder.values import Expr, cast, const, div, dtype_of, nonzero, select, smaller
from ..forms.fold import Fold, Parts, State
from ..parameters import Parameters
from .columns import column_lanes, down, merge_into
from .packing import Packed, is_plain, native
from .slices import STREAMS, deliver, in_slice, start, work
from .tasks import CpuDialect, States, Tasks


def channels(dialect: CpuDialect, fold: Fold, p: Parameters, parts: Parts) -> Tasks:
    lanes = column_lanes(dialect, fold, p)
    k = Tasks(dialect, "channels", OUTER * parts.count, work(fold), lanes)
    _WideRows(k, fold, p, parts).reduce()
    return k


def _rows_in_one(lanes: int) -> Size:
    return lanes // gcd(lanes, INNER)


class _WideRows:
    """One task's part of a slice."""

    def __init__(self, k: Tasks, fold: Fold, p: Parameters, parts: Parts) -> None:
        self.k, self.fold, self.p, self.parts, lanes = k, fold, p, parts, k.vector
        rows_in_one = _rows_in_one(lanes)
        slots = rows_in_one * INNER
        self.rows_in_one, self.slots, self.inner = k.size(rows_in_one), k.size(slots), k.size(INNER)
        self.states = States.scratch(k, fold.dtypes, slots)
        in_run = choose(is_plain(fold), 0, p["run"] * slots + lanes)
        self.room = k.scratch("packed", fold.dtype, in_run)
        # This kernel takes fewer than `2 * lanes` channels.
        self.row_of_slot = k.array("int64", 2 * lanes * lanes)
        self.outer, self.part = k.split(k.task, k.size(parts.count))
        first_entry, last_entry, self.begin, self.count = parts.bounds(k, self.part)
        self.entries = (first_entry, last_entry)
        self.wide_rows = k.let(div(self.count, self.rows_in_one))

    def reduce(self) -> None:
        k, height = self.k, self.p["run"]
        with k.loop(0, self.slots) as slot:
            self.states[slot], self.row_of_slot[slot] = self.fold.empty(k), div(slot, self.inner)
        whole_runs = k.let(div(self.wide_rows, height))
        with k.loop(*self.entries) as entry, k.loop(0, self.wide_rows, height) as done:
            self._take_run(entry, done, whole_runs)
        with k.loop(0, self.inner) as channel:
            deliver(k, self.fold, self.parts, self._merged(channel), self.outer, self.part, channel)

    def _take_run(self, entry: Expr, done: Expr, whole_runs: Expr) -> None:
        """Merge the next run of wide rows into the slots' states, once `done` of them are in.

        The wide rows are cut into STREAMS equal streams, and a whole run takes the next `piece` of
        each. What is left over comes after the streams, as one short run whose pieces adjoin.
        So do those of a run that is packed.
        """
        k, slots, lanes, height = self.k, self.slots, self.k.vector, self.p["run"]
        piece, left = height // STREAMS, self.wide_rows - done
        length = k.let(smaller(left, height))
        is_whole = k.let((left >= height) & nonzero(k.size(is_plain(self.fold))))
        first_wide_row = select(is_whole, div(done, STREAMS), done)
        first_row = k.let(self.begin + first_wide_row * self.rows_in_one)
        piece_pitch = k.let(select(is_whole, whole_runs * piece, piece))
        first = start(k, self.fold, entry, self.outer, first_row)
        first_place = in_slice(k, entry, first_row)
        load = partial(self._packed(first, length).load, lanes=lanes)

        def wide_row(offset: Expr) -> Expr:
            """Of the run's element at `offset`, counted from the run's first."""
            stream, in_piece = div(offset, piece), offset & (piece - 1)
            return stream * cast(dtype_of(offset), piece_pitch) + in_piece

        with k.loop(0, slots, lanes) as slot:

            def address(offset: Expr) -> Expr:
                return slot + wide_row(offset) * slots

            def position(offset: Expr) -> Expr:
                row_in_wide_row = self.row_of_slot.load(slot, lanes)
                rows_before = wide_row(k.let(cast("int64", offset))) * self.rows_in_one
                return row_in_wide_row + rows_before + first_place

            def prefetch(offset: Expr) -> None:
                """Loads go down a piece, but its stream's next is asked for in address order."""
                stream, in_piece = div(offset, piece), offset & (piece - 1)
                next_piece, asked_for = (stream * piece_pitch + piece) * slots, slot * piece
                place = first + (next_piece + asked_for) + in_piece * lanes
                k.prefetch(k.buffer("x", self.fold.dtype), place, lanes, self.p["prefetch"])

            found = down(k, self.fold, address, length, position, prefetch, load=load)
            merge_into(k, self.fold, self.states, slot, found)

    def _packed(self, first: Expr, wide_rows: Expr) -> Buffer:
        k, strides = self.k, self.fold.strides
        packed = Packed(k, self.fold, first, strides.column, is_plain(self.fold), self.room)
        # Rows that only have their bytes swapped are copied a wide row at a time.
        rows = choose(strides.has_whole_slices, _rows_in_one(k.vector), 1)
        with k.rarely(packed.is_copy):
            count = k.let(div(wide_rows * self.rows_in_one, k.size(rows)))
            packed.gather_rows(const(0), count, strides.position * rows, INNER * rows)
        return packed.elements

    def _merged(self, channel: Expr) -> State:
        """A channel's state: that of its slots, and of its elements after the last wide row."""
        k, fold = self.k, self.fold
        x, state = k.buffer("x", fold.dtype), Cells(k, fold.empty(k))
        with k.loop(channel, self.slots, self.inner) as slot:
            state.set(fold.merge(k, state.get(), self.states.load(slot)))
        first_spare, end = self.begin + self.wide_rows * self.rows_in_one, self.begin + self.count
        with k.loop(*self.entries) as entry, k.loop(first_spare, end) as row:
            place = start(k, fold, entry, self.outer, row) + channel * k.size(fold.strides.column)
            so_far, element = state.get(), native(k, fold, x[place])
            state.set(fold.merge(k, so_far, fold.single(k, element, in_slice(k, entry, row))))
        return state.get()
