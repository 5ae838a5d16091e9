"""The few calls of NVIDIA's driver API that the backend needs. No CUDA runtime library is used."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ... import system
from ..._errors import DeviceError

_OUT_OF_MEMORY, _NO_BINARY = 2, 209
_RELAXED_CAPTURE = 2
_TOO_NEW = (200, 218, 222)
"""How a driver refuses machine code and PTX from a later CUDA than its own."""
_INSTALL = system.command_line(["pip", "install", "tvmkern[cuda]"])
UPDATE_OR_REBUILD = f"update NVIDIA's driver, or compile with CUDA 12: {_INSTALL}"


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
            self.library = ctypes.CDLL(system.CUDA_DRIVER)
        except OSError:
            raise DeviceError(
                f"{system.CUDA_DRIVER} was not found; install NVIDIA's driver"
            ) from None
        if not hasattr(self.library, "cuLaunchKernelEx"):
            raise DeviceError("NVIDIA's driver is older than CUDA 11.8; update it to 525 or later")
        self._process = os.getpid()
        try:
            self.call("cuInit", 0)
        except DeviceError as error:
            raise DeviceError(f"{error}; check nvidia-smi and CUDA_VISIBLE_DEVICES") from None
        number = self.get(ctypes.c_int, "cuDriverGetVersion")
        self.version = (number // 1000, number % 1000 // 10)
        """Of the latest CUDA that it supports."""

    def call(self, name: str, *arguments: Any) -> None:
        if os.getpid() != self._process:
            raise DeviceError("CUDA cannot be used in a forked child; start processes with 'spawn'")
        self.check(getattr(self.library, name)(*arguments), name)

    def get(self, kind: Any, name: str, *arguments: Any) -> int:
        """The result of a call that returns it through its first argument."""
        result = kind()
        self.call(name, ctypes.byref(result), *arguments)
        return result.value or 0

    def load(self, images: Iterable[bytes]) -> ctypes.c_void_p:
        """The first of a module's images that has code for the current device."""
        handle, status = ctypes.c_void_p(), _NO_BINARY
        for image in images:
            if (status := self.library.cuModuleLoadData(ctypes.byref(handle), image)) != _NO_BINARY:
                break
        if status in _TOO_NEW:
            raise DeviceError(
                f"NVIDIA's driver, which is for CUDA {self.version[0]}.{self.version[1]}, cannot "
                f"load a module (error {status}); {UPDATE_OR_REBUILD}, and build any bundle again"
            )
        self.check(status, "cuModuleLoadData")
        return handle

    @contextmanager
    def beside_captures(self) -> Iterator[None]:
        """Let this thread wait or free memory without spoiling a graph that another captures."""
        mode = ctypes.c_int(_RELAXED_CAPTURE)
        self.call("cuThreadExchangeStreamCaptureMode", ctypes.byref(mode))
        try:
            yield
        finally:
            self.call("cuThreadExchangeStreamCaptureMode", ctypes.byref(mode))

    def check(self, status: int, name: str) -> None:
        if status == _OUT_OF_MEMORY:
            raise MemoryError("the CUDA device is out of memory")
        if status:
            text = ctypes.c_char_p()
            self.library.cuGetErrorString(status, ctypes.byref(text))
            raise DeviceError(f"{name}: {(text.value or b'unknown error').decode()}")
