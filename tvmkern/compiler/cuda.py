"""CUDA: TVM's source, compiled by NVRTC to machine code and PTX. No GPU is needed."""

from __future__ import annotations

import re
import zlib

import tvm

from . import nvrtc
from .codegen import Functions, Generated, generate_with_tvm

# Replaces TVM's own prelude, which needs the CUDA toolkit's headers.
_PRELUDE = """\
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;
#define uint unsigned int
#define uchar unsigned char
#define ushort unsigned short
#define tk_atomic_add atomicAdd
#define tk_atomic_max atomicMax
#define tk_device_barrier __syncthreads
#define tk_sqrt sqrt
#define tk_min_uint16x2 __vminu2
#define tk_max_uint16x2 __vmaxu2
#define tk_min_int16x2 __vmins2
#define tk_max_int16x2 __vmaxs2
#define tk_shuffle_xor(word, distance) __shfl_xor_sync(0xffffffffu, word, distance)
#define TK_EXTREME(name) \\
static __device__ __forceinline__ float tk_##name##_nan(float a, float b) { \\
  asm(#name ".NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b)); \\
  return a; \\
}
TK_EXTREME(min) TK_EXTREME(max)
#define TK_MASKED(word, suffix, holder) \\
static __device__ __forceinline__ word tk_load_##suffix(const void* at, int counts) { \\
  word value = 0; \\
  asm("{.reg .pred p; setp.ne.s32 p, %2, 0; @p ld.global." #suffix " %0, [%1];}" \\
      : "+" holder(value) : "l"(__cvta_generic_to_global(at)), "r"(counts)); \\
  return value; \\
} \\
static __device__ __forceinline__ void tk_store_##suffix(void* at, int counts, word value) { \\
  asm volatile("{.reg .pred p; setp.ne.s32 p, %2, 0; @p st.global." #suffix " [%1], %0;}" \\
      : : holder(value), "l"(__cvta_generic_to_global(at)), "r"(counts)); \\
}
TK_MASKED(uint, u8, "r") TK_MASKED(uint, u16, "r") TK_MASKED(uint, u32, "r")
TK_MASKED(uint64_t, u64, "l")
template <class T> static __device__ __forceinline__ T* tk_moved(T* at, int64_t bytes) {
  uint64_t address = __cvta_generic_to_global(at) + bytes;
  asm("" : "+l"(address));
  return (T*)__cvta_global_to_generic(address);
}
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
    # Schedules unroll what is worth it; NVRTC unrolling the rest only lengthens the build.
    source = re.sub(r"(?<!#pragma unroll)\n( +)for \(", r'\n\1_Pragma("unroll 1") for (', source)
    machine_code, ptx = nvrtc.compile_source(source, arch)
    header = {"format": 2, "toolchain": nvrtc.version(), "machine_code_bytes": len(machine_code)}
    code = machine_code + zlib.compress(ptx)
    return Generated(code, source, {name: {} for name in functions}, header)
