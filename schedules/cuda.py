"""CUDA: the GPU templates, with warp shuffles and 48 KiB of static shared memory."""

from __future__ import annotations

from tvm import tirx
from tvm.target import Target

from .builder.kernel import Buffer, KernelBuilder
from .builder.values import Expr, cast, const, dtype_of, itemsize, nonzero, reinterpret
from .gpu import FAMILIES, fused, radix
from .gpu.workgroup import GpuDialect, Workgroup

__all__ = ["FAMILIES", "dialect", "fused", "radix"]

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

    def extreme(self, a: Expr, b: Expr, *, largest: bool) -> Expr | None:
        if dtype_of(a) != "float32" or int(str(self.target.attrs["arch"])[3:]) < 80:
            return None
        return tirx.call_pure_extern("float32", f"tk_{'max' if largest else 'min'}_nan", a, b)

    def load_input(self, k: KernelBuilder, buffer: Buffer, index: Expr, counts: Expr) -> Expr:
        """Predicated. Given a branch, NVRTC would work the whole address out again inside it."""
        size, given = itemsize(buffer.held), (buffer.address(index), cast("int32", counts))
        word = k.let(tirx.call_extern(_word(size), f"tk_load_u{8 * size}", *given))
        return k.let(nonzero(word) if buffer.dtype == "bool" else reinterpret(buffer.held, word))

    def store_output(
        self, k: KernelBuilder, buffer: Buffer, index: Expr, counts: Expr, value: Expr
    ) -> None:
        size, given = itemsize(buffer.held), (buffer.address(index), cast("int32", counts))
        word = k.let(reinterpret(_word(size), k.let(value)))
        k.emit(tirx.Evaluate(tirx.call_extern("int32", f"tk_store_u{8 * size}", *given, word)))

    def moved(self, pointer: Expr, nbytes: Expr) -> Expr:
        """Opaque, or NVRTC would add the offset to each index again."""
        return tirx.call_extern(pointer.ty, "tk_moved", pointer, nbytes)

    def lowered(self, word: Expr, shift: int, bits: int) -> Expr:
        if dtype_of(word) == "uint32" and 0 < shift < 32 - bits:
            return _bytes(word, const(0, "uint32"), 0x4440 + shift // 8)
        return super().lowered(word, shift, bits)

    def interleave(self, low: Expr, high: Expr, bits: int, *, upper: bool) -> Expr:
        return _bytes(low, high, {8: (0x6240, 0x7351), 16: (0x5410, 0x7632)}[bits][upper])


def _word(size: int) -> str:
    return "uint64" if size == 8 else "uint32"


def _bytes(low: Expr, high: Expr, picks: int) -> Expr:
    """Any four of two words' bytes in one instruction; each hexadecimal digit picks one."""
    return tirx.call_pure_extern("uint32", "__byte_perm", low, high, const(picks, "uint32"))


def dialect(arch: str) -> GpuDialect:
    target = Target({"kind": "cuda", "arch": arch})
    pairs = int(arch.removeprefix("sm_")) >= 90
    return CudaDialect(target, warp=32, shared_bytes=48 * 1024, max_threads=1024, pairs=pairs)
