"""Loading and storing a vector at any address, under any mask."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tvm import tirx

from ..builder.access import Address, Mask
from ..builder.instantiate import any_lane
from ..builder.kernel import Buffer, Cell
from ..builder.values import (
    Expr,
    cast,
    const,
    equal,
    lanes_of,
    nonzero,
    ramp,
    shuffle,
    smaller,
    splat,
)
from .tasks import Tasks


def first_lanes(count: Expr, lanes: int) -> Mask:
    return Mask(ramp(const(0, "int32"), lanes) < splat(cast("int32", count), lanes), count)


@dataclass(frozen=True)
class Access:
    k: Tasks
    lanes: int
    mask: Mask | None = None
    ahead: int = 0
    """How many bytes ahead of a load to ask for."""
    has_any_steps: bool = True
    """Otherwise a step that is known only at run time is 0 or 1."""

    def load(self, buffer: Buffer, address: Address) -> Expr:
        k, index, step, mask = self.k, address.index, address.step, self.mask
        if lanes_of(index) > 1 or (mask and mask.count is None):
            return self._gather(buffer, address)
        if isinstance(step, int):
            if step == 1:
                return self._consecutive(buffer, index)
            if step == -1 and not mask:
                backwards = buffer.load(index - (self.lanes - 1), self.lanes)
                return k.let(shuffle([backwards], range(self.lanes)[::-1]))
            return self._gather(buffer, address) if step else buffer[index]
        value = Cell(k, splat(const(0, buffer.held), self.lanes))
        with k.when(equal(k.size(step), 1)):
            value.set(self._consecutive(buffer, index))
        with k.otherwise():
            value.set(buffer[index])
            if self.has_any_steps:
                with k.rarely(nonzero(k.size(step))):
                    value.set(self._gather(buffer, address))
        return value.get()

    def store(self, buffer: Buffer, address: Address, value: Expr) -> None:
        k, mask, value = self.k, self.mask, splat(value, self.lanes)
        is_consecutive = self.lanes == 1 or (isinstance(address.step, int) and address.step == 1)
        if is_consecutive and not mask:
            buffer[address.index] = value
        elif is_consecutive and mask and mask.count is not None and self._has_masks(buffer):
            k.store_masked(buffer, address.index, value, mask.holds)
        else:
            staged = k.array(buffer.dtype, self.lanes)
            staged[0] = value
            with self._each_lane(address) as (lane, index):
                buffer[index] = staged[lane]

    def _has_masks(self, buffer: Buffer) -> bool:
        return self.k.dialect.has_masks(buffer.dtype)

    def _consecutive(self, buffer: Buffer, index: Expr) -> Expr:
        if self.mask is None:
            self.k.prefetch(buffer, index, self.lanes, self.ahead)
            return buffer.load(index, self.lanes)
        if self._has_masks(buffer):
            return self.k.load_masked(buffer, index, self.mask.holds)
        return self._gather(buffer, Address(index, 1))

    def _gather(self, buffer: Buffer, address: Address) -> Expr:
        """Lane by lane; but indices that were clamped mostly turn out consecutive, or all alike."""
        k, lanes = self.k, self.lanes
        staged = k.array(buffer.dtype, lanes)

        def by_lane() -> Expr:
            staged[0] = splat(const(0, buffer.held), lanes)
            with self._each_lane(address) as (lane, index):
                staged[lane] = buffer[index]
            return staged.load(0, lanes)

        def is_everywhere(expected: Expr) -> Expr:
            return tirx.Not(any_lane(tirx.Not(equal(address.index, expected))))

        if lanes_of(address.index) == 1 or self.mask:
            return by_lane()
        first = k.let(shuffle([address.index], [0]))
        value = Cell(k, splat(buffer[first], lanes))
        with k.when(is_everywhere(ramp(first, lanes))):
            value.set(buffer.load(first, lanes))
        with k.otherwise(), k.when(tirx.Not(is_everywhere(first))):
            value.set(by_lane())
        return value.get()

    @contextmanager
    def _each_lane(self, address: Address) -> Iterator[tuple[Expr, Expr]]:
        """A loop over the lanes that count, with each one's index."""
        k, lanes, mask = self.k, self.lanes, self.mask
        count, counts, indices = const(lanes), None, None
        if mask and mask.count is not None:
            count = smaller(cast("int64", mask.count), count)
        elif mask:
            counts = k.array("bool", lanes)
            counts[0] = splat(mask.holds, lanes)
        if lanes_of(address.index) > 1:
            indices = k.array("int64", lanes)
            indices[0] = address.index
        with k.loop(0, count) as lane, k.when(counts[lane] if counts else None):
            yield lane, indices[lane] if indices else address.index + lane * k.size(address.step)
