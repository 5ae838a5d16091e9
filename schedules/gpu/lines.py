"""Tiles in which each thread holds consecutive elements of a line: for scans and windows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..formula import INNER, OUTER, Formula, N, Size, ceil_div, choose, least
from ..kernel import Buffer, Cell
from ..values import (
    Expr,
    both,
    cast,
    const,
    dtype_of,
    larger,
    reinterpret,
    select,
    smaller,
    unsigned,
)
from .workgroup import Workgroup


@dataclass(frozen=True)
class Layout:
    """A workgroup takes `lines` lines, with `span` threads of `items` elements on each."""

    threads: int
    items: int
    """Odd, so that threads reading their own items meet no bank conflict in shared memory."""
    span: Formula

    @property
    def lines(self) -> Formula:
        return self.threads // self.span

    @property
    def blocks(self) -> Formula:
        return ceil_div(OUTER * INNER, self.lines)


class Lines:
    """Moves a tile between memory and registers.

    Memory is read with neighbouring threads on neighbouring addresses, whichever axis the lines
    run along; shared memory then hands each thread its consecutive elements.
    """

    def __init__(
        self, k: Workgroup, layout: Layout, block: Expr, dtype: str, margin: int = 0
    ) -> None:
        self.k, self.items = k, layout.items
        self.span = span = k.small(layout.span)
        self.staging = k.array(dtype, layout.threads * layout.items + margin, "shared")
        self.own = k.let(k.thread * layout.items)
        """Where this thread's items start in `staging`."""
        first_line = k.let(cast("int64", block) * k.size(layout.lines))
        member, self.rank = k.split(k.thread, span)
        self.line = k.let(first_line + member)
        """The line whose items this thread holds, as its `rank`-th thread."""

        # For memory, threads are dealt out across `width` adjacent lines first.
        width_size: Size = choose(INNER.equals(1), 1, least(layout.lines, INNER))
        width = k.small(choose(layout.lines.divisible(width_size), width_size, layout.lines))
        rest, column = k.split(k.thread, width)
        group, self._rank = k.split(rest, span)
        member = k.let(group * width + column)
        line = k.let(first_line + member)
        self._mover = k.let(member < k.small(layout.lines))
        self._live = k.let(both(self._mover, line < k.size(OUTER * INNER)))
        self._slot = k.let(member * span * layout.items + self._rank)
        self._base = line_start(k, line)

    def _places(self, origin: Expr, length: Expr) -> list[tuple[Expr, Expr, Expr]]:
        """For each item that this thread moves: whether it exists, its address, its position.

        The tile starts at position `origin`; its first `length` elements move.
        """
        k = self.k
        low = k.let(cast("int32", larger(-origin, 0)))
        high = k.let(cast("int32", smaller(k.size(N) - origin, length)))
        count = k.let(cast("uint32", select(both(self._live, high > low), high - low, 0)))
        offset = k.let(self._rank - low)
        position = k.let(origin + self._rank)
        address, stride = (
            k.let(self._base + position * k.size(INNER)),
            k.let(self.span * k.size(INNER)),
        )
        return [
            (
                cast("uint32", offset + i * self.span) < count,
                address + i * stride,
                position + i * self.span,
            )
            for i in range(self.items)
        ]

    def load(
        self, x: Buffer, origin: Expr, length: Expr, term: Callable[[Expr], Expr], pad: Expr
    ) -> None:
        """Fill `staging` with the terms of `length` elements from `origin` on, and `pad` elsewhere."""
        k = self.k
        places = self._places(origin, length)
        raw = [Cell(k, const(0, x.held)) for _ in places]
        exists = [k.let(place[0]) for place in places]
        for cell, there, (_, address, _) in zip(raw, exists, places, strict=True):
            with k.when(there):
                cell.set(x[address])
        with k.when(self._mover):
            for i, (cell, there) in enumerate(zip(raw, exists, strict=True)):
                self.staging[self._slot + i * self.span] = select(there, term(cell.get()), pad)
        k.barrier()

    def bits(self, value: Expr) -> Expr:
        """A value as an element of an unsigned `staging`."""
        return cast(self.staging.dtype, reinterpret(unsigned(dtype_of(value)), self.k.let(value)))

    def value(self, dtype: str, bits: Expr) -> Expr:
        return self.k.let(reinterpret(dtype, self.k.let(cast(unsigned(dtype), bits))))

    def read(self, shift: Expr | int = 0, count: int | None = None) -> list[Expr]:
        first = self.k.let(self.own + shift)
        return [self.staging[first + i] for i in range(count or self.items)]

    def write(self, values: Sequence[Expr]) -> None:
        for i, value in enumerate(values):
            self.staging[self.own + i] = value

    def store(
        self, out: Buffer, origin: Expr, length: Expr, result: Callable[[Expr, Expr], Expr]
    ) -> None:
        """Store `result(value, position)` for the first `length` values of each staged line."""
        k = self.k
        k.barrier()
        for i, (there, address, position) in enumerate(self._places(origin, length)):
            with k.when(there):
                out[address] = result(self.staging[self._slot + i * self.span], position)


def line_start(k: Workgroup, line: Expr) -> Expr:
    """The address of a line's first element. Rows skip the 64-bit division."""
    start = Cell(k, line * k.size(N))
    with k.when(k.size(INNER) > 1):
        outer, column = k.split(line, k.size(INNER, dtype_of(line)))
        start.set(outer * k.size(N * INNER) + column)
    return start.get()
