"""CUDA: the GPU templates, with warp shuffles and 48 KiB of static shared memory."""

from __future__ import annotations

from tvm.target import Target

from .gpu import FAMILIES
from .gpu.workgroup import GpuDialect

__all__ = ["FAMILIES", "dialect"]


def dialect(arch: str) -> GpuDialect:
    target = Target({"kind": "cuda", "arch": arch})
    return GpuDialect(target, warp=32, shared_bytes=48 * 1024, max_threads=1024)
