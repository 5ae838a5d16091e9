"""What the runtime asks of each kind of device."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from ..store.module import Launches
from ..store.targets import Target

Program = Callable[[list[int], int], bool]
"""Takes the operands' addresses, in a list it may extend, and a stream; tells if the flag rose."""


class Block(Protocol):
    """Device memory, aligned to 16 bytes or more, that is freed when nothing refers to it.

    It may be dropped while launches that use it are still queued on its stream.
    """

    address: int
    stream: int


class Backend(ABC):
    """One device. Its package has `discover() -> list[Backend]`, which raises a `DeviceError`
    that gives the cause and the cure when it finds none.

    Work is queued in order on a stream. Only CUDA has more than stream 0.
    """

    kind: str
    index: int
    name: str
    targets: tuple[Target, ...]
    """What it can run, best first."""
    dtypes: tuple[str, ...]
    units: int
    """Threads on a CPU, multiprocessors (or an estimate) on a GPU."""
    is_software = False
    """A GPU interface that the CPU emulates."""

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
        kernels and reads the flag; otherwise it returns False, and need not wait.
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

    def current_stream(self) -> int:
        """The stream for an operation on a `tk.Array`."""
        return 0
