"""The Vulkan backend. Only its submodules import the optional package `vulkan`."""

from __future__ import annotations

from ..._errors import DeviceError
from ..backend import Backend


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
    return [Vulkan(hardware, index) for index, hardware in enumerate(usable_hardware())]
