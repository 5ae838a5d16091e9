"""Mapping a CPU module's image, as `compiler/cpu.py` links it, into executable memory."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from functools import cache

from ... import system
from ..._errors import DeviceError
from ...store.module import Module

EntryPoint = Callable[[bytes, int, int, int], None]

_ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
_IMPORTS = [ctypes.cast(function, ctypes.c_void_p).value for function in system.kernel_imports()]


@cache
def _load(module: Module) -> int:
    """The image's address. It is never unmapped: a thread may still be in it at exit."""
    slots = struct.pack(f"{len(_IMPORTS)}Q", *_IMPORTS)
    try:
        return system.map_executable(slots + module.code[len(slots) :])
    except OSError as error:
        problem = f"this process may not make memory executable ({error.strerror})"
        raise DeviceError(problem) from None


def entry_point(module: Module, entry: str) -> EntryPoint:
    """Calling it releases the GIL."""
    return _ENTRY(_load(module) + module.entries[entry]["offset"])
