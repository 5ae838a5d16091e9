"""Vulkan: the GPU templates, within the limits that each class of device is checked for."""

from __future__ import annotations

from tvm.target import Target

from . import halves
from .gpu import FAMILIES
from .gpu.workgroup import GpuDialect
from .kernel import Kernel
from .values import Expr

__all__ = ["FAMILIES", "dialect"]


class VulkanDialect(GpuDialect):
    def to_float16(self, k: Kernel, value: Expr) -> Expr:
        """In integer arithmetic, since a driver's own conversion may round towards zero."""
        return halves.to_float16(k, value)


def dialect(arch: str) -> GpuDialect:
    if arch == "subgroup32":
        return VulkanDialect(Target("vulkan"), warp=32, shared_bytes=48 * 1024, max_threads=1024)
    return VulkanDialect(Target("vulkan"), warp=1, shared_bytes=32 * 1024, max_threads=256)
