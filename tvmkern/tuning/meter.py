"""Measurements made in a process that can be replaced, and kept so that a search can resume."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import system
from ..language.kernel import Kernel
from .workloads import Origin, Workload

PATIENCE_SECONDS = 60


class Meter:
    def __init__(
        self, device: str, journal: Path, origins: Mapping[Kernel, Origin] | None = None
    ) -> None:
        """A kernel with no origin is timed through an operation that launches it."""
        self._device, self._journal, self._origins = device, journal, origins or {}
        self._process: subprocess.Popen[bytes] | None = None
        self._known: dict[str, dict[str, Any]] = {}
        for line in journal.read_bytes().splitlines() if journal.exists() else ():
            with suppress(ValueError):  # a line that an interruption cut short
                self._known |= json.loads(line)

    def knows(self, workload: Workload, candidate: Path, attempt: int = 0) -> bool:
        return _key(workload, candidate, attempt) in self._known

    def measure(
        self, kernel: Kernel, workload: Workload, default: Path, candidate: Path, attempt: int = 0
    ) -> dict[str, Any]:
        """`{"regime", "seconds"}`, or `{"problem"}` for a candidate that cannot be used."""
        key = _key(workload, candidate, attempt)
        if key not in self._known:
            request: dict[str, Any] = {
                "device": self._device,
                "kernel": kernel,
                "workload": workload,
            }
            request["origin"] = self._origins.get(kernel)
            reply = self._ask({**request, "default": str(default), "candidate": str(candidate)})
            if candidate == default and "problem" in reply and reply["problem"] != "another regime":
                raise ValueError(
                    f"cannot time {kernel} on shape {workload.shape}: {reply['problem']}"
                )
            self._known[key] = reply
            with self._journal.open("a") as file:
                print("\n" + json.dumps({key: reply}), end="", file=file)
        return self._known[key]

    def _ask(self, request: dict[str, Any]) -> dict[str, Any]:
        if self._process is None:
            path = [*sys.path, str(Path(__file__).parents[2])]
            start = (
                f"import sys; sys.path[:] = {path!r}; import tvmkern.tuning.trial as t; t.main()"
            )
            self._process = subprocess.Popen(
                [sys.executable, "-c", start],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                **system.APART_FROM_TERMINAL,  # or Ctrl-C could go down as a candidate's crash
            )
        assert self._process and self._process.stdin and self._process.stdout
        with suppress(OSError):  # it has ended
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
        answered = system.wait_for_pipe(self._process.stdout, PATIENCE_SECONDS)
        line = self._process.stdout.readline() if answered else b""
        reply: dict[str, Any] = (
            json.loads(line)
            if line
            else {"problem": "crashed" if answered else "hung", "fatal": True}
        )
        if reply.pop("fatal", False):
            self.close()
        return reply

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with process:
                process.kill()

    def finish(self) -> None:
        """The search is complete, so the next one starts afresh."""
        self._journal.unlink(missing_ok=True)


def _key(workload: Workload, candidate: Path, attempt: int) -> str:
    """A module's file name holds the key over its sources and parameters."""
    return json.dumps([candidate.name, workload, attempt])
