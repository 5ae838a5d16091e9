"""Metal: TVM's source for each kernel, in the module format that TVM's Metal runtime loads.

Apple's compiler is part of macOS, and the runtime calls it when a kernel first runs.
"""

from __future__ import annotations

import re
import struct

import tvm
import tvm_ffi
from tvm import ir, tirx

from .codegen import Functions, Generated, generate_with_tvm

# TVM's runtime always asks for fast math, which drops compensation terms and assumes that nothing
# is NaN or infinite. From macOS 15 on, the pragma overrides that. It also prints every warning.
#
# Metal overloads select, min and max for some types only, and may compile them for fast math.
_PRELUDE = """\
#pragma clang diagnostic ignored "-Weverything"
#pragma METAL fp math_mode(safe)
#pragma METAL fp contract(off)
#include <metal_stdlib>
using namespace metal;

template <typename T> inline T tk_min(T a, T b) { return b < a ? b : a; }
template <typename T> inline T tk_max(T a, T b) { return a < b ? b : a; }
#define min tk_min
#define max tk_max
#define select(otherwise, then, condition) ((condition) ? (then) : (otherwise))

inline uint tk_atomic_add(device uint* word, uint value) {
  return atomic_fetch_add_explicit((device atomic_uint*)word, value, memory_order_relaxed);
}
inline uint tk_atomic_add(threadgroup uint* word, uint value) {
  return atomic_fetch_add_explicit((threadgroup atomic_uint*)word, value, memory_order_relaxed);
}
inline uint tk_atomic_max(device uint* word, uint value) {
  return atomic_fetch_max_explicit((device atomic_uint*)word, value, memory_order_relaxed);
}
inline uint tk_atomic_max(threadgroup uint* word, uint value) {
  return atomic_fetch_max_explicit((threadgroup atomic_uint*)word, value, memory_order_relaxed);
}
#define tk_device_barrier() \\
  threadgroup_barrier(mem_flags::mem_device | mem_flags::mem_threadgroup)
inline float tk_sqrt(float value) { return precise::sqrt(value); }
inline float tk_from_float16(ushort bits) { return float(as_type<half>(bits)); }
inline ushort tk_to_float16(float value) { return as_type<ushort>(half(value)); }

"""


@tvm.ir.instrument.pass_instrument
class _NoPasses:
    """This code generator first retypes pointers to suit their indices, which ours must not be."""

    def should_run(self, module: tvm.IRModule, info: object) -> bool:
        return False


def _opaque(bind: tirx.Bind) -> tirx.Bind:
    """This code generator expands named values into one another, in exponential time.

    A call stops it, and a call of no name prints as brackets.
    """
    if not isinstance(bind.var.ty, ir.PrimType):
        return bind
    return tirx.Bind(bind.var, tirx.call_extern(bind.var.ty.dtype, "", bind.value))


def generate(functions: Functions, target: tvm.target.Target, arch: str) -> Generated:
    kernels = []

    def finish(printed: str, _: tvm.target.Target) -> tuple[str, str]:
        kernel = printed[printed.index("struct tk_") :]
        kernels.append(re.sub(r"(\b\d+U?L)L\b", r"\1", kernel))  # Metal has no `long long`
        return _PRELUDE + kernels[-1], "metal"

    functions = {n: tvm_ffi.structural_map(f, (tirx.Bind, _opaque)) for n, f in functions.items()}
    tvm.register_global_func("tvm_callback_metal_compile", finish, override=True)
    with tvm.transform.PassContext(instruments=[_NoPasses()]):
        module = generate_with_tvm(functions, target)
    return Generated(_serialised(module), _PRELUDE + "".join(kernels), {n: {} for n in functions})


def _serialised(module: tvm.runtime.Module) -> bytes:
    """TVM writes a tree of modules. The one module's bytes come after its kind and their length."""
    tree = tvm.get_global_func("runtime.ModulePackImportsToTensor")(module).numpy().tobytes()
    return bytes(tree.partition(struct.pack("<Q", 5) + b"metal")[2][8:])
