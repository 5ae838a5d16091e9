"""Copies between the host and a CUDA device. Its context is current in every call."""

from __future__ import annotations

import ctypes
import threading
from ctypes import c_int, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np

from .. import staging
from ..backend import side_stream
from ..layout import address_of
from .driver import Driver

STAGED_BYTES = 1 << 24
"""The driver stages a smaller copy of pageable memory itself, on one thread."""
_UNTIMED, _MEMORY_TYPE = 2, 2


def enqueue(driver: Driver, route: str, to: int, source: int, nbytes: int, stream: int) -> None:
    """The route is HtoD, DtoH or DtoD."""
    ends = c_uint64(to), c_uint64(source)
    driver.call(f"cuMemcpy{route}Async_v2", *ends, c_size_t(nbytes), c_void_p(stream))


class _Staging(staging.Staging):
    def __init__(self, driver: Driver) -> None:
        super().__init__(
            driver.get(c_void_p, "cuMemAllocHost_v2", c_size_t(2 * staging.HALF_BYTES))
        )
        self._driver, self.stream = driver, 0
        self._events = [c_void_p(driver.get(c_void_p, "cuEventCreate", _UNTIMED)) for _ in range(2)]

    def _copy(self, half: int, address: int, nbytes: int, *, to_host: bool) -> None:
        pinned = self._halves[half]
        route = ("DtoH", pinned, address) if to_host else ("HtoD", address, pinned)
        enqueue(self._driver, *route, nbytes, self.stream)
        self._driver.call("cuEventRecord", self._events[half], c_void_p(self.stream))

    def _wait(self, half: int) -> None:
        self._driver.call("cuEventSynchronize", self._events[half])


class Copies:
    def __init__(self, driver: Driver) -> None:
        self._driver, self._in_use = driver, (threading.Lock(), threading.Lock())
        self._staging: dict[bool, _Staging] = {}
        """One for each direction, by `to_host`."""

    def _is_pinned(self, host: np.ndarray[Any, Any]) -> bool:
        """The driver knows no other memory of the host's."""
        ask = self._driver.library.cuPointerGetAttribute
        return not ask(ctypes.byref(c_int()), _MEMORY_TYPE, c_uint64(address_of(host)))

    def copy(self, address: int, host: np.ndarray[Any, Any], stream: int, *, to_host: bool) -> None:
        """It waits for the end. While one thread has a staging buffer, side streams wait their
        turn, and others do without."""
        is_staged = host.nbytes >= STAGED_BYTES and not self._is_pinned(host)
        in_use, takes_turns = self._in_use[to_host], bool(side_stream.get())
        if takes_turns:  # so that it holds no buffer while its kernels run
            self._driver.call("cuStreamSynchronize", c_void_p(stream))
        if not (is_staged and in_use.acquire(blocking=takes_turns)):
            start = address_of(host)
            route = ("DtoH", start, address) if to_host else ("HtoD", address, start)
            enqueue(self._driver, *route, host.nbytes, stream)
            self._driver.call("cuStreamSynchronize", c_void_p(stream))
            return
        try:
            self._staging[to_host] = buffer = self._staging.get(to_host) or _Staging(self._driver)
            buffer.stream = stream
            if to_host:
                buffer.download(host, address)
            else:
                buffer.upload(address, host)
        finally:
            try:
                self._driver.call("cuStreamSynchronize", c_void_p(stream))
            finally:
                in_use.release()
