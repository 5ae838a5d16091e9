"""What modules are built for: a kind of device and one of its architectures."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..language import dtypes

_ARCHITECTURES = {
    "cpu": r"x86-64-v[234](-windows)?|aarch64",
    "cuda": r"sm_\d{2,3}",
    "vulkan": r"portable|subgroup32",
    "metal": r"arm64",
}
_WINDOWS = "-windows"
_SYSTEMS = {
    "cpu": ("Linux", "macOS"),
    "cuda": ("Linux", "Windows"),
    "vulkan": ("Linux", "macOS", "Windows"),
    "metal": ("macOS",),
}
_UNIVERSAL = {"vulkan": "portable", "metal": "arm64"}
_EXAMPLES = (
    "cpu:x86-64-v2, cpu:x86-64-v3, cpu:x86-64-v4, cpu:x86-64-v3-windows, cpu:aarch64, "
    "cuda:sm_90, vulkan, vulkan:subgroup32 or metal"
)


class Target(NamedTuple):
    kind: str
    arch: str

    def __str__(self) -> str:
        return f"{self.kind}:{self.arch}"

    @property
    def folder(self) -> str:
        return f"{self.kind}-{self.arch}"

    @property
    def is_for_windows(self) -> bool:
        """Whether it is a CPU's, with the calling convention and stack probes of Windows."""
        return self.arch.endswith(_WINDOWS)

    @property
    def hardware(self) -> Target:
        """Without its system. Schedules and tuning logs depend on no more than this."""
        return self._replace(arch=self.arch.removesuffix(_WINDOWS))

    @property
    def systems(self) -> tuple[str, ...]:
        """The operating systems that its modules serve."""
        return ("Windows",) if self.is_for_windows else _SYSTEMS[self.kind]

    @property
    def dtypes(self) -> tuple[str, ...]:
        return tuple(t for t in dtypes.ALL if (self.kind, t) != ("metal", "float64"))

    @staticmethod
    def parse(text: str) -> Target:
        """`KIND:ARCH`, or a kind alone where one architecture runs on all its devices."""
        kind, _, arch = text.partition(":")
        arch = arch or _UNIVERSAL.get(kind, "")
        if kind not in _ARCHITECTURES or not re.fullmatch(_ARCHITECTURES[kind], arch):
            raise ValueError(f"unknown target {text!r}; use {_EXAMPLES}")
        return Target(kind, arch)
