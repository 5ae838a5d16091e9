"""Launches as Vulkan commands, with a pipeline for each entry that is launched."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

import vulkan as vk
from vulkan import ffi, lib

from ...store.module import Launch, Launches, Module, Pointer
from .driver import call, create, get
from .queue import LAUNCH_BYTES, SLOT_BYTES, Queue, Recorder, barrier

_ALIGNMENT = 256
"""Of each launch's arguments: a multiple of what every device asks of a uniform buffer."""
_MAX_GROUPS = 65535
"""What every device allows in each dimension of a grid."""
_UNIFORM = vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC
_COMPUTE, _BIND_POINT = vk.VK_SHADER_STAGE_COMPUTE_BIT, vk.VK_PIPELINE_BIND_POINT_COMPUTE


def grid(tasks: int) -> tuple[int, int, int]:
    """Fewer than one workgroup a row is spare; the shader ends those at once."""
    rows = -(-tasks // _MAX_GROUPS)
    return -(-tasks // rows), rows, 1


def _room(launch: Launch) -> int:
    return -(-8 * (1 + len(launch.arguments)) // _ALIGNMENT) * _ALIGNMENT


def packer(launches: Launches) -> Callable[[list[int]], bytes]:
    """Turns a call's addresses into the arguments of all its launches."""
    words: list[int] = []
    pointers: list[tuple[int, int, int]] = []
    layout = ""
    for launch in launches.launches:
        own = (launch.tasks, *launch.arguments)
        pointers += [(len(words) + i, *a) for i, a in enumerate(own) if isinstance(a, Pointer)]
        words += [0 if isinstance(a, Pointer) else a for a in own]
        layout += "".join("Q" if isinstance(a, Pointer) else "q" for a in own)
        layout += f"{_room(launch) - 8 * len(own)}x"
    pack = struct.Struct(layout).pack
    assert struct.calcsize(layout) <= SLOT_BYTES

    def arguments(addresses: list[int]) -> bytes:
        filled = words.copy()
        for place, slot, offset in pointers:
            filled[place] = addresses[slot] + offset
        return pack(*filled)

    return arguments


class Pipelines:
    """One descriptor set serves them all: a window that slides over the queue's arguments."""

    def __init__(self, device: Any, queue: Queue) -> None:
        self._device, self._queue = device, queue
        self._known: dict[tuple[Module, str], Any] = {}
        one = {"descriptorCount": 1, "descriptorType": _UNIFORM}
        binding = vk.VkDescriptorSetLayoutBinding(stageFlags=_COMPUTE, **one)
        layouts = [create("DescriptorSetLayout", device, pBindings=[binding])]
        self._layout = create("PipelineLayout", device, pSetLayouts=layouts)
        sizes = [vk.VkDescriptorPoolSize(type=_UNIFORM, descriptorCount=1)]
        pool = create("DescriptorPool", device, maxSets=1, pPoolSizes=sizes)
        wanted = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=layouts)
        self._set = get("VkDescriptorSet", "vkAllocateDescriptorSets", device, wanted)
        window = vk.VkDescriptorBufferInfo(buffer=queue.arguments.handle, range=LAUNCH_BYTES)
        write = vk.VkWriteDescriptorSet(dstSet=self._set, pBufferInfo=[window], **one)
        call("vkUpdateDescriptorSets", device, 1, write, 0, None)

    def recorder(self, launches: Launches, *, to_host: bool) -> Recorder:
        """With `to_host`, the host may read what the launches wrote once they have ended."""
        with self._queue.lock:
            steps = [
                (self._pipeline(launches.module, launch.entry), grid(launch.tasks), _room(launch))
                for launch in launches.launches
            ]
        binding = (_BIND_POINT, self._layout, 0, 1, ffi.new("VkDescriptorSet*", self._set), 1)

        def record(commands: Any, start: int) -> None:
            for index, (pipeline, groups, room) in enumerate(steps):
                lib.vkCmdBindPipeline(commands, _BIND_POINT, pipeline)
                lib.vkCmdBindDescriptorSets(commands, *binding, [start])
                start += room
                lib.vkCmdDispatch(commands, *groups)
                barrier(commands, to_host=to_host and index == len(steps) - 1)

        return record

    def _pipeline(self, module: Module, entry: str) -> Any:
        if (module, entry) not in self._known:
            place = module.entries[entry]
            self._known[module, entry] = self._compile(module.code[place["start"] : place["stop"]])
        return self._known[module, entry]

    def _compile(self, code: bytes) -> Any:
        device = self._device
        shader = create("ShaderModule", device, codeSize=len(code), pCode=code)
        try:
            stage = vk.VkPipelineShaderStageCreateInfo(stage=_COMPUTE, module=shader, pName="main")
            info = vk.VkComputePipelineCreateInfo(stage=stage, layout=self._layout)
            return get("VkPipeline", "vkCreateComputePipelines", device, None, 1, info, None)
        finally:
            call("vkDestroyShaderModule", device, shader, None)
