"""Vulkan: the GPU templates, within the limits that each class of device is checked for."""

from __future__ import annotations

from functools import partial

from tvm import tirx
from tvm.target import Target

from .builder import halves
from .builder.kernel import KernelBuilder
from .builder.values import Expr, dtype_of, select
from .gpu import FAMILIES, fused, radix
from .gpu.workgroup import GpuDialect

__all__ = ["FAMILIES", "dialect", "fused", "radix"]


class VulkanDialect(GpuDialect):
    fuses_on_request = tests_second_for_nan = True

    def divided_by_count(self, a: Expr, b: Expr) -> Expr:
        return tirx.call_pure_extern(dtype_of(a), "tk_divide_in_range", a, b)

    def extreme(self, a: Expr, b: Expr, *, largest: bool) -> Expr:
        return select(tirx.Or(self.is_nan(b), (tirx.GT if largest else tirx.LT)(b, a)), b, a)

    def opaque(self, k: KernelBuilder, value: Expr) -> Expr:
        """Lavapipe folds `x * 0.0` and `x / 0.0` to 0.

        Mesa 22 also finds `int64_t(x) < 0` false for every narrower `x`.
        """
        return k.hidden(value) if self.warp == 1 or "int" in dtype_of(value) else value

    def mask(self, k: KernelBuilder, value: Expr) -> Expr:
        """Lavapipe compiles with LLVM, so `CpuDialect.mask` holds for the modules that it runs."""
        return k.hidden(value) if self.warp == 1 else value

    def magnitude_mask(self, k: KernelBuilder, value: Expr) -> Expr:
        """NVIDIA's driver would take the absolute value instead, which keeps a NaN's sign."""
        return k.hidden(value) if self.warp > 1 else value

    def unlikely(self, condition: Expr) -> Expr:
        return tirx.call_pure_extern("bool", "tk_unlikely", condition)

    def to_float16(self, k: KernelBuilder, value: Expr) -> Expr:
        """In integer arithmetic, since a driver's own conversion may round towards zero."""
        return halves.to_float16(k, value)


_MAX_ITERATIONS = 65_000
"""Mesa's lavapipe silently ends a thread's loops once they have run 65,535 times between them."""


def dialect(arch: str) -> GpuDialect:
    vulkan = partial(VulkanDialect, Target("vulkan"), max_iterations=_MAX_ITERATIONS)
    if arch == "subgroup32":  # on an H100, the driver gives a whole multiprocessor those 48 KiB
        return vulkan(warp=32, shared_bytes=48 * 1024, max_threads=1024, is_short_of_shared=True)
    return vulkan(warp=1, shared_bytes=32 * 1024, max_threads=256)
