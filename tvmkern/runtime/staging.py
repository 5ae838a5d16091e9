"""Copies between the host and a GPU, through a pinned buffer that both can reach.

The buffer has two halves: the host fills or empties one while the device copies the other. One core
moves memory several times slower than the link does, so the host's part is shared among threads.
"""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from .cpu import threads
from .layout import address_of

HALF_BYTES = 1 << 24
_LEAST_PIECE, _FEWEST_PIECES = 1 << 22, 8
"""Nothing overlaps the first piece and the last, so a smaller copy has smaller pieces."""
_LEAST_SHARE, MOST_THREADS = 1 << 20, 8


def _move(target: int, source: int, nbytes: int) -> None:
    shares = min(max(nbytes // _LEAST_SHARE, 1), MOST_THREADS)

    def move(_: bytes, first: int, last: int, _worker: int) -> None:
        start, stop = nbytes * first // shares, nbytes * last // shares
        ctypes.memmove(target + start, source + start, stop - start)

    threads.share(move, b"", shares, shares)


def _pieces(nbytes: int) -> list[tuple[int, int]]:
    """The start and size of each."""
    size = min(max(nbytes // _FEWEST_PIECES & -_LEAST_PIECE, _LEAST_PIECE), HALF_BYTES)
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
        while following:
            (half, start, size), following = following, next(requests, None)
            self._wait(half)
            _move(address_of(host) + start, self._halves[half], size)
