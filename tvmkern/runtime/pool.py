"""A pool of device memory, since drivers allocate slowly and synchronise when they free."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable


def size_class(nbytes: int) -> int:
    """At least 512 bytes, and at most a thirty-second more than was asked for."""
    step = 1 << max(nbytes.bit_length() - 6, 9)
    return (nbytes + step - 1) & -step or step


class Pool:
    """Keeps freed blocks, by size and stream, up to `limit` bytes in all.

    Blocks come back from finalisers, at any moment and on any thread, so the pool takes no lock
    and relies on single list operations. It calls the driver only from `take`.
    """

    def __init__(
        self, allocate: Callable[[int], int], free: Callable[[int], None], limit: int
    ) -> None:
        self._allocate, self._free, self._limit = allocate, free, limit
        self.idle: defaultdict[tuple[int, int], list[int]] = defaultdict(list)

    def take(self, nbytes: int, stream: int) -> PooledBlock:
        size = 512 if nbytes <= 512 else size_class(nbytes)
        try:
            address = self.idle[size, stream].pop()
        except IndexError:
            address = self._grow(size)
        block = PooledBlock()
        block.address, block.stream, block.size, block.idle = address, stream, size, self.idle
        return block

    def _grow(self, size: int) -> int:
        if size >= 1 << 63:  # it would wrap in a driver's size_t
            raise MemoryError(f"no device has {size} bytes of memory")
        if sum(kept * len(blocks) for (kept, _), blocks in self.idle.copy().items()) > self._limit:
            self.release()
        try:
            return self._allocate(size)
        except MemoryError:
            self.release()
        return self._allocate(size)

    def release(self) -> None:
        """Give every idle block back to the driver."""
        for blocks in self.idle.copy().values():
            try:
                while True:
                    self._free(blocks.pop())
            except IndexError:
                pass


class PooledBlock:
    """`Pool.take` fills it in, which spares every small call an `__init__`."""

    __slots__ = ("address", "idle", "size", "stream")
    address: int
    idle: defaultdict[tuple[int, int], list[int]]
    size: int
    stream: int

    def __del__(self) -> None:
        self.idle[self.size, self.stream].append(self.address)
