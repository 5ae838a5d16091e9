"""What the runtime asks of each kind of device."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Protocol

import numpy as np

from ..store.module import Launches
from ..store.targets import Target

Program = Callable[[list[int], int], int]
"""Takes the operands' addresses, in a list it may extend, and a stream; gives the flag."""

SIDE_STREAMS = 3
"""One piece of a host array is uploaded while a second is computed and a third downloaded."""
side_stream = ContextVar("side_stream", default=0)
"""Which of them this thread works on, from 1; or 0 for none."""


class Block(Protocol):
    """Device memory, aligned to 16 bytes or more, that is freed when nothing refers to it.

    It may be dropped while launches that use it are still queued on its stream.
    """

    address: int
    stream: int


class Backend(ABC):
    """One device. Its package has `discover() -> list[Backend]`, which raises a `DeviceError`
    that gives the cause and the cure when it finds none.

    Work is queued in order on a stream. CUDA has the caller's, and both it and Vulkan have side
    streams; other devices have only stream 0.
    """

    kind: str
    index: int
    name: str
    targets: tuple[Target, ...]
    """What it can run, best first."""
    dtypes: tuple[str, ...]
    units: int
    """Threads on a CPU, multiprocessors (or an estimate) on a GPU."""
    capacity: int
    """A GPU's memory, in bytes."""
    is_software = False
    """A GPU interface that the CPU emulates."""
    overlaps_copies = False
    """Whether a side stream's copies run at the same time as another's kernels and copies."""

    def __str__(self) -> str:
        return self.kind if self.kind == "cpu" else f"{self.kind}:{self.index}"

    @abstractmethod
    def allocate(self, nbytes: int, stream: int) -> Block:
        """Raises `MemoryError` if there is none left."""

    @abstractmethod
    def upload(self, address: int, host: np.ndarray[Any, Any], stream: int) -> None:
        """From a flat array of bytes, which may be changed once this returns."""

    @abstractmethod
    def download(self, host: np.ndarray[Any, Any], address: int, stream: int) -> None:
        """Into a flat array of bytes, after the work queued so far."""

    @abstractmethod
    def bind(self, launches: Launches, watch: bool) -> Program:
        """Ready the launches to be run many times, from any thread.

        The program supplies the scratch memory and the flag itself. With `watch` it waits for its
        kernels and reads the flag; otherwise it returns 0, and need not wait.
        """

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for the work queued on every stream."""

    def obstacle(self, target: Target, toolchain: str | None) -> str | None:
        """Why it cannot run modules for one of its targets from that toolchain, and the cure."""
        return None

    def keep_alive(self, owner: object, stream: int) -> None:
        """Hold a reference until the work queued so far on the stream has ended."""
        self.synchronize()

    def constant(self, host: np.ndarray[Any, Any], stream: int) -> Block:
        """New memory that holds a flat array of bytes by the time this returns."""
        block = self.allocate(host.nbytes, stream)
        self.upload(block.address, host, stream)
        return block

    def is_capturing(self, stream: int) -> bool:
        """Whether work on the stream is recorded into a CUDA graph, and not run."""
        return False

    def keep_for_replays(self, owner: object, stream: int) -> bool:
        """If a graph captures the stream, hold a reference while that lasts, and say so."""
        return False

    def outside_captures(self) -> Callable[[int, int], Block]:
        """What `allocate` comes to on stream 0. Small calls gain by going straight there."""
        return self.allocate

    def current_stream(self) -> int:
        """The stream for an operation on a `tk.Array`."""
        return 0
