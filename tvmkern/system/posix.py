"""Linux and macOS."""

from __future__ import annotations

import ctypes
import mmap
import os
import platform
import re
import select
import shlex
import signal
import stat
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    from subprocess import Popen

assert sys.platform != "win32"

TARGET_SUFFIX = ""
"""What follows the instruction set in the names of this system's CPU targets."""
CUDA_DRIVER, NVRTC_12 = "libcuda.so.1", "libnvrtc.so.12"
NO_VULKAN_LOADER = "the Vulkan loader, libvulkan, was not found; install it (Debian: libvulkan1)"

# Processors

_ALL_CPUS = set(range(os.cpu_count() or 1))


def machine() -> str:
    """What this Python was built for: "x86-64", "aarch64", or one that has no kernels."""
    name = platform.machine()
    return {"x86_64": "x86-64", "amd64": "x86-64", "arm64": "aarch64"}.get(name, name)


def processor_name() -> str:
    info = Path("/proc/cpuinfo")
    if not info.exists():
        return platform.machine()
    with info.open() as file:  # reading every processor's entry is slow on large machines
        model = re.search(r"model name\s*: (.*)", file.read(1024))
    return model[1].strip() if model else platform.machine()


def allowed_cpus() -> set[int]:
    """The calling thread's affinity mask. macOS has none."""
    return os.sched_getaffinity(0) if sys.platform == "linux" else _ALL_CPUS


def move_thread_to(cpus: set[int]) -> None:
    """Give the calling thread what `allowed_cpus` gave another."""
    if sys.platform == "linux":
        os.sched_setaffinity(0, cpus)


# Executable memory


@cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_ssize_t
    return libc


def kernel_imports() -> list[Any]:
    """The C functions that a CPU module may call, in the order of its slots."""
    return [_libc().memset, _libc().memcpy, _libc().memmove]


def map_executable(code: bytes) -> int:
    """The address of a copy that starts on a page, and may be run but not written to."""
    size = ctypes.c_size_t(len(code))
    writable, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANON
    address: int = _libc().mmap(None, size, writable, flags, -1, ctypes.c_long(0))
    if address == -1:
        raise MemoryError("no memory is left to load a CPU module")
    ctypes.memmove(address, code, len(code))
    if _libc().mprotect(ctypes.c_void_p(address), size, mmap.PROT_READ | mmap.PROT_EXEC):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return address


# Processes

APART_FROM_TERMINAL: dict[str, Any] = {"start_new_session": True}
"""The options of `Popen` for a child that Ctrl-C does not reach."""


def after_fork(callback: Callable[[], object]) -> None:
    """Have it called in every forked child."""
    os.register_at_fork(after_in_child=callback)


def kill(process: Popen[bytes]) -> None:
    """End a child that is `APART_FROM_TERMINAL`, and any tool that it is running."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def wait_for_pipe(pipe: IO[Any], seconds: float | None = None) -> bool:
    """Whether it had data, or its end, in time. Ctrl-C interrupts the wait."""
    return bool(select.select([pipe], [], [], seconds)[0])


def command_line(words: Iterable[str]) -> str:
    """Quoted for the user's shell."""
    return shlex.join(words)


# Files

REPLACES_OPEN_FILES = True


def others_can_write(status: os.stat_result) -> bool:
    """Whether anyone but this user and root could have written a file."""
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return status.st_uid not in (os.geteuid(), 0) or bool(is_shared)


def replace(path: Path, by: Path, mode: int | None) -> None:
    """In one step. Without a `mode`, the new file gets the permissions of the old."""
    with suppress(FileNotFoundError):
        by.chmod(mode or path.stat().st_mode)
    by.replace(path)
