"""Asking a compiler subprocess for modules, so that this process never imports TVM."""

from __future__ import annotations

import json
import os
import signal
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

REPLY = "tvmkern reply: "
"""Tells the compiler's answer from whatever else it, or a library in it, prints."""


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
                problem = self._ask(request)
            except BaseException:  # its reply would be taken for the next request's
                self.close()
                raise
        if problem:
            raise KernelNotBuiltError(f"cannot build {spec.kernel} for {spec.target}: {problem}")

    def _ask(self, request: bytes) -> str | None:
        """What went wrong."""
        if self._process and self._process.poll() is not None:
            self.close()
        was_running = self._process is not None
        process = self._process = self._process or _start()
        assert process.stdin
        assert process.stdout
        with suppress(BrokenPipeError):
            process.stdin.write(request)
        last = "no message"
        for line in process.stdout:
            printed, _, reply = line.decode(errors="replace").strip().partition(REPLY)
            if reply:
                return json.loads(reply)["error"]  # type: ignore[no-any-return]
            last = printed or last
            if os.environ.get("TVMKERN_DEBUG"):
                print(printed, file=sys.stderr)
        status = process.wait()
        self.close()
        if was_running and status == 0:  # it ended for being idle just as it was asked
            return self._ask(request)
        return f"the compiler ended with status {status} ({last}); TVMKERN_DEBUG=1 shows its output"

    def kill(self) -> None:
        """End the compiler and any tool that it is running. Any thread may call this."""
        if (process := self._process) and process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        process, self._process = self._process, None
        if process:
            with process:  # closes the pipes, and waits
                pass

    def forget(self) -> None:
        """In a forked child, leave the parent's process to the parent."""
        self._lock = threading.Lock()
        if self._process:
            self._process.returncode = 0
        self.close()


def _start() -> subprocess.Popen[bytes]:
    """With this process's import path, and this very copy of the package on it."""
    path, root = [str(each) for each in sys.path if each], str(Path(__file__).parents[2])
    path = path if root in path else [root, *path]
    code = f"import sys; sys.path[:] = {path!r}; import tvmkern.compiler.serve as s; s.main()"
    return subprocess.Popen(
        [sys.executable, "-W", "ignore", "-c", code],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        bufsize=0,
        start_new_session=True,  # Ctrl-C is for the caller to act on, or not
    )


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
        done = pool.map(build, missing)
        for _ in tqdm(done, total=len(missing), unit="module", leave=False, disable=None):
            pass
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for builder in builders:
            builder.kill()
        pool.shutdown()
        for builder in builders:
            builder.close()
    return len(missing)
