"""CUDA: the GPU templates, with warp shuffles and 48 KiB of static shared memory."""

from __future__ import annotations

from tvm import tirx
from tvm.target import Target

from .gpu import FAMILIES
from .gpu.workgroup import GpuDialect, Workgroup
from .values import Expr, const

__all__ = ["FAMILIES", "dialect"]


class CudaDialect(GpuDialect):
    def annotated(self, kernel: Workgroup, body: tirx.Stmt) -> tirx.Stmt:
        # Every card holds 1024 threads; nvcc spills registers to fit them.
        count = min(kernel.residents, 1024 // kernel.threads)
        bound = (0, "tirx.launch_bounds_min_blocks_per_sm", const(count, "int32"))
        return tirx.AttrStmt(*bound, body) if count > 1 else body

    def interleave(self, low: Expr, high: Expr, bits: int, *, upper: bool) -> Expr:
        """One instruction picks any four of two words' bytes."""
        picks = {8: (0x6240, 0x7351), 16: (0x5410, 0x7632)}[bits][upper]
        return tirx.call_pure_extern("uint32", "__byte_perm", low, high, const(picks, "uint32"))


def dialect(arch: str) -> GpuDialect:
    target = Target({"kind": "cuda", "arch": arch})
    pairs = int(arch.removeprefix("sm_")) >= 90
    return CudaDialect(target, warp=32, shared_bytes=48 * 1024, max_threads=1024, pairs=pairs)
