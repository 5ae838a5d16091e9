"""The Vulkan backend. Only its submodules import the optional package `vulkan`."""

from __future__ import annotations

import ctypes

from ... import system
from ..._errors import DeviceError
from ..backend import Backend

_INSTALL = system.command_line(["pip", "install", "tvmkern[vulkan]"])


def _exit_past_the_driver() -> None:
    """In a forked child, NVIDIA's exit handlers crash, and take the parent's device with them.

    The handlers that are registered last run first, so these two flush C's streams and end the
    process, with its status, after Python has finished and before any inherited handler runs.
    """
    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):  # glibc, which that driver needs
        libc.on_exit(libc._exit, None)
        libc.__cxa_atexit(libc.fflush, None, None)


def discover() -> list[Backend]:
    try:
        from .device import Vulkan
        from .hardware import usable_hardware
    except ImportError as error:
        raise DeviceError(f"the package {error.name} is not installed; run: {_INSTALL}") from None
    except OSError:
        raise DeviceError(system.NO_VULKAN_LOADER) from None
    system.after_fork(_exit_past_the_driver)
    return [Vulkan(hardware, index) for index, hardware in enumerate(usable_hardware())]
