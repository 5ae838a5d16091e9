"""The Metal backend, on the Metal runtime of TVM's macOS wheel."""

from __future__ import annotations

import platform

from ..._errors import DeviceError
from ..backend import Backend
from . import selfcheck
from .backend import Metal
from .driver import Driver

_OLDEST_MACOS = 15
"""The first whose compiler lets a kernel turn fast math off."""


def discover() -> list[Backend]:
    release, _, machine = platform.mac_ver()
    if not release:
        raise DeviceError("it needs macOS on Apple silicon; here, use cuda, vulkan or cpu")
    if machine != "arm64":
        raise DeviceError(f"this Python is for {machine}; use an arm64 Python on Apple silicon")
    if int(release.partition(".")[0]) < _OLDEST_MACOS:
        raise DeviceError(
            f"macOS {release} cannot turn fast math off; update to macOS {_OLDEST_MACOS} or later"
        )
    backend = Metal(Driver(), _chip())
    selfcheck.run(backend)
    return [backend]


def _chip() -> str:
    """Such as "Apple M2 Pro", which is the GPU's name too."""
    import subprocess  # spares other systems its import

    return subprocess.getoutput("/usr/sbin/sysctl -n machdep.cpu.brand_string")
