"""The staging buffers, between the host and device-local memory."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from vulkan import ffi, lib

from .. import staging
from ..layout import address_of
from ..staging import HALF_BYTES
from .memory import CACHED, MAPPED, Memory
from .queue import Queue, barrier, transfer_barrier


class Staging(staging.Staging):
    """It copies on `queue`. The `main` queue's lock guards the memory."""

    def __init__(self, queue: Queue, main: Queue, memory: Memory) -> None:
        self._queue, self._main, self._memory = queue, main, memory
        self._buffer = memory.buffer(2 * HALF_BYTES, MAPPED | CACHED, MAPPED)
        self._last_use, self._in_use = [0, 0], threading.Lock()
        super().__init__(address_of(np.frombuffer(self._buffer.mapped, np.uint8)))

    @contextmanager
    def in_turn(self) -> Iterator[Staging]:
        """For a side stream's copy, which has ended afterwards. The host's waits order it among
        the main queue's work, and a submission sees all that ended before it."""
        with self._in_use:
            try:
                yield self
            finally:
                self._queue.wait(max(self._last_use))

    def _wait(self, half: int) -> None:
        self._queue.wait(self._last_use[half])

    def _copy(self, half: int, address: int, nbytes: int, *, to_host: bool) -> None:
        with self._main.lock:
            resident = self._memory.holding(address)
        ends = (
            (self._buffer.handle, half * HALF_BYTES),
            (resident.handle, address - resident.address),
        )
        (source, source_offset), (target, target_offset) = ends[::-1] if to_host else ends

        def record(commands: Any, _: int) -> None:
            region = ffi.new("VkBufferCopy*", (source_offset, target_offset, nbytes))
            lib.vkCmdCopyBuffer(commands, source, target, 1, region)
            if self._queue is self._main:
                barrier(commands, to_host=to_host)
            else:
                transfer_barrier(commands)

        self._last_use[half] = self._queue.submit(record)
