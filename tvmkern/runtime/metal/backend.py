"""Memory and launches on Metal."""

from __future__ import annotations

from functools import cache
from itertools import count
from typing import Any

import numpy as np

from ..._errors import DeviceError
from ...store.module import Launch, Launches, Module, Pointer
from ...store.targets import Target
from ..backend import Backend, Program
from ..pool import Pool, PooledBlock
from .driver import Buffer, Driver

_SPAN = 1 << 40
"""Metal shows no addresses, so buffer number i gets the made-up ones from i * _SPAN on."""


class Metal(Backend):
    kind, index = "metal", 0
    targets = (Target.parse("metal"),)
    dtypes = targets[0].dtypes
    units = 16  # Metal does not tell how many cores a GPU has

    def __init__(self, driver: Driver, name: str) -> None:
        self._driver, self.name, self.capacity = driver, name, driver.memory
        self._buffers: dict[int, Buffer] = {}
        self._numbers = count(1)
        self._pool = Pool(self._allocate, self._free, driver.memory // 8)
        self._flag, self._unread_flag = self.allocate(4, 0), self.allocate(4, 0)
        load = cache(lambda module: driver.load(module.code))
        self._function = cache(lambda module, entry: driver.function(load(module), entry))

    def allocate(self, nbytes: int, stream: int) -> PooledBlock:
        block = self._pool.take(nbytes, stream)
        self._driver.lost.discard(block.address // _SPAN)
        return block

    def _allocate(self, nbytes: int) -> int:
        if nbytes >= _SPAN:
            raise MemoryError(f"Metal cannot allocate {nbytes} bytes")
        number = next(self._numbers)
        self._buffers[number] = self._driver.allocate(nbytes)
        return number * _SPAN

    def _free(self, address: int) -> None:
        with self._driver.lock:
            try:
                self.synchronize()  # TVM would, in a destructor, which a failure would abort
            finally:
                del self._buffers[address // _SPAN]

    def _locate(self, address: int) -> tuple[Buffer, int]:
        if address // _SPAN in self._driver.lost:
            raise DeviceError("this array was lost when the GPU failed; compute it again")
        return self._buffers[address // _SPAN], address % _SPAN

    def upload(self, address: int, host: np.ndarray[Any, Any], stream: int) -> None:
        self._driver.copy(*self._locate(address), host, up=True)

    def download(self, host: np.ndarray[Any, Any], address: int, stream: int) -> None:
        self._driver.copy(*self._locate(address), host, up=False)

    def synchronize(self) -> None:
        self._driver.synchronize()

    def _step(self, module: Module, launch: Launch) -> tuple[Any, ...]:
        pointers = [a for a in launch.arguments if isinstance(a, Pointer)]
        grid = (launch.tasks, module.entries[launch.entry]["threads"])
        function = self._function(module, launch.entry)
        return function, pointers, launch.arguments[len(pointers) :], grid

    def bind(self, launches: Launches, watch: bool) -> Program:
        steps = [self._step(launches.module, launch) for launch in launches.launches]
        inputs = len(launches.module.operands) - len(launches.module.header["outputs"])

        def enqueue(addresses: list[int], stream: int) -> bool:
            # Even with no bytes to use, a kernel that names scratch memory needs a buffer.
            scratch = self.allocate(launches.scratch_bytes, stream)
            addresses += (scratch.address, (self._flag if watch else self._unread_flag).address)
            places = [self._locate(address) for address in addresses]
            written = [address // _SPAN for address in addresses[inputs:-2]]
            for function, pointers, integers, grid in steps:
                buffers = [places[slot][0] for slot, _ in pointers]
                offsets = [places[slot][1] + offset for slot, offset in pointers]
                self._driver.launch(function, buffers, [*integers, *offsets, *grid], written)
            return False

        def enqueue_and_watch(addresses: list[int], stream: int) -> int:
            flag = np.zeros(4, np.uint8)
            with self._driver.lock:
                self.upload(self._flag.address, flag, stream)
                enqueue(addresses, stream)
                self.download(flag, self._flag.address, stream)
            return int(flag.view(np.uint32)[0])

        return enqueue_and_watch if watch else enqueue
