"""One pool of helper threads for the whole process.

They sleep when idle, and work under the affinity mask of the thread that they help.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from queue import SimpleQueue

from ... import system
from . import hardware
from .image import EntryPoint

_alone = ContextVar("alone", default=False)


class _Helpers:
    def __init__(self) -> None:
        self.jobs: SimpleQueue[tuple[set[int], Callable[[], None]]] = SimpleQueue()
        self._count, self._growing = 0, threading.Lock()

    def hire(self, count: int) -> int:
        """How many there are, up to `count`. At a thread limit or at exit there may be none."""
        if sys.is_finalizing():
            return 0
        if self._count < count and self._growing.acquire(blocking=False):
            try:
                while self._count < count:
                    threading.Thread(target=self._serve, name="tvmkern", daemon=True).start()
                    self._count += 1
            except RuntimeError:
                pass
            finally:
                self._growing.release()
        return min(self._count, count)

    def _serve(self) -> None:
        own = system.allowed_cpus()
        while True:
            cpus, job = self.jobs.get()
            with suppress(OSError):  # with a mask that it may not take, it sits the job out
                if cpus != own:
                    system.move_thread_to(cpus)
                    own = cpus
                job()


_helpers = _Helpers()
system.after_fork(_helpers.__init__)  # type: ignore[misc]


@contextmanager
def alone() -> Iterator[None]:
    """Run kernels on the calling thread only, for a scheduler that fills the cores itself."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def reserve(workers: int) -> None:
    """Have helpers ready for several threads that will each `share` their work."""
    _helpers.hire(min(workers, hardware.thread_count(system.allowed_cpus())) - 1)


def share(function: EntryPoint, arguments: bytes, tasks: int, workers: int) -> None:
    """Run the tasks on this thread and up to `workers - 1` helpers.

    Whoever is free takes the next range, so the caller never waits for a helper that has not begun.
    """
    cpus = system.allowed_cpus()
    helpers = 0 if _alone.get() else _helpers.hire(min(workers, hardware.thread_count(cpus)) - 1)
    if not helpers:
        function(arguments, 0, tasks, 0)
        return
    count = min(tasks, 4 * (helpers + 1))
    ranges = iter([(tasks * i // count, tasks * (i + 1) // count) for i in range(count)])

    def work(worker: int) -> None:
        for first, last in ranges:
            function(arguments, first, last, worker)

    def assist(worker: int, busy: threading.RLock) -> None:
        with busy:
            work(worker)

    locks = [threading.RLock() for _ in range(helpers)]
    try:
        for worker, busy in enumerate(locks, 1):
            _helpers.jobs.put((cpus, partial(assist, worker, busy)))
        work(0)
    finally:
        _outlast(ranges, locks)


def _outlast(ranges: Iterator[tuple[int, int]], locks: list[threading.RLock]) -> None:
    """Wait for the helpers even if interrupted: they write to memory that the caller holds."""
    try:
        list(ranges)
        for busy in locks:
            with busy:
                pass
    except BaseException:
        _outlast(ranges, locks)
        raise
