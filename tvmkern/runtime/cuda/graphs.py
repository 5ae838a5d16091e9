"""CUDA graphs that capture our launches, and the memory that each owns.

A graph's kernels run again at every replay, on any stream, so nothing else may get their memory
until CUDA has destroyed the graph and all its instances.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from contextlib import AbstractContextManager
from ctypes import byref, c_int, c_uint64, c_void_p

from ..pool import Pool, PooledBlock
from .driver import Driver

_NO_DESTRUCTOR_SYNC, _MOVE, _ACTIVE = 1, 1, 1
_ANY_GRAPH = -1
"""In place of a stream, for the blocks that the device's pool lends to graphs."""

# CUDA tells of a graph's end on a thread of its own, perhaps after Python has shut down. So the
# function that it calls runs no Python: it only opens one of the interpreter's bare locks.
_new_lock = ctypes.PYFUNCTYPE(c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire = ctypes.PYFUNCTYPE(c_int, c_void_p, c_int)(("PyThread_acquire_lock", ctypes.pythonapi))
_release = ctypes.cast(ctypes.pythonapi.PyThread_release_lock, c_void_p)


class Graph:
    def __init__(self, driver: Driver, handle: c_void_p, lender: Pool) -> None:
        borrowed: list[PooledBlock] = []

        def borrow(nbytes: int) -> int:
            borrowed.append(block := lender.take(nbytes, _ANY_GRAPH))
            return block.address

        self.pool = Pool(borrow, lambda _: None, 1 << 63)
        """Later calls in the graph reuse its blocks. It lasts as long as any of them is in use."""
        self.held: dict[int, object] = {}
        self._lock = c_void_p(_new_lock())
        _acquire(self._lock, 0)
        token = driver.get(
            c_void_p, "cuUserObjectCreate", self._lock, _release, 1, _NO_DESTRUCTOR_SYNC
        )
        driver.call("cuGraphRetainUserObject", handle, c_void_p(token), 1, _MOVE)

    def has_ended(self) -> bool:
        """It says so only once."""
        return bool(_acquire(self._lock, 0))


class Graphs:
    """Those of one device. `current` makes its context current."""

    def __init__(
        self, driver: Driver, current: Callable[[], AbstractContextManager[Driver]], pool: Pool
    ) -> None:
        self._driver, self._current, self._pool = driver, current, pool
        self._by_capture: dict[int, Graph] = {}

    def capturing(self, stream: int) -> Graph | None:
        """The graph that is being captured from a stream. The default stream never has one."""
        status, on = c_int(), c_void_p(stream)
        # Nearly always, the context is ours already and nothing is captured.
        if not stream or not (
            self._driver.library.cuStreamIsCapturing(on, byref(status)) or status
        ):
            return None
        number, handle = c_uint64(), c_void_p()
        with self._current() as driver:
            found = byref(status), byref(number), byref(handle)
            driver.call("cuStreamGetCaptureInfo_v2", on, *found, None, None)
            if status.value != _ACTIVE:
                return None
            if number.value not in self._by_capture:
                self.forget_ended()
                self._by_capture.setdefault(number.value, Graph(driver, handle, self._pool))
        return self._by_capture[number.value]

    def forget_ended(self) -> None:
        """Their memory goes back to the device's pool."""
        for number, graph in self._by_capture.copy().items():
            if graph.has_ended():
                del self._by_capture[number]
