"""Which instruction sets this processor and its operating system support, and how many threads."""

from __future__ import annotations

import os

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

from ... import system
from ..._errors import DeviceError
from ...store.targets import Target

_X86_LEVELS = {
    "x86-64-v2": ("SSE3", "SSSE3", "SSE41", "SSE42", "POPCNT"),
    "x86-64-v3": ("AVX", "AVX2", "FMA3", "F16C", "BMI", "BMI2", "LZCNT", "MOVBE"),
    "x86-64-v4": ("AVX512F", "AVX512CD", "AVX512BW", "AVX512DQ", "AVX512VL"),
}


def targets() -> tuple[Target, ...]:
    machine = system.machine()
    if machine == "aarch64":
        return (Target("cpu", "aarch64"),)
    if machine != "x86-64":
        raise DeviceError(
            f"there are no CPU kernels for {machine}; use a Python for x86-64, "
            "or on Linux and macOS one for 64-bit Arm"
        )
    found: list[Target] = []
    for level, features in _X86_LEVELS.items():
        # Older NumPy releases do not report the scalar extensions that come with AVX2.
        if not all(__cpu_features__.get(feature, True) for feature in features):
            break
        found.insert(0, Target("cpu", level + system.TARGET_SUFFIX))
    if not found:
        raise DeviceError("this processor lacks SSE4.2; CPU kernels need x86-64-v2 or later")
    return tuple(found)


def thread_count(cpus: set[int] | None = None) -> int:
    setting = os.environ.get("TVMKERN_NUM_THREADS", "").strip()
    if not setting:
        return len(cpus or system.allowed_cpus())
    if not setting.isdecimal() or not 1 <= int(setting) <= 4096:
        raise ValueError(
            f"TVMKERN_NUM_THREADS must be a whole number from 1 to 4096, not {setting!r}"
        )
    return int(setting)
