"""One Vulkan device as a backend. It is opened when it is first used."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from queue import SimpleQueue
from typing import Any

import numpy as np
import vulkan as vk

from ...store.module import Launches
from ..backend import SIDE_STREAMS, Backend, Block, Program, side_stream
from ..pool import Pool, PooledBlock
from .hardware import Hardware
from .memory import CACHED, MAPPED, Memory
from .pipelines import Pipelines, packer
from .queue import Queue
from .staging import Staging

_FLAGS = 256
"""How many threads can wait for a flag at once; more wait their turn."""


def _is_software(hardware: Hardware) -> bool:
    return bool(hardware.device_type == vk.VK_PHYSICAL_DEVICE_TYPE_CPU)


class Vulkan(Backend):
    kind = "vulkan"

    def __init__(self, hardware: Hardware, index: int) -> None:
        self.hardware, self.index = hardware, index
        self.name, self.units = hardware.name, hardware.units
        self.targets, self.dtypes = hardware.targets, hardware.dtypes
        self.is_software, self.overlaps_copies = (
            _is_software(hardware),
            bool(hardware.transfer_queues),
        )
        self._opening = threading.RLock()  # a signal handler may call while it is held

    @cached_property
    def opened(self) -> Opened:
        with self._opening:
            if "opened" not in vars(self):
                vars(self).setdefault("opened", Opened(self.hardware))
            return self.opened

    @cached_property
    def capacity(self) -> int:  # type: ignore[override]
        return self.opened.memory.capacity

    def allocate(self, nbytes: int, stream: int) -> PooledBlock:
        return self.opened.pool.take(nbytes, stream)

    def outside_captures(self) -> Callable[[int, int], Block]:
        return self.opened.pool.take

    def upload(self, address: int, host: np.ndarray[Any, Any], stream: int) -> None:
        with self.opened.staging(stream, to_host=False) as staging:
            staging.upload(address, host)

    def download(self, host: np.ndarray[Any, Any], address: int, stream: int) -> None:
        with self.opened.staging(stream, to_host=True) as staging:
            staging.download(host, address)

    def constant(self, host: np.ndarray[Any, Any], stream: int) -> Block:
        """Every stream's kernels may read it, so only their one queue may ever overwrite it."""
        return super().constant(host, 0)

    def current_stream(self) -> int:
        return side_stream.get()

    def bind(self, launches: Launches, watch: bool) -> Program:
        return self.opened.program(launches, watch)

    def synchronize(self) -> None:
        self.opened.queue.wait()


class Opened:
    """A logical device and all that belongs to it.

    All kernels run on one queue, as do stream 0's copies. Side streams copy on transfer queues.
    """

    def __init__(self, hardware: Hardware) -> None:
        device = hardware.open()
        self._hardware, self._device = hardware, device
        self.memory = Memory(device, hardware)
        self.queue = self._open_queue((hardware.queue_family, 0))
        self._staging = Staging(self.queue, self.queue, self.memory)
        self._side_staging: list[Staging] = []
        """One for each direction, by `to_host`."""
        self._last_launch = [0] * (1 + SIDE_STREAMS)
        self.pool = Pool(self._allocate, self._free, self.memory.capacity // 8)
        self._pipelines = Pipelines(device, self.queue)
        # Kernels write straight to these words of host memory.
        self._flags = self.memory.buffer(4 * _FLAGS, MAPPED | CACHED, MAPPED)
        self._idle_flags: SimpleQueue[int] = SimpleQueue()
        for index in range(_FLAGS):
            self._idle_flags.put(index)
        self._unread_flag = self.pool.take(4, 0)

    def _open_queue(self, place: tuple[int, int]) -> Queue:
        return Queue(self._device, place, self.memory, polls=not _is_software(self._hardware))

    @contextmanager
    def staging(self, stream: int, *, to_host: bool) -> Iterator[Staging]:
        """For one copy, which follows the stream's kernels."""
        with self.queue.lock:
            if not stream:
                yield self._staging
                return
            if not self._side_staging:
                queues = [*map(self._open_queue, self._hardware.transfer_queues)] or [self.queue]
                self._side_staging = [Staging(queues[i], self.queue, self.memory) for i in (0, -1)]
        self.queue.wait(self._last_launch[stream])
        with self._side_staging[to_host].in_turn() as staging:
            yield staging

    def _allocate(self, nbytes: int) -> int:
        with self.queue.lock:
            return self.memory.allocate(nbytes)

    def _free(self, address: int) -> None:
        with self.queue.lock:
            self.queue.wait()
            self.memory.free(address)

    def program(self, launches: Launches, watch: bool) -> Program:
        record, arguments = self._pipelines.recorder(launches, to_host=watch), packer(launches)
        queue, take, scratch_bytes = self.queue, self.pool.take, launches.scratch_bytes
        words, unread_flag = self._flags.mapped.cast("I"), self._unread_flag.address

        def submit(addresses: list[int], stream: int, flag: int) -> int:
            scratch = take(scratch_bytes, 0) if scratch_bytes else None
            addresses += (scratch.address if scratch else 0, flag)
            if not stream:
                return queue.submit(record, arguments(addresses))
            with queue.lock:
                self._last_launch[stream] = number = queue.submit(record, arguments(addresses))
            return number

        def enqueue(addresses: list[int], stream: int) -> bool:
            submit(addresses, stream, unread_flag)
            return False

        def enqueue_and_watch(addresses: list[int], stream: int) -> int:
            index = self._idle_flags.get()
            try:
                with queue.lock:  # a forked child must not touch memory shared with its parent
                    words[index] = 0
                queue.wait(submit(addresses, stream, self._flags.address + 4 * index))
                return int(words[index])
            finally:
                self._idle_flags.put(index)

        return enqueue_and_watch if watch else enqueue
