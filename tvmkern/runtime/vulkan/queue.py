"""One of a device's queues, fed from a ring of command buffers."""

from __future__ import annotations

import atexit
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

import vulkan as vk
from vulkan import ffi, lib

from ... import system
from ..._errors import DeviceError
from .driver import call, chain, check, create, get
from .memory import DEVICE_LOCAL, MAPPED, Memory

SLOTS = 32
SLOT_BYTES = 16384
"""Room for the arguments of one submission's launches."""
LAUNCH_BYTES = 2048
"""The most that one launch's arguments take. Each is shown a window of that size."""

Recorder = Callable[[Any, int], None]
"""Records into a command buffer, given the offset of its slot in `Queue.arguments`."""

_FOREVER = 2**64 - 1
_POLL_SECONDS = 0.02
"""A wait polls this long before it sleeps, since waking can take longer than a kernel does."""
_STAGES = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | vk.VK_PIPELINE_STAGE_TRANSFER_BIT
_WRITES = vk.VK_ACCESS_SHADER_WRITE_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT
_ACCESSES = _WRITES | vk.VK_ACCESS_SHADER_READ_BIT | vk.VK_ACCESS_TRANSFER_READ_BIT
_TO_DEVICE = vk.VkMemoryBarrier(srcAccessMask=_WRITES, dstAccessMask=_ACCESSES)
_TO_HOST = vk.VkMemoryBarrier(
    srcAccessMask=_WRITES, dstAccessMask=_ACCESSES | vk.VK_ACCESS_HOST_READ_BIT
)
_COPIED = vk.VkMemoryBarrier(
    srcAccessMask=vk.VK_ACCESS_TRANSFER_WRITE_BIT,
    dstAccessMask=vk.VK_ACCESS_MEMORY_READ_BIT | vk.VK_ACCESS_MEMORY_WRITE_BIT,
)
_BARRIERS = {
    False: (_STAGES, _STAGES, 0, 1, ffi.addressof(_TO_DEVICE)),
    True: (_STAGES, _STAGES | vk.VK_PIPELINE_STAGE_HOST_BIT, 0, 1, ffi.addressof(_TO_HOST)),
}


def barrier(commands: Any, *, to_host: bool = False) -> None:
    """Make what was written so far visible to all later commands, in later submissions too."""
    lib.vkCmdPipelineBarrier(commands, *_BARRIERS[to_host], 0, ffi.NULL, 0, ffi.NULL)


def transfer_barrier(commands: Any) -> None:
    """The same for a queue that only copies, and so knows no other stage but the host."""
    stage = vk.VK_PIPELINE_STAGE_TRANSFER_BIT
    stages = stage, stage | vk.VK_PIPELINE_STAGE_HOST_BIT
    lib.vkCmdPipelineBarrier(
        commands, *stages, 0, 1, ffi.addressof(_COPIED), 0, ffi.NULL, 0, ffi.NULL
    )


class _Forked:
    """Takes the lock's place in a forked child, where the driver's threads are gone."""

    def __enter__(self) -> NoReturn:
        raise DeviceError("Vulkan cannot be used in a forked child; start processes with 'spawn'")

    def __exit__(self, *_: object) -> None: ...


