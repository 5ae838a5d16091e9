"""The CPU backend."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from ... import system
from ...language import dtypes
from ...store.module import SCRATCH_ALIGNMENT, Launches
from ..backend import Backend, Program
from ..layout import address_of
from . import hardware, threads
from .image import entry_point

_KEPT_SCRATCH = 1 << 22


def discover() -> list[Backend]:
    return [Cpu()]


class HostBlock:
    __slots__ = ("_memory", "address", "stream")

    def __init__(self, nbytes: int) -> None:
        self._memory = np.empty(nbytes + SCRATCH_ALIGNMENT, np.uint8)
        self.address = (address_of(self._memory) + SCRATCH_ALIGNMENT - 1) & -SCRATCH_ALIGNMENT
        self.stream = 0


_Workspace = tuple[ctypes.c_uint32, int, HostBlock]


def _new_workspace() -> _Workspace:
    """A call's flag, its address, and scratch, whose pages cost nothing until used."""
    flag = ctypes.c_uint32()
    return flag, ctypes.addressof(flag), HostBlock(_KEPT_SCRATCH)


class Cpu(Backend):
    kind, index, dtypes = "cpu", 0, dtypes.ALL

    def __init__(self) -> None:
        self.targets, self.units = hardware.targets(), hardware.thread_count()
        self.name = system.processor_name()
        # Not one a thread: a signal handler or a finaliser may call in the middle of a call.
        self._idle: list[_Workspace] = []

    def allocate(self, nbytes: int, stream: int) -> HostBlock:
        return HostBlock(nbytes)

    def upload(self, address: int, host: np.ndarray[Any, Any], stream: int) -> None:
        ctypes.memmove(address, address_of(host), host.nbytes)

    def download(self, host: np.ndarray[Any, Any], address: int, stream: int) -> None:
        ctypes.memmove(address_of(host), address, host.nbytes)

    def synchronize(self) -> None:
        """Calls on the CPU finish before they return."""

    def bind(self, launches: Launches, watch: bool) -> Program:
        steps = []
        for launch in launches.launches:
            layout, gather, tail = launch.packing()
            function = entry_point(launches.module, launch.entry)
            steps.append((function, layout.pack, gather, tail, launch.tasks, launch.workers))
        idle, scratch_bytes = self._idle, launches.scratch_bytes

        def program(addresses: list[int], stream: int) -> int:
            try:
                workspace = idle.pop()
            except IndexError:
                workspace = _new_workspace()
            flag, flag_address, scratch = workspace
            if scratch_bytes > _KEPT_SCRATCH:
                scratch = HostBlock(scratch_bytes)
            flag.value = 0
            addresses += (scratch.address, flag_address)
            for function, pack, gather, tail, tasks, workers in steps:
                arguments = pack(*gather(addresses), tail)
                if workers > 1:
                    threads.share(function, arguments, tasks, workers)
                else:
                    function(arguments, 0, tasks, 0)
            raised = watch and flag.value
            idle.append(workspace)
            return raised

        return program
