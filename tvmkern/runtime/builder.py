"""Asking a compiler subprocess for modules, so that this process never imports TVM."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from .._errors import KernelNotBuiltError
from .cache import Spec
from .files import cache_folder


class Builder:
    """One compiler process, started on demand. It ends when idle, and when this process does."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def build(self, spec: Spec) -> None:
        """Put the module in the cache, unless another process has done so first."""
        request = json.dumps({"spec": spec, "cache": str(cache_folder())}).encode() + b"\n"
        with self._lock:
            try:
                # A process that was already running may have just ended for being idle.
                reply = (self._process and self._ask(request)) or self._ask(request)
            except BaseException:
                self.close()
                raise
        problem = json.loads(reply)["error"] if reply else "the compiler process crashed"
        if problem:
            raise KernelNotBuiltError(f"cannot build {spec.kernel} for {spec.target}: {problem}")

    def _ask(self, request: bytes) -> bytes:
        if self._process is None:
            start = f"import sys; sys.path[:] = {_import_path()!r}; import tvmkern.compiler.serve as s; s.main()"
            self._process = subprocess.Popen(
                [sys.executable, "-c", start],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if os.environ.get("TVMKERN_DEBUG") else subprocess.DEVNULL,
                bufsize=0,
            )
        assert self._process.stdin
        assert self._process.stdout
        with suppress(BrokenPipeError):
            if self._process.poll() is None:
                self._process.stdin.write(request)
        reply = self._process.stdout.readline()
        if not reply:
            self.close()
        return reply

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with process:
                process.kill()

    def forget(self) -> None:
        """In a forked child, leave the parent's process to the parent."""
        process, self._process, self._lock = self._process, None, threading.Lock()
        if process:
            with process:  # closes this side's pipes; there is no such child here to wait for
                pass


def build_all(specs: Sequence[Spec], jobs: int) -> int:
    """Build those that are not in the cache, with a progress bar. Tells how many that was."""
    missing = [spec for spec in specs if not spec.cached()]
    if not missing:
        return 0
    from tqdm import tqdm

    builders = [Builder() for _ in range(min(jobs, len(missing)))]
    free: SimpleQueue[Builder] = SimpleQueue()
    for builder in builders:
        free.put(builder)

    def build(spec: Spec) -> None:
        builder = free.get()
        try:
            builder.build(spec)
        finally:
            free.put(builder)

    pool = ThreadPoolExecutor(len(builders))
    try:
        for _ in tqdm(
            pool.map(build, missing), total=len(missing), unit="module", leave=False, disable=None
        ):
            pass
    finally:
        pool.shutdown(cancel_futures=True)
        for builder in builders:
            builder.close()
    return len(missing)


def _import_path() -> list[str]:
    """This process's, with this very copy of the package in reach."""
    return [*filter(None, map(str, sys.path)), str(Path(__file__).parents[2])]
