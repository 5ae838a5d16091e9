"""Buffers, and device-local memory by address."""

from __future__ import annotations

from bisect import bisect_right, insort
from dataclasses import dataclass
from typing import Any

import vulkan as vk
from vulkan import ffi, lib

from .driver import call, chain, create, get
from .hardware import Hardware

DEVICE_LOCAL = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
MAPPED = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
CACHED = vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
_USAGE = (
    vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
    | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
    | lib.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
)
_BLOCKS_IN_SLAB = 8
"""Of the largest size that shares a slab."""


@dataclass
class Buffer:
    """A buffer with an allocation of its own."""

    handle: Any
    memory: Any
    address: int
    size: int
    mapped: Any = None
    """The host's view of its bytes."""
    used: int = 0
    """How many bytes have been cut from it."""
    blocks: int = 0
    """How many of those cuts are still in use."""


class Memory:
    """Not safe for threads: the caller holds the device's lock."""

    def __init__(self, device: Any, hardware: Hardware) -> None:
        self._device, self._max_buffer_bytes = device, hardware.max_buffer_bytes
        self._families = [*{hardware.queue_family, *(each for each, _ in hardware.transfer_queues)}]
        known = get(
            "VkPhysicalDeviceMemoryProperties",
            "vkGetPhysicalDeviceMemoryProperties",
            hardware.handle,
        )
        self._types = [
            (each.propertyFlags, known.memoryHeaps[each.heapIndex].size)
            for each in known.memoryTypes[0 : known.memoryTypeCount]
        ]
        self.capacity: int = max(size for flags, size in self._types if flags & DEVICE_LOCAL)
        # Blocks up to this size share slabs, so memory runs out before the allocation count does.
        self._small: int = max(1 << 20, 2 * self.capacity // hardware.max_allocations)
        self.slab_bytes = _BLOCKS_IN_SLAB * self._small
        self._slab: Buffer | None = None
        self.buffers: list[Buffer] = []
        """Those that `allocate` cuts from, by address."""

    def buffer(self, size: int, *choices: int) -> Buffer:
        """A new buffer, in the first of these kinds of memory that has room for it."""
        if size > self._max_buffer_bytes:
            raise MemoryError(
                f"{size} bytes exceed the Vulkan device's largest buffer, {self._max_buffer_bytes}"
            )
        device = self._device
        shared = {
            "sharingMode": vk.VK_SHARING_MODE_CONCURRENT,
            "pQueueFamilyIndices": self._families,
        }
        sharing = shared if len(self._families) > 1 else {}
        handle = create("Buffer", device, size=size, usage=_USAGE, **sharing)
        try:
            needs = get("VkMemoryRequirements", "vkGetBufferMemoryRequirements", device, handle)
            memory = self._back(needs, choices)
        except BaseException:
            call("vkDestroyBuffer", device, handle, None)
            raise
        call("vkBindBufferMemory", device, handle, memory, 0)
        which = vk.VkBufferDeviceAddressInfo(buffer=handle)
        address = lib.vkGetBufferDeviceAddress(device, ffi.addressof(which))
        buffer = Buffer(handle, memory, address, size)
        if choices[0] & MAPPED:
            start = get("void*", "vkMapMemory", device, memory, 0, size, 0)
            buffer.mapped = memoryview(ffi.buffer(start, size))
        return buffer

    def _back(self, needs: Any, choices: tuple[int, ...]) -> Any:
        addressable = vk.VkMemoryAllocateFlagsInfo(flags=lib.VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT)
        for wanted in choices:
            fitting = [
                index
                for index, (flags, heap_size) in enumerate(self._types)
                if needs.memoryTypeBits >> index & 1
                and flags & wanted == wanted
                and needs.size <= heap_size
            ]
            if fitting:  # drivers list the plainest and fastest type first
                info = vk.VkMemoryAllocateInfo(
                    allocationSize=needs.size, memoryTypeIndex=fitting[0]
                )
                try:
                    return get(
                        "VkDeviceMemory",
                        "vkAllocateMemory",
                        self._device,
                        chain(info, addressable),
                        None,
                    )
                except MemoryError:
                    continue
        raise MemoryError(f"the Vulkan device is out of memory: {needs.size} bytes were needed")

    def allocate(self, size: int) -> int:
        """The address of a new block. Its size is a multiple of its alignment."""
        buffer = self._slab
        if size > self._small:
            buffer = self._add(size)
        elif buffer is None or buffer.used + size > buffer.size:
            buffer = self._slab = self._add(self.slab_bytes)
        buffer.used += size
        buffer.blocks += 1
        return buffer.address + buffer.used - size

    def _add(self, size: int) -> Buffer:
        buffer = self.buffer(size, DEVICE_LOCAL)
        insort(self.buffers, buffer, key=_address)
        return buffer

    def free(self, address: int) -> None:
        """No queued work may use the block."""
        buffer = self.holding(address)
        buffer.blocks -= 1
        if not buffer.blocks:
            self.buffers.remove(buffer)
            if buffer is self._slab:
                self._slab = None
            call("vkDestroyBuffer", self._device, buffer.handle, None)
            call("vkFreeMemory", self._device, buffer.memory, None)

    def holding(self, address: int) -> Buffer:
        return self.buffers[bisect_right(self.buffers, address, key=_address) - 1]


def _address(buffer: Buffer) -> int:
    return buffer.address
