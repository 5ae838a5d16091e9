"""Tiles in which each thread holds consecutive elements of a line: for scans and windows.

Memory is read and written with neighbouring threads on neighbouring addresses, whichever axis the
lines run along. Shared memory hands each thread its own elements in between.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..builder.formula import INNER, OUTER, Formula, N, Size, ceil_div, choose, least
from ..builder.kernel import Buffer, Cell
from ..builder.values import (
    Expr,
    both,
    cast,
    const,
    dtype_of,
    larger,
    nonzero,
    reinterpret,
    select,
    smaller,
    unsigned,
)
from .workgroup import Workgroup

GROUP = 32
Access = Literal["strided", "rows", "packed"]
"""The first serves any lines. The others are cheaper, and need rows: "rows" a span that is a
multiple of GROUP, "packed" a whole row in each thread."""


@dataclass(frozen=True)
class Tiling:
    """A workgroup takes `lines` lines, with `span` threads of `items` elements on each."""

    threads: int
    items: int
    """Odd, so that threads reading their own items meet no bank conflict in shared memory."""
    span: Formula
    access: Access

    @property
    def lines(self) -> Formula:
        """A multiple of the channels where they fit, so that a workgroup writes whole pixels."""
        room = self.threads // self.span
        return choose(room >= INNER, room // INNER * INNER, room)

    @property
    def blocks(self) -> Formula:
        return ceil_div(OUTER * INNER, self.lines)


class _Move(NamedTuple):
    """One element that a thread moves between memory and its `slot` in shared memory."""

    exists: Expr
    address: Expr
    slot: Expr
    position: Expr


class SharedTile:
    """Shared memory with `items` words for each thread, on `pitch` interleaved lines."""

    def __init__(
        self, k: Workgroup, dtype: str, items: int, margin: int = 0, pitch: int = 1
    ) -> None:
        self.k, self.items, self.pitch = k, items, pitch
        self.words = k.array(dtype, k.threads * items + margin, "shared")
        rank, line = k.split(k.thread, pitch)
        self._own = k.let(rank * (items * pitch) + line)
        self.ahead = (k.threads // pitch - rank) * items
        """How many words lie between this thread's first and the margin."""

    def read(self, shift: Expr | int = 0, count: int | None = None) -> list[Expr]:
        first = self.k.let(self._own + shift * self.pitch)
        return [self.words[first + i * self.pitch] for i in range(count or self.items)]

    def write(self, values: Sequence[Expr], shift: Expr | int = 0) -> None:
        first = self.k.let(self._own + shift * self.pitch)
        for i, value in enumerate(values):
            self.words[first + i * self.pitch] = value


class LineTile(SharedTile):
    """The tile of the `block`-th set of lines, which it moves to and from memory."""

    def __init__(
        self, k: Workgroup, tiling: Tiling, block: Expr, dtype: str, margin: int = 0
    ) -> None:
        super().__init__(k, dtype, tiling.items, margin)
        self._tiling, self.span = tiling, k.small(tiling.span)
        self._first_line = k.let(cast("int64", block) * k.size(tiling.lines))
        member, self.rank = k.divide(k.thread, tiling.span)
        self.line = k.let(self._first_line + member)
        """The line whose items this thread holds, as its `rank`-th thread."""

        # The items that a thread moves start at `_start` in a line's tile and lie `_step` apart.
        self._step: Size = tiling.span
        if tiling.access == "strided":
            adjacent = least(tiling.lines, INNER)
            width = choose(tiling.lines.divisible(adjacent), adjacent, tiling.lines)
            rest, column = k.divide(k.thread, width)
            group, self._start = k.divide(rest, tiling.span)
            member = k.let(group * k.small(width) + column)
            outer, column = k.divide_large(
                self._first_line + member, INNER, OUTER * INNER + tiling.threads
            )
            self._base = k.let(outer * k.size(N * INNER) + column)
        else:
            lane = k.let(self.rank & (GROUP - 1))
            self._start, self._step = k.let((self.rank - lane) * tiling.items + lane), GROUP
            self._base = k.let(self.line * k.size(N))
        self._has_slots = k.let(member < k.small(tiling.lines))
        self._live = k.let(both(self._has_slots, self._first_line + member < k.size(OUTER * INNER)))
        self._slot = k.let(member * self.span * tiling.items + self._start)

    def _moves(self, origin: Expr, length: Expr, may_start_early: bool = False) -> Iterator[_Move]:
        """For the `length` elements from position `origin` on, as far as the line has them."""
        k = self.k
        if self._tiling.access == "packed":
            yield from self._packed_moves()
            return

        def items_before(end: Expr) -> Expr:
            """A bit for each of this thread's items that lies before that place in the tile."""
            ahead = larger(cast("int32", end) - self._start, 0) + (k.small(self._step) - 1)
            count = smaller(k.divide(k.let(ahead), self._step)[0], self.items)
            return (const(1, "uint32") << cast("uint32", count)) - const(1, "uint32")

        mask = items_before(smaller(k.size(N) - origin, length))
        if may_start_early:
            mask = mask & ~items_before(larger(-origin, 0))
        mask, position = k.let(select(self._live, mask, 0)), k.let(origin + self._start)
        inner: Size = INNER if self._tiling.access == "strided" else 1
        address, stride = k.let(self._base + position * k.size(inner)), k.size(self._step * inner)
        step = k.small(self._step)
        for i in range(self.items):
            exists = k.let(nonzero(mask & const(1 << i, "uint32")))
            yield _Move(exists, address + i * stride, self._slot + i * step, position + i * step)

    def _packed_moves(self) -> Iterator[_Move]:
        k = self.k
        rows = cast("int32", smaller(k.size(OUTER) - self._first_line, k.threads))
        count, first = k.let(rows * k.small(N)), k.let(self._first_line * k.size(N))
        for i in range(self.items):
            element = k.let(k.thread + i * k.threads)
            row, position = k.divide(element, N)
            yield _Move(
                k.let(element < count), first + element, row * self.items + position, position
            )

    def load(
        self, x: Buffer, origin: Expr, length: Expr, term: Callable[[Expr], Expr], pad: Expr | None
    ) -> None:
        """Stage the terms of `length` elements from `origin` on, and any `pad` beyond the line."""
        k, moves = self.k, list(self._moves(origin, length, may_start_early=pad is not None))
        raw = [Cell(k, const(0, x.held)) for _ in moves]
        for cell, move in zip(raw, moves, strict=True):
            with k.when(move.exists):
                cell.set(x[move.address])
        with k.when(self._has_slots):
            for cell, move in zip(raw, moves, strict=True):
                with k.when(move.exists if self._tiling.access == "packed" else None):
                    value = term(cell.get())
                    self.words[move.slot] = (
                        value if pad is None else select(move.exists, value, pad)
                    )
        k.barrier()

    def bits(self, value: Expr) -> Expr:
        """A value as one of the unsigned `words`."""
        return cast(self.words.dtype, reinterpret(unsigned(dtype_of(value)), self.k.let(value)))

    def value(self, dtype: str, bits: Expr) -> Expr:
        return self.k.let(reinterpret(dtype, self.k.let(cast(unsigned(dtype), bits))))

    def store(
        self, out: Buffer, origin: Expr, length: Expr, result: Callable[[Expr, Expr], Expr]
    ) -> None:
        """Store `result(value, position)` for the first `length` values of each staged line."""
        self.k.barrier()
        for move in self._moves(origin, length):
            with self.k.when(move.exists):
                out[move.address] = result(self.words[move.slot], move.position)