class Queue:
    """Submissions are numbered from 1, and a timeline semaphore counts those that have ended."""

    def __init__(self, device: Any, place: tuple[int, int], memory: Memory, polls: bool) -> None:
        """From its family and its index there."""
        self.lock: Any = threading.RLock()
        """Held for every call to the device, except to wait."""
        self._device, self._queue = device, get("VkQueue", "vkGetDeviceQueue", device, *place)
        self.arguments = memory.buffer(
            SLOTS * SLOT_BYTES + LAUNCH_BYTES, MAPPED | DEVICE_LOCAL, MAPPED
        )
        resettable = vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT
        pool = create("CommandPool", device, flags=resettable, queueFamilyIndex=place[0])
        self._commands = ffi.new("VkCommandBuffer[]", SLOTS)
        wanted = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=SLOTS)
        call("vkAllocateCommandBuffers", device, wanted, self._commands)
        self._recorded: list[Recorder | None] = [None] * SLOTS
        timeline = vk.VkSemaphoreTypeCreateInfo(semaphoreType=vk.VK_SEMAPHORE_TYPE_TIMELINE)
        self._semaphore = ffi.new("VkSemaphore*", create("Semaphore", device, pNext=timeline))
        self._submitted = self._finished = 0
        self._poll_seconds = _POLL_SECONDS * polls
        self._last_thread: int | None = None

        # The same structures serve every submission.
        self._begin, self._number = vk.VkCommandBufferBeginInfo(), ffi.new("uint64_t*")
        self._signal = vk.VkTimelineSemaphoreSubmitInfo(
            signalSemaphoreValueCount=1, pSignalSemaphoreValues=self._number
        )
        self._submission = vk.VkSubmitInfo(
            commandBufferCount=1, signalSemaphoreCount=1, pSignalSemaphores=self._semaphore
        )
        self._submission_address = ffi.addressof(chain(self._submission, self._signal))
        system.after_fork(self._after_fork)
        atexit.register(self._at_exit)

    def submit(self, record: Recorder, arguments: bytes = b"") -> int:
        """Queue what `record` records, and give the submission's number.

        Addresses are in the arguments, so a slot that holds the same recording is sent as it is.
        """
        with self.lock:
            if self._last_thread not in (None, threading.get_ident()):
                raise SystemExit
            number = self._submitted + 1
            if number - self._finished > SLOTS:
                self.wait(number - SLOTS // 2)
            slot = number % SLOTS
            start = slot * SLOT_BYTES
            self.arguments.mapped[start : start + len(arguments)] = arguments
            if self._recorded[slot] is not record:
                commands, self._recorded[slot] = self._commands[slot], None
                begun = lib.vkBeginCommandBuffer(commands, ffi.addressof(self._begin))
                check(begun, "vkBeginCommandBuffer")
                try:
                    record(commands, start)
                finally:
                    check(lib.vkEndCommandBuffer(commands), "vkEndCommandBuffer")
                self._recorded[slot] = record
            self._submission.pCommandBuffers = self._commands + slot
            # Counted first, since a KeyboardInterrupt is raised only once the call has returned.
            self._submitted = self._number[0] = number
            if status := lib.vkQueueSubmit(self._queue, 1, self._submission_address, ffi.NULL):
                self._submitted -= 1
                check(status, "vkQueueSubmit")
            if self._last_thread is not None:
                self.wait(number)
            return number

    def wait(self, number: int | None = None) -> None:
        """Until that submission has ended; by default, the latest."""
        with self.lock:
            number = self._submitted if number is None else number
        value, until = ffi.new("uint64_t*"), time.perf_counter() + self._poll_seconds
        while number > self._finished and time.perf_counter() < until:
            status = lib.vkGetSemaphoreCounterValue(self._device, self._semaphore[0], value)
            check(status, "vkGetSemaphoreCounterValue")
            self._finished = max(self._finished, value[0])
        if number > self._finished:
            value[0] = number
            kind = vk.VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO
            info = ffi.new("VkSemaphoreWaitInfo*", (kind, ffi.NULL, 0, 1, self._semaphore, value))
            check(lib.vkWaitSemaphores(self._device, info, _FOREVER), "vkWaitSemaphores")
            self._finished = max(self._finished, number)

    def _after_fork(self) -> None:
        self.lock = _Forked()
        atexit.unregister(self._at_exit)

    def _at_exit(self) -> None:
        """A driver may crash if it is unloaded while it works.

        So from now on this thread waits for whatever it submits, and daemon threads are ended.
        """
        with self.lock:
            self._last_thread = threading.get_ident()
            self.wait()
