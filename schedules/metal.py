"""Metal: the GPU templates, within 32 KiB of threadgroup memory and without SIMD-group calls."""

from __future__ import annotations

from tvm import ir, tirx
from tvm.target import Target

from .builder.kernel import KernelBuilder, sequence
from .builder.values import Expr, reinterpret
from .gpu import FAMILIES, fused, radix
from .gpu.workgroup import GpuDialect

__all__ = ["FAMILIES", "dialect", "fused", "radix"]


class MetalDialect(GpuDialect):
    def function(self, kernel: KernelBuilder) -> tirx.PrimFunc:
        """TVM's runtime binds whole buffers, so each pointer's byte offset follows the integers."""
        function = super().function(kernel)
        pointers = [a.var for a in kernel.arguments if a.buffer]
        buffers = [ir.Var(f"{p.name}_buffer", p.ty) for p in pointers]
        offsets = [ir.Var(f"{p.name}_offset", "int64") for p in pointers]
        placed = [
            tirx.Bind(p, ir.Call("tirx.handle_add_byte_offset", [buffer, offset], ret_ty=p.ty))
            for p, buffer, offset in zip(pointers, buffers, offsets, strict=True)
        ]
        parameters = [*buffers, *function.params[len(pointers) :], *offsets]
        return tirx.PrimFunc(parameters, sequence([*placed, function.body]), attrs=function.attrs)

    def is_nan(self, value: Expr) -> Expr:
        """By its bits: Metal's own `isnan` may be compiled for fast math, and always say no."""
        return tirx.GT(reinterpret("int32", value) & 0x7FFFFFFF, tirx.const(0x7F800000, "int32"))


def dialect(arch: str) -> GpuDialect:
    return MetalDialect(Target("metal"), warp=1, shared_bytes=32 * 1024, max_threads=256)
