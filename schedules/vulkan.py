"""Vulkan: the GPU templates, within the limits that each class of device is checked for."""

from __future__ import annotations

from tvm.target import Target

from .builder import halves
from .builder.kernel import KernelBuilder
from .builder.values import Expr
from .gpu import FAMILIES
from .gpu.workgroup import GpuDialect

__all__ = ["FAMILIES", "dialect"]


class VulkanDialect(GpuDialect):
    def to_float16(self, k: KernelBuilder, value: Expr) -> Expr:
        """In integer arithmetic, since a driver's own conversion may round towards zero."""
        return halves.to_float16(k, value)


def dialect(arch: str) -> GpuDialect:
    if arch == "subgroup32":
        return VulkanDialect(Target("vulkan"), warp=32, shared_bytes=48 * 1024, max_threads=1024)
    return VulkanDialect(Target("vulkan"), warp=1, shared_bytes=32 * 1024, max_threads=256)
