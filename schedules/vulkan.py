"""Vulkan: the GPU templates, within the limits that each class of device is checked for."""

from __future__ import annotations

from tvm.target import Target

from .gpu import FAMILIES
from .gpu.workgroup import GpuDialect

__all__ = ["FAMILIES", "dialect"]


def dialect(arch: str) -> GpuDialect:
    if arch == "subgroup32":
        return GpuDialect(Target("vulkan"), warp=32, shared_bytes=48 * 1024, max_threads=1024)
    return GpuDialect(Target("vulkan"), warp=1, shared_bytes=32 * 1024, max_threads=256)
