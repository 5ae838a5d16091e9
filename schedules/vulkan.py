"""Vulkan: the GPU templates, within the limits that each class of device is checked for."""

from __future__ import annotations

from functools import partial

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


_MAX_ITERATIONS = 65_000
"""Mesa's lavapipe silently ends a thread's loops once they have run 65,535 times between them."""


def dialect(arch: str) -> GpuDialect:
    vulkan = partial(VulkanDialect, Target("vulkan"), max_iterations=_MAX_ITERATIONS)
    if arch == "subgroup32":
        return vulkan(warp=32, shared_bytes=48 * 1024, max_threads=1024)
    return vulkan(warp=1, shared_bytes=32 * 1024, max_threads=256)
