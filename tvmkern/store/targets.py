"""What modules are built for: a kind of device and one of its architectures."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..language import dtypes

_ARCHITECTURES = {
    "cpu": r"x86-64-v[234]|aarch64",
    "cuda": r"sm_\d{2,3}",
    "vulkan": r"portable|subgroup32",
    "metal": r"arm64",
}
_UNIVERSAL = {"vulkan": "portable", "metal": "arm64"}
_EXAMPLES = (
    "cpu:x86-64-v2, cpu:x86-64-v3, cpu:x86-64-v4, cpu:aarch64, cuda:sm_90, "
    "vulkan, vulkan:subgroup32 or metal"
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
