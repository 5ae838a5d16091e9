"""CUDA: the GPU templates, with warp shuffles and 48 KiB of static shared memory."""

from __future__ import annotations

from tvm import tirx
from tvm.target import Target

from .gpu import FAMILIES
from .gpu.workgroup import GpuDialect, Workgroup
from .kernel import Kernel
from .values import Expr, const

__all__ = ["FAMILIES", "dialect"]


class CudaDialect(GpuDialect):
    def function(self, kernel: Kernel) -> tirx.PrimFunc:
        """Every card holds 1024 threads, and nvcc spills registers to fit the residents."""
        assert isinstance(kernel, Workgroup)
        function, count = super().function(kernel), min(kernel.residents, 1024 // kernel.threads)
        if count > 1:
            return function.with_attr("tirx.launch_bounds_min_blocks_per_sm", count)
        return function

    def interleave(self, low: Expr, high: Expr, bits: int, *, upper: bool) -> Expr:
        """One instruction picks any four of two words' bytes."""
        picks = {8: (0x6240, 0x7351), 16: (0x5410, 0x7632)}[bits][upper]
        return tirx.call_pure_extern("uint32", "__byte_perm", low, high, const(picks, "uint32"))


def dialect(arch: str) -> GpuDialect:
    target = Target({"kind": "cuda", "arch": arch})
    pairs = int(arch.removeprefix("sm_")) >= 90
    return CudaDialect(target, warp=32, shared_bytes=48 * 1024, max_threads=1024, pairs=pairs)
