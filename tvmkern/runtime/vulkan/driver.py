"""Calling Vulkan, with its failures as Python's exceptions.

Functions come straight from the binding's library, since its wrappers cost microseconds each.
"""

from __future__ import annotations

from typing import Any

import vulkan as vk
from vulkan import ffi, lib

from ..._errors import DeviceError

_OUT_OF_MEMORY = (
    vk.VK_ERROR_OUT_OF_HOST_MEMORY,
    vk.VK_ERROR_OUT_OF_DEVICE_MEMORY,
    vk.VK_ERROR_TOO_MANY_OBJECTS,
)


def check(status: int | None, name: str) -> None:
    if status in _OUT_OF_MEMORY:
        raise MemoryError("the Vulkan device is out of memory")
    if status and status < 0:
        raise DeviceError(f"{name} failed with {ffi.string(ffi.cast('VkResult', status))}")


def call(name: str, *arguments: Any) -> Any:
    """Structures are passed by address, and None as a null pointer."""
    check(result := getattr(lib, name)(*map(_argument, arguments)), name)
    return result


def _argument(value: Any) -> Any:
    if isinstance(value, ffi.CData) and ffi.typeof(value).kind == "struct":
        return ffi.addressof(value)
    return ffi.NULL if value is None else value


def get(ctype: str, name: str, *arguments: Any) -> Any:
    """The result of a call that returns it through its last argument."""
    result = ffi.new(f"{ctype}*")
    call(name, *arguments, result)
    return result[0]


def listed(ctype: str, name: str, *arguments: Any) -> Any:
    """The array from a call that is made once for its length and once for its contents."""
    count = ffi.new("uint32_t*")
    call(name, *arguments, count, None)
    items = ffi.new(f"{ctype}[]", count[0])
    call(name, *arguments, count, items)
    return items


def create(kind: str, device: Any, **fields: Any) -> Any:
    """An object of a device, such as a "Buffer", from the fields of its `CreateInfo`."""
    info = getattr(vk, f"Vk{kind}CreateInfo")(**fields)
    return get(f"Vk{kind}", f"vkCreate{kind}", device, info, None)


def chain(first: Any, *others: Any) -> Any:
    """Link structures through `pNext`. The caller keeps them alive."""
    for structure, following in zip((first, *others), others, strict=False):
        structure.pNext = ffi.addressof(following)
    return first
