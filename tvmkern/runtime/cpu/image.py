"""Mapping a CPU module's image, as `compiler/cpu.py` links it, into executable memory."""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
from collections.abc import Callable
from functools import cache

from ..._errors import DeviceError
from ...store.module import Module

EntryPoint = Callable[[bytes, int, int, int], None]

_ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_IMPORTS = (_libc.memset, _libc.memcpy, _libc.memmove)


@cache
def _load(module: Module) -> int:
    """The image's address. It is never unmapped: a thread may still be in it at exit."""
    size = ctypes.c_size_t(len(module.code))
    writable, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANON
    address: int = _libc.mmap(None, size, writable, flags, -1, ctypes.c_long(0))
    if address == -1:
        raise MemoryError("no memory is left to load a CPU module")
    slots = struct.pack("3Q", *(ctypes.cast(f, ctypes.c_void_p).value for f in _IMPORTS))
    ctypes.memmove(address, slots + module.code[len(slots) :], size.value)
    if _libc.mprotect(ctypes.c_void_p(address), size, mmap.PROT_READ | mmap.PROT_EXEC):
        cause = os.strerror(ctypes.get_errno())
        raise DeviceError(f"this process may not make memory executable ({cause})")
    return address


def entry_point(module: Module, entry: str) -> EntryPoint:
    """Calling it releases the GIL."""
    return _ENTRY(_load(module) + module.entries[entry]["offset"])
