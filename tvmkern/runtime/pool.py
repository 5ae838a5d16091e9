"""A pool of device memory, since drivers allocate slowly and synchronise when they free."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from .background import Background

GRACE_SECONDS = 1.0
"""How long idle blocks may exceed the limit, so that a loop can take its large result again."""
_SMALLEST = 512
"""Blocks of this size do not count towards the limit, since counting would slow small calls."""


def size_class(nbytes: int) -> int:
    """At least 512 bytes, and at most a thirty-second more than was asked for."""
    step = 1 << max(nbytes.bit_length() - 6, 9)
    return (nbytes + step - 1) & -step or step


class Pool:
    """Keeps freed blocks, by size and stream, up to `limit` bytes in all.

    Blocks come back from finalisers, at any moment and on any thread, so the pool takes no lock
    and relies on single operations on lists and integers. A finaliser never calls the driver: the
    excess goes back at the next `take`, or from a background thread if none follows.
    """

    def __init__(
        self, allocate: Callable[[int], int], free: Callable[[int], None], limit: int
    ) -> None:
        self._allocate, self._free, self.limit = allocate, free, limit
        self.idle: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
        self.idle_bytes = self._allocated_bytes = 0
        self._background, self._is_trim_due = Background(), False

    def take(self, nbytes: int, stream: int) -> PooledBlock:
        is_small = nbytes <= _SMALLEST
        size = _SMALLEST if is_small else size_class(nbytes)
        idle = self.idle[size, stream]
        try:
            address = idle.pop()
            if not is_small:
                self.idle_bytes -= size
        except IndexError:
            address = self._grow(size)
        if is_small:
            block = PooledBlock()
        else:
            block = counted = _CountedBlock()
            counted.size = size
        block.address, block.stream, block.idle, block.pool = address, stream, idle, self
        if self.idle_bytes > self.limit:
            self.release(self.limit)
        return block

    def _grow(self, size: int) -> int:
        if size >= 1 << 63:  # it would wrap in a driver's size_t
            raise MemoryError(f"no device has {size} bytes of memory")
        self.release(self.limit)
        try:
            address = self._allocate(size)
        except MemoryError:
            self.release()
            address = self._allocate(size)
        self._allocated_bytes += size
        if self._allocated_bytes > self.limit:
            self._background.start()
        return address

    def release(self, keep: int = 0) -> None:
        """Give idle blocks back to the driver, the largest first, until `keep` bytes are left."""
        if keep and self.idle_bytes <= keep:
            return
        for (size, _), blocks in sorted(self.idle.copy().items(), reverse=True):
            with suppress(IndexError):
                while not keep or self.idle_bytes > keep:
                    address = blocks.pop()
                    self.idle_bytes -= size * (size > _SMALLEST)
                    self._allocated_bytes -= size
                    self._free(address)

    def trim_soon(self) -> None:
        if not self._is_trim_due:
            self._is_trim_due = True
            self._background.submit(self._trim)

    def _trim(self) -> None:
        if not self._background.is_ending.wait(GRACE_SECONDS):
            self._is_trim_due = False
            self.release(self.limit)


class PooledBlock:
    """`Pool.take` fills it in, which spares every small call an `__init__`."""

    __slots__ = ("address", "idle", "pool", "stream")
    address: int
    idle: list[int]
    pool: Pool
    """It keeps its pool alive, whose memory may be borrowed from another."""
    stream: int

    def __del__(self) -> None:
        self.idle.append(self.address)


class _CountedBlock(PooledBlock):
    __slots__ = ("size",)
    size: int

    def __del__(self) -> None:
        pool = self.pool
        pool.idle_bytes += self.size
        self.idle.append(self.address)
        if pool.idle_bytes > pool.limit:
            pool.trim_soon()
