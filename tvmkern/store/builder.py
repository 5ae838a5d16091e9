"""Asking a compiler subprocess for modules, so that this process never imports TVM."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

from .. import system
from .._errors import KernelNotBuiltError
from .cache import Spec
from .files import cache_folder
from .module import Module
from .targets import Target

REPLY = "tvmkern reply: "
"""Tells the compiler's answer from whatever else it, or a library in it, prints."""

_INTERRUPT_SECONDS = 0.1
"""On Windows, Ctrl-C takes effect only between two waits for a thread."""

_Reply = dict[str, str | None]


class Notice(NamedTuple):
    """A line for standard error, if the compiler has not answered after so many seconds."""

    text: str
    seconds: float


class Builder:
    """One compiler process, started on demand. It ends when idle, and when this process does."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self._is_busy = threading.RLock(), False

    def toolchain(self, target: Target) -> str | None:
        """The `Module.toolchain` that it would build with. Raises if it cannot build at all."""
        reply = self._request({"target": target})
        if "error" in reply:
            raise KernelNotBuiltError(f"cannot build for {target}: {reply['error']}")
        return reply["toolchain"]

    def build(self, spec: Spec, notice: Notice | None = None) -> None:
        """Put the module in the cache, unless another process has done so first."""
        reply = self._request({**spec._asdict(), "cache": str(cache_folder())}, notice)
        if "error" in reply:
            subject = f"{spec.kernel} for {spec.target}"
            raise KernelNotBuiltError(f"cannot build {subject}: {reply['error']}")

    def _request(self, request: dict[str, Any], notice: Notice | None = None) -> _Reply:
        with self._lock:
            if self._is_busy:  # a signal handler or a finaliser has interrupted this very thread
                with closing(Builder()) as spare:
                    return spare._request(request, notice)
            reply = None
            try:
                self._is_busy = True
                reply = self._ask(json.dumps(request).encode() + b"\n", notice)
                return reply
            finally:
                # An unread reply would be taken for the next request's. After an error, a new
                # process finds any tool that has been installed since.
                if reply is None or "error" in reply:
                    self.close()
                self._is_busy = False

    def _ask(self, request: bytes, notice: Notice | None) -> _Reply:
        if self._process and self._process.poll() is not None:
            self.close()
        was_running = self._process is not None
        process = self._process = self._process or _start()
        assert process.stdin
        assert process.stdout
        with suppress(OSError):  # it has ended, and what it printed says why
            process.stdin.write(request)
        if notice and not system.wait_for_pipe(process.stdout, notice.seconds):
            print(notice.text, file=sys.stderr, flush=True)
        last = "no message"
        while system.wait_for_pipe(process.stdout) and (line := process.stdout.readline()):
            printed, _, reply = line.decode(errors="replace").strip().partition(REPLY)
            if reply:
                return json.loads(reply)  # type: ignore[no-any-return]
            last = printed or last
            if os.environ.get("TVMKERN_DEBUG"):
                print(printed, file=sys.stderr)
        status = process.wait()
        self.close()
        if was_running and status == 0:  # it ended for being idle just as it was asked
            return self._ask(request, notice)
        ending = f"the compiler ended with status {status} ({last})"
        return {"error": f"{ending}; TVMKERN_DEBUG=1 shows its output"}

    def kill(self) -> None:
        """End the compiler. Any thread may call this."""
        if (process := self._process) and process.poll() is None:
            system.kill(process)

    def close(self) -> None:
        self.kill()
        process, self._process = self._process, None
        if process:
            with process:  # closes the pipes, and waits
                pass

    def forget(self) -> None:
        """In a forked child, leave the parent's process to the parent."""
        self._lock, self._is_busy = threading.RLock(), False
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
        **system.APART_FROM_TERMINAL,  # Ctrl-C is for the caller to act on, or not
    )


def lacking(specs: Iterable[Spec], held: Callable[[Spec], Module | None]) -> list[Spec]:
    """Those for which `held` gives no module, or one from another NVRTC than is installed now."""

    @cache
    def toolchain(target: Target) -> str | None:
        with closing(Builder()) as builder, suppress(KernelNotBuiltError):
            return builder.toolchain(target)
        return None

    def is_lacking(spec: Spec) -> bool:
        if (module := held(spec)) is None:
            return True
        return bool(module.toolchain) and toolchain(spec.target) not in (None, module.toolchain)

    return list(filter(is_lacking, specs))


def build_all(specs: Sequence[Spec], jobs: int) -> int:
    """Build those that the cache lacks, with a progress bar. Tells how many that was."""
    missing = lacking(specs, Spec.cached)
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
        futures = [pool.submit(build, spec) for spec in missing]
        for future in tqdm(futures, unit="module", leave=False, disable=None):
            while wait([future], _INTERRUPT_SECONDS).not_done:
                pass
            future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for builder in builders:
            builder.kill()
        pool.shutdown()
        for builder in builders:
            builder.close()
    return len(missing)
