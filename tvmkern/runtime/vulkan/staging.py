"""Copies between the host and device-local memory, through a buffer that both can reach."""

from __future__ import annotations

from typing import Any

import numpy as np
from vulkan import ffi, lib

from .memory import CACHED, MAPPED, Memory
from .queue import Queue, barrier

PIECE_BYTES = 4 << 20


class Staging:
    """The buffer has two halves: the host copies one piece while the device copies another."""

    def __init__(self, queue: Queue, memory: Memory) -> None:
        self._queue, self._memory = queue, memory
        self._buffer = memory.buffer(2 * PIECE_BYTES, MAPPED | CACHED, MAPPED)
        self._halves = np.frombuffer(self._buffer.mapped, np.uint8).reshape(2, PIECE_BYTES)
        self._last_use, self._half = [0, 0], 0

    def upload(self, address: int, host: np.ndarray[Any, Any]) -> None:
        with self._queue.lock:
            for start in range(0, host.size, PIECE_BYTES):
                piece, half = host[start : start + PIECE_BYTES], self._other_half()
                self._ready(half)[: piece.size] = piece
                self._copy(half, address + start, piece.size, to_host=False)

    def download(self, host: np.ndarray[Any, Any], address: int) -> None:
        def request(start: int) -> int:
            half = self._other_half()
            if start < host.size:
                self._copy(half, address + start, min(host.size - start, PIECE_BYTES), to_host=True)
            return half

        with self._queue.lock:
            following = request(0)
            for start in range(0, host.size, PIECE_BYTES):
                half, following = following, request(start + PIECE_BYTES)
                piece = host[start : start + PIECE_BYTES]
                piece[:] = self._ready(half)[: piece.size]

    def _other_half(self) -> int:
        self._half ^= 1
        return self._half

    def _ready(self, half: int) -> Any:
        self._queue.wait(self._last_use[half])
        return self._halves[half]

    def _copy(self, half: int, address: int, nbytes: int, *, to_host: bool) -> None:
        resident = self._memory.holding(address)
        ends = (
            (self._buffer.handle, half * PIECE_BYTES),
            (resident.handle, address - resident.address),
        )
        (source, source_offset), (target, target_offset) = ends[::-1] if to_host else ends

        def record(commands: Any, _: int) -> None:
            region = ffi.new("VkBufferCopy*", (source_offset, target_offset, nbytes))
            lib.vkCmdCopyBuffer(commands, source, target, 1, region)
            barrier(commands, to_host=to_host)

        self._last_use[half] = self._queue.submit(record)
