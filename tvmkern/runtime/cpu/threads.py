"""One pool of helper threads for the whole process. They sleep when idle and are never pinned."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from queue import SimpleQueue

from .image import EntryPoint

_alone = ContextVar("alone", default=False)


class _Helpers:
    def __init__(self) -> None:
        self.jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._count, self._growing = 0, threading.Lock()

    def grow(self, count: int) -> None:
        with self._growing:
            while self._count < count:
                try:
                    threading.Thread(target=self._serve, name="tvmkern", daemon=True).start()
                except RuntimeError:  # at a thread limit, or at exit: the caller does the work
                    return
                self._count += 1

    def _serve(self) -> None:
        while True:
            self.jobs.get()()


_helpers = _Helpers()
os.register_at_fork(after_in_child=_helpers.__init__)  # type: ignore[misc]


@contextmanager
def alone() -> Iterator[None]:
    """Run kernels on the calling thread only, for a scheduler that fills the cores itself."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def share(function: EntryPoint, arguments: bytes, tasks: int, workers: int) -> None:
    """Run the tasks on this thread and up to `workers - 1` helpers.

    Whoever is free takes the next range, so the caller never waits for a helper that has not begun.
    """
    if _alone.get():
        function(arguments, 0, tasks, 0)
        return
    count = min(tasks, 4 * workers)
    ranges = iter([(tasks * i // count, tasks * (i + 1) // count) for i in range(count)])

    def work(worker: int) -> None:
        for first, last in ranges:
            function(arguments, first, last, worker)

    def assist(worker: int, busy: threading.RLock) -> None:
        with busy:
            work(worker)

    locks = [threading.RLock() for _ in range(1, workers)]
    _helpers.grow(len(locks))
    try:
        for worker, busy in enumerate(locks, 1):
            _helpers.jobs.put(partial(assist, worker, busy))
        work(0)
    finally:
        _outlast(ranges, locks)


def _outlast(ranges: Iterator[tuple[int, int]], locks: list[threading.RLock]) -> None:
    """Wait for the helpers even if interrupted: they write to memory that the caller keeps alive."""
    try:
        list(ranges)
        for busy in locks:
            with busy:
                pass
    except BaseException:
        _outlast(ranges, locks)
        raise
