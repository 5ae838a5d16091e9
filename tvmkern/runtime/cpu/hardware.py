"""Which instruction sets this processor and its operating system support, and how many threads."""

from __future__ import annotations

import os
import platform
import re
import sys
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

from ..._errors import DeviceError
from ...store.targets import Target

_ALL_CPUS = set(range(os.cpu_count() or 1))
_X86_LEVELS = {
    "x86-64-v2": ("SSE3", "SSSE3", "SSE41", "SSE42", "POPCNT"),
    "x86-64-v3": ("AVX", "AVX2", "FMA3", "F16C", "BMI", "BMI2", "LZCNT", "MOVBE"),
    "x86-64-v4": ("AVX512F", "AVX512CD", "AVX512BW", "AVX512DQ", "AVX512VL"),
}


def targets() -> tuple[Target, ...]:
    machine = platform.machine()
    if os.name != "posix" or machine not in ("x86_64", "amd64", "aarch64", "arm64"):
        raise DeviceError(
            f"there are no CPU kernels for {platform.system()} on {machine}; "
            "use Linux (WSL too) or macOS, on x86-64 or 64-bit Arm"
        )
    if machine in ("aarch64", "arm64"):
        return (Target("cpu", "aarch64"),)
    found: list[Target] = []
    for level, features in _X86_LEVELS.items():
        # Older NumPy releases do not report the scalar extensions that come with AVX2.
        if not all(__cpu_features__.get(feature, True) for feature in features):
            break
        found.insert(0, Target("cpu", level))
    if not found:
        raise DeviceError("this processor lacks SSE4.2; CPU kernels need x86-64-v2 or later")
    return tuple(found)


def allowed_cpus() -> set[int]:
    """The calling thread's affinity mask. macOS has none."""
    return os.sched_getaffinity(0) if sys.platform == "linux" else _ALL_CPUS


def thread_count(cpus: set[int] | None = None) -> int:
    setting = os.environ.get("TVMKERN_NUM_THREADS", "").strip()
    if not setting:
        return len(cpus or allowed_cpus())
    if not setting.isdecimal() or not 1 <= int(setting) <= 4096:
        raise ValueError(
            f"TVMKERN_NUM_THREADS must be a whole number from 1 to 4096, not {setting!r}"
        )
    return int(setting)


def name() -> str:
    info = Path("/proc/cpuinfo")
    if not info.exists():
        return platform.machine()
    with info.open() as file:  # reading every processor's entry is slow on large machines
        model = re.search(r"model name\s*: (.*)", file.read(1024))
    return model[1].strip() if model else platform.machine()
