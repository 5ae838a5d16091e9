"""Finding devices. A kind of device is not touched until something asks for it."""

from __future__ import annotations

import importlib
import os
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import system
from .._errors import DeviceError
from ..language import dtypes
from . import loading
from .backend import Backend

KINDS = ("cuda", "metal", "vulkan", "cpu")
"""Best first."""
_NAME = re.compile(rf"({'|'.join(KINDS)})(?::(\d+))?")

_found: dict[str, list[Backend] | str] = {}
"""Each kind's devices, or why it has none."""
_finding = threading.RLock()


def _after_fork() -> None:
    """A driver's state does not survive a fork."""
    global _finding
    _finding = threading.RLock()
    for kind, found in _found.items():
        if kind != "cpu" and not isinstance(found, str):
            _found[kind] = "it was in use before this process forked; start processes with 'spawn'"


system.after_fork(_after_fork)


def backends(kind: str) -> list[Backend]:
    """The devices of one kind, or a `DeviceError` with the cause and the cure."""
    if kind not in _found:
        with _finding:
            try:
                if kind not in _found:
                    _found[kind] = importlib.import_module(f".{kind}", __package__).discover()
            except DeviceError as error:
                _found[kind] = str(error)
    found = _found[kind]
    if isinstance(found, str):
        raise DeviceError(f"{kind} is not available: {found}")
    return found


def usable() -> list[Backend]:
    """Every device, best first."""
    found = []
    for kind in KINDS:
        try:
            found += backends(kind)
        except DeviceError:
            continue
    return sorted(found, key=lambda backend: backend.is_software)


def is_open_choice(device: Any) -> bool:
    """Whether it is "auto", and TVMKERN_DEVICE does not say what that means."""
    return isinstance(device, str) and device == "auto" == _setting()


def _setting() -> str:
    return os.environ.get("TVMKERN_DEVICE", "").strip() or "auto"


def resolve(device: Device | str, dtype: str | None = None) -> Backend:
    """With "auto", the best device that has modules or a compiler (for `dtype`, if given)."""
    if isinstance(device, Device):
        device = str(device)
    if not isinstance(device, str):
        raise TypeError(f"device must be a tk.Device or a name such as 'cuda:0', not {device!r}")
    if is_open_choice(device):
        return best(lambda gpu: not loading.obstacle(gpu, dtype))
    device = _setting() if device == "auto" else device
    parts = _NAME.fullmatch(device)
    if not parts:
        raise DeviceError(f"unknown device {device!r}; use auto, {', '.join(KINDS)}, or KIND:INDEX")
    found, index = backends(parts[1]), int(parts[2] or 0)
    if index >= len(found):
        raise DeviceError(f"there is no device {device}; choose from {', '.join(map(str, found))}")
    return found[index]


def best(can_do_the_job: Callable[[Backend], bool]) -> Backend:
    """The first hardware GPU that can, or else the CPU."""
    for kind in KINDS[:-1]:
        try:
            found = backends(kind)
        except DeviceError:
            continue
        for backend in found:
            if not backend.is_software and can_do_the_job(backend):
                return backend
    return backends("cpu")[0]


@dataclass(frozen=True)
class Device:
    """A place where kernels run. `tk.devices()` lists them.

    >>> cpu = next(device for device in tk.devices() if device.kind == "cpu")
    >>> str(cpu), "float64" in cpu.dtypes
    ('cpu', True)
    """

    kind: str
    index: int
    name: str
    arch: str
    _dtypes: tuple[str, ...] = field(repr=False)

    @property
    def dtypes(self) -> tuple[np.dtype[Any], ...]:
        """The NumPy dtypes that it computes with. Every device with float16 has bfloat16 too."""
        return tuple(dtypes.to_numpy(name) for name in self._dtypes if name != "bfloat16")

    def synchronize(self) -> None:
        """Wait for the work queued on this device."""
        resolve(self).synchronize()

    def __str__(self) -> str:
        return self.kind if self.kind == "cpu" else f"{self.kind}:{self.index}"


def describe(backend: Backend) -> Device:
    return Device(
        backend.kind, backend.index, backend.name, backend.targets[0].arch, backend.dtypes
    )


def devices() -> list[Device]:
    """The usable devices, best first. A software Vulkan driver ranks below the CPU.

    >>> "cpu" in [device.kind for device in tk.devices()]
    True
    """
    return [describe(backend) for backend in usable()]
