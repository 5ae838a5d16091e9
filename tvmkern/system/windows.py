"""Windows. `posix.py` says what each name is for."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import _winapi
import ctypes
import math
import msvcrt
import os
import re
import sysconfig
import time
import winreg
from collections.abc import Callable, Iterable
from contextlib import suppress
from ctypes import byref, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    from subprocess import Popen

TARGET_SUFFIX = "-windows"
CUDA_DRIVER, NVRTC_12 = "nvcuda.dll", "nvrtc64_120_0.dll"
NO_VULKAN_LOADER = "the Vulkan loader, vulkan-1.dll, was not found; install your GPU's driver"

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.VirtualAlloc.restype = c_void_p
_THIS_PROCESS = c_void_p(-1)
_POLL_SECONDS = 0.005

# Processors

_ALL_CPUS = set(range(os.cpu_count() or 1))


def machine() -> str:
    """Not `platform.machine()`, which is "AMD64" for a 32-bit Python too, and starts a shell."""
    name = sysconfig.get_platform()
    return "x86-64" if name == "win-amd64" else name


def processor_name() -> str:
    first = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
    with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, first) as key:
        return str(winreg.QueryValueEx(key, "ProcessorNameString")[0]).strip()
    return machine()


def allowed_cpus() -> set[int]:
    """The process's affinity mask. One that spans several groups of 64 processors has none."""
    mask, whole_machine = c_size_t(), c_size_t()
    _kernel32.GetProcessAffinityMask(_THIS_PROCESS, byref(mask), byref(whole_machine))
    return {cpu for cpu in range(mask.value.bit_length()) if mask.value >> cpu & 1} or _ALL_CPUS


def move_thread_to(cpus: set[int]) -> None:
    """Windows itself holds every thread to the process's mask."""


# Executable memory

_MEM_COMMIT, _MEM_RESERVE = 0x1000, 0x2000
_PAGE_READWRITE, _PAGE_EXECUTE_READ = 0x04, 0x20


def kernel_imports() -> list[Any]:
    """Python's own `memmove` serves as `memcpy` too."""
    return [ctypes.memset, ctypes.memmove, ctypes.memmove, ctypes.WinDLL("ntdll")["__chkstk"]]


def map_executable(code: bytes) -> int:
    size = c_size_t(len(code))
    address: int = _kernel32.VirtualAlloc(None, size, _MEM_COMMIT | _MEM_RESERVE, _PAGE_READWRITE)
    if not address:
        raise MemoryError("no memory is left to load a CPU module")
    ctypes.memmove(address, code, len(code))
    if not _kernel32.VirtualProtect(c_void_p(address), size, _PAGE_EXECUTE_READ, byref(c_uint32())):
        raise ctypes.WinError(ctypes.get_last_error())
    _kernel32.FlushInstructionCache(_THIS_PROCESS, c_void_p(address), size)
    return address


# Processes

APART_FROM_TERMINAL: dict[str, Any] = {
    "creationflags": _winapi.CREATE_NEW_PROCESS_GROUP | _winapi.CREATE_NO_WINDOW
}
"""Nor does a program with no console, such as an instrument's, get one opened for the child."""


def after_fork(callback: Callable[[], object]) -> None:
    """Windows has no fork."""


def kill(process: Popen[bytes]) -> None:
    """A tool that the child is running is left to finish."""
    process.kill()


def wait_for_pipe(pipe: IO[Any], seconds: float | None = None) -> bool:
    """It polls, since `select` takes only sockets, and Ctrl-C interrupts a sleep but not a read."""
    handle = msvcrt.get_osfhandle(pipe.fileno())
    deadline = math.inf if seconds is None else time.monotonic() + seconds
    with suppress(BrokenPipeError):
        while not _winapi.PeekNamedPipe(handle)[0]:
            if time.monotonic() >= deadline:
                return False
            time.sleep(_POLL_SECONDS)
    return True


def command_line(words: Iterable[str]) -> str:
    """For cmd and PowerShell alike. No path holds a double quote."""
    return " ".join(word if re.fullmatch(r"[\w.:/\\-]+", word) else f'"{word}"' for word in words)


# Files

REPLACES_OPEN_FILES = False
_REPLACE_SECONDS = 3


def others_can_write(status: os.stat_result) -> bool:
    """A status tells nothing of that here: the access list of the cache's folder decides it."""
    return False


def replace(path: Path, by: Path, mode: int | None) -> None:
    """An open file cannot be replaced, so this outwaits a reader or a virus scanner.

    The new file has the permissions that its folder hands down.
    """
    deadline = time.monotonic() + _REPLACE_SECONDS
    while True:
        try:
            by.replace(path)
            return
        except PermissionError:
            if time.monotonic() > deadline:
                raise PermissionError("it is open in a program, or read-only") from None
            time.sleep(_POLL_SECONDS)
