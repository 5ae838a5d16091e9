"""Metal: the GPU templates, within 32 KiB of threadgroup memory and without SIMD-group calls."""

from __future__ import annotations

from tvm import tirx
from tvm.target import Target

from .gpu import FAMILIES
from .gpu.workgroup import GpuDialect
from .values import Expr, reinterpret

__all__ = ["FAMILIES", "dialect"]


class MetalDialect(GpuDialect):
    def is_nan(self, value: Expr) -> Expr:
        """By its bits: fast math would fold `x != x` away."""
        return tirx.GT(reinterpret("int32", value) & 0x7FFFFFFF, tirx.const(0x7F800000, "int32"))


def dialect(arch: str) -> GpuDialect:
    return MetalDialect(Target("metal"), warp=1, shared_bytes=32 * 1024, max_threads=256)
