"""CUDA: the GPU templates, with warp shuffles and 48 KiB of static shared memory."""

from __future__ import annotations

from tvm import tirx
from tvm.target import Target

from .builder.kernel import KernelBuilder
from .builder.values import Expr, const, dtype_of
from .gpu import FAMILIES
from .gpu.workgroup import GpuDialect, Workgroup

__all__ = ["FAMILIES", "dialect"]

_RESIDENT_THREADS = {
    **dict.fromkeys(("sm_80", "sm_90", "sm_100"), 2048),
    **dict.fromkeys(("sm_86", "sm_89", "sm_120"), 1536),
}
"""In one multiprocessor. Every other card holds at least 1024."""


class CudaDialect(GpuDialect):
    def function(self, kernel: KernelBuilder) -> tirx.PrimFunc:
        """NVRTC keeps to the registers that let the residents fit, as far as the card has room."""
        assert isinstance(kernel, Workgroup)
        room = _RESIDENT_THREADS.get(str(self.target.attrs["arch"]), 1024) // kernel.threads
        function, count = super().function(kernel), min(kernel.residents, room)
        if count > 1:
            return function.with_attr("tirx.launch_bounds_min_blocks_per_sm", count)
        return function

    def lowered(self, word: Expr, shift: int, bits: int) -> Expr:
        if dtype_of(word) == "uint32" and 0 < shift < 32 - bits:
            return _bytes(word, const(0, "uint32"), 0x4440 + shift // 8)
        return super().lowered(word, shift, bits)

    def interleave(self, low: Expr, high: Expr, bits: int, *, upper: bool) -> Expr:
        return _bytes(low, high, {8: (0x6240, 0x7351), 16: (0x5410, 0x7632)}[bits][upper])


def _bytes(low: Expr, high: Expr, picks: int) -> Expr:
    """Any four of two words' bytes in one instruction; each hexadecimal digit picks one."""
    return tirx.call_pure_extern("uint32", "__byte_perm", low, high, const(picks, "uint32"))


def dialect(arch: str) -> GpuDialect:
    target = Target({"kind": "cuda", "arch": arch})
    pairs = int(arch.removeprefix("sm_")) >= 90
    return CudaDialect(target, warp=32, shared_bytes=48 * 1024, max_threads=1024, pairs=pairs)
