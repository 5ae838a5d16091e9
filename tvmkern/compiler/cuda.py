"""CUDA: TVM's source, compiled by nvcc to machine code and PTX. No GPU is needed."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

import tvm

from .codegen import Functions, Generated, generate_with_tvm, run_tool

# Replaces TVM's own prelude, whose headers take nvcc longer to read than most kernels.
_PRELUDE = """\
#include <stdint.h>
#define uint unsigned int
#define uchar unsigned char
#define ushort unsigned short
#define tk_atomic_add atomicAdd
#define tk_sqrt sqrt
#define tk_min_uint16x2 __vminu2
#define tk_max_uint16x2 __vmaxu2
#define tk_min_int16x2 __vmins2
#define tk_max_int16x2 __vmaxs2
#define tk_shuffle_xor(word, distance) __shfl_xor_sync(0xffffffffu, word, distance)
static __device__ __forceinline__ float tk_from_float16(ushort bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
static __device__ __forceinline__ ushort tk_to_float16(float value) {
  ushort bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
"""


def generate(functions: Functions, target: tvm.target.Target, arch: str) -> Generated:
    printed = generate_with_tvm(functions, target).inspect_source()
    source = _PRELUDE + printed[printed.index('extern "C" __global__') :]
    # Schedules unroll what is worth it; nvcc unrolling the rest only lengthens the build.
    source = source.replace("  for (", '  _Pragma("unroll 1") for (')
    virtual = arch.replace("sm_", "compute_")
    with tempfile.TemporaryDirectory() as folder:
        source_file, code_file = Path(folder, "module.cu"), Path(folder, "module.fatbin")
        source_file.write_text(source)
        # No fast math: subnormals stay, and division and square roots are rounded correctly.
        options = ["-fatbin", "-w", "-gencode", f"arch={virtual},code=[{arch},{virtual}]"]
        options += ["-Xfatbin", "-compress-all"]
        toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin", "nvcc")
        run_tool(
            ["nvcc", str(toolkit)],
            [*options, "-o", str(code_file), str(source_file)],
            "install the CUDA toolkit, or set TVMKERN_BUNDLE to a bundle built with it",
        )
        return Generated(code_file.read_bytes(), source, {name: {} for name in functions})
