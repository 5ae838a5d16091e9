"""The Vulkan backend. Only its submodules import the optional package `vulkan`."""

from __future__ import annotations

import ctypes
import os

from ..._errors import DeviceError
from ..backend import Backend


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
        raise DeviceError(
            f"the package {error.name} is not installed; run: pip install 'tvmkern[vulkan]'"
        ) from None
    except OSError:
        raise DeviceError(
            "the Vulkan loader, libvulkan, was not found; install it (Debian: libvulkan1)"
        ) from None
    os.register_at_fork(after_in_child=_exit_past_the_driver)
    return [Vulkan(hardware, index) for index, hardware in enumerate(usable_hardware())]
