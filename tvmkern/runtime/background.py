"""A thread for clean-up that must not hold the caller up, or may not run in a finaliser."""

from __future__ import annotations

import atexit
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from .._errors import DeviceError


class Background:
    """Runs jobs in order. It ends at exit, before the drivers that its jobs call are unloaded."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="tvmkern-cleanup", daemon=True)
        self.is_ending = threading.Event()

    def start(self) -> bool:
        """Whether it runs. At a thread limit or at exit it may not."""
        if self._thread.ident is None:
            with suppress(RuntimeError):
                self._thread.start()
                atexit.register(self._end)
        return self._thread.is_alive()

    def submit(self, job: Callable[[], None]) -> None:
        """This takes no lock, so a finaliser may call it."""
        self._jobs.put(job)

    def _serve(self) -> None:
        while job := self._jobs.get():
            with suppress(DeviceError):  # the caller's own next call reports a failed device
                job()
            del job

    def _end(self) -> None:
        if self._thread.is_alive():
            self.is_ending.set()
            self._jobs.put(None)
            self._thread.join()
