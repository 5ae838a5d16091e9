"""The Metal backend, on the Metal runtime of TVM's macOS wheel."""

from __future__ import annotations

from ..._errors import DeviceError
from ..backend import Backend


def discover() -> list[Backend]:
    raise DeviceError("Metal needs macOS on Apple silicon; here, use cuda, vulkan or cpu")
