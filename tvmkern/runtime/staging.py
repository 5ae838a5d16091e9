"""Copies between the host and a GPU, through a pinned buffer that both can reach.

The buffer has two halves: the host fills or empties one while the device copies the other. One core
moves memory several times slower than the link does, so the host's part is shared among threads.
"""

from __future__ import annotations

import ctypes
import mmap
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from .backend import side_stream
from .cpu import threads
from .layout import address_of

HALF_BYTES = 1 << 25
"""With less, waking the threads for each piece takes as long as their copying."""
_LEAST_PIECE, _FEWEST_PIECES = 1 << 22, 8
"""Nothing overlaps the first piece and the last, so a smaller copy has smaller pieces."""
_LEAST_SHARE, MOST_THREADS = 1 << 20, 16
_LEAST_TOUCHED = 1 << 22


def _move(target: int, source: int, nbytes: int) -> None:
    shares = min(max(nbytes // _LEAST_SHARE, 1), MOST_THREADS)

    def move(_: bytes, first: int, last: int, _worker: int) -> None:
        start, stop = nbytes * first // shares, nbytes * last // shares
        ctypes.memmove(target + start, source + start, stop - start)

    threads.share(move, b"", shares, shares)


def _touch(host: np.ndarray[Any, Any]) -> None:
    """Have all threads write to each page. The system clears a new one then, which takes longer
    than filling it; and in a copy's small shares, several threads would wait for one huge page."""
    if shares := host.size // _LEAST_TOUCHED:

        def touch(_: bytes, first: int, last: int, _worker: int) -> None:
            host[host.size * first // shares : host.size * last // shares : mmap.PAGESIZE] = 0

        threads.share(touch, b"", shares, shares)


def _pieces(nbytes: int) -> list[tuple[int, int]]:
    """The start and size of each. Other side streams overlap the ends of one's copy."""
    size = min(max(nbytes // _FEWEST_PIECES & -_LEAST_PIECE, _LEAST_PIECE), HALF_BYTES)
    size = HALF_BYTES if side_stream.get() else size
    return [(start, min(size, nbytes - start)) for start in range(0, nbytes, size)]


class Staging(ABC):
    """It serves one copy at a time. Host arrays are flat, and of bytes."""

    def __init__(self, buffer: int) -> None:
        """From the host's address of `2 * HALF_BYTES`."""
        self._halves, self._half = (buffer, buffer + HALF_BYTES), 0

    @abstractmethod
    def _copy(self, half: int, address: int, nbytes: int, *, to_host: bool) -> None:
        """Queue a copy between the start of a half and the device's memory."""

    @abstractmethod
    def _wait(self, half: int) -> None:
        """Until the last copy to or from that half has ended."""

    def upload(self, address: int, host: np.ndarray[Any, Any]) -> None:
        for start, size in _pieces(host.size):
            self._half ^= 1
            self._wait(self._half)
            _move(self._halves[self._half], address_of(host) + start, size)
            self._copy(self._half, address + start, size, to_host=False)

    def download(self, host: np.ndarray[Any, Any], address: int) -> None:
        def request(start: int, size: int) -> tuple[int, int, int]:
            self._half ^= 1
            self._copy(self._half, address + start, size, to_host=True)
            return self._half, start, size

        requests = (request(*piece) for piece in _pieces(host.size))
        following = next(requests, None)
        _touch(host)
        while following:
            (half, start, size), following = following, next(requests, None)
            self._wait(half)
            _move(address_of(host) + start, self._halves[half], size)
