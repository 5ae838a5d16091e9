"""The few calls of NVIDIA's driver API that the backend needs. No CUDA runtime library is used."""

from __future__ import annotations

import ctypes
import os
from typing import Any

from ..._errors import DeviceError

_OUT_OF_MEMORY = 2


class LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.c_void_p),
        ("attribute_count", ctypes.c_uint),
    )


class Driver:
    def __init__(self) -> None:
        try:
            self.library = ctypes.CDLL("libcuda.so.1")
        except OSError:
            raise DeviceError("libcuda.so.1 was not found; install NVIDIA's driver") from None
        if not hasattr(self.library, "cuLaunchKernelEx"):
            raise DeviceError("NVIDIA's driver is older than CUDA 11.8; update it")
        self._process = os.getpid()
        try:
            self.call("cuInit", 0)
        except DeviceError as error:
            raise DeviceError(f"{error}; check nvidia-smi and CUDA_VISIBLE_DEVICES") from None

    def call(self, name: str, *arguments: Any) -> None:
        if os.getpid() != self._process:
            raise DeviceError("CUDA cannot be used in a forked child; start processes with 'spawn'")
        self.check(getattr(self.library, name)(*arguments), name)

    def get(self, kind: Any, name: str, *arguments: Any) -> int:
        """The result of a call that returns it through its first argument."""
        result = kind()
        self.call(name, ctypes.byref(result), *arguments)
        return result.value or 0

    def check(self, status: int, name: str) -> None:
        if status == _OUT_OF_MEMORY:
            raise MemoryError("the CUDA device is out of memory")
        if status:
            text = ctypes.c_char_p()
            self.library.cuGetErrorString(status, ctypes.byref(text))
            raise DeviceError(f"{name}: {(text.value or b'unknown error').decode()}")
