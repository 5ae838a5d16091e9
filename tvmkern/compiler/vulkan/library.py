"""The declarations that a shader has before `main`: only those that its body refers to."""

from __future__ import annotations

import re

_HEADER = """\
#version 460
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_spirv_intrinsics : require
"""

# Without this, a driver may assume that no value is NaN or infinite.
_KEEP_NAN = "spirv_execution_mode(capabilities = [4466], 4461, {}); // SignedZeroInfNanPreserve\n"

# Vulkan lets division and square roots be off by several units in the last place, so each gets a
# Newton step. Its residual is exact whether or not `fma` is fused, since halves multiply exactly.
# The step is dropped where it would underflow, or is not finite. A driver divides by way of the
# reciprocal, so operands are first scaled to bring the divisor well within range.
_ROUNDING = """\
{real} tk_upper_half({real} x) {{
  return {from_bits}(({to_bits}(x) + {half}) & ~({half} + {half} - 1u));
}}
{real} tk_residual({real} a, {real} p, {real} q) {{
  {real} p1 = tk_upper_half(p), q1 = tk_upper_half(q);
  precise {real} p2 = p - p1, q2 = q - q1;
  precise {real} residual = fma(-p2, q2, fma(-p2, q1, fma(-p1, q2, fma(-p1, q1, a))));
  return residual;
}}
{real} tk_corrected({real} a, {real} guess, {real} change) {{
  precise {real} better = guess + change;
  bool large = min(abs(a), abs(guess)) > {tiny}, finite = abs(change) < abs(guess);
  return mix(guess, better, large && finite);
}}
{real} tk_divide_in_range({real} a, {real} b) {{
  precise {real} guess = a / b;
  return tk_corrected(a, guess, tk_residual(a, guess, b) / b);
}}
{real} tk_divide({real} given_a, {real} given_b) {{
  const {real} one = 1.0;
  {real} size = abs(given_b);
  {real} scale = mix(mix(one, {up}, size < 1e-{far}), one / {up}, size > 1e{far});
  precise {real} a = given_a * scale, b = given_b * scale;
  return tk_divide_in_range(a, b);
}}
{real} tk_sqrt({real} a) {{
  precise {real} guess = sqrt(a);
  return tk_corrected(a, guess, tk_residual(a, guess, guess) / (guess + guess));
}}
"""
_FLOATS = {
    32: {
        "real": "float",
        "to_bits": "floatBitsToUint",
        "from_bits": "uintBitsToFloat",
        "half": "0x800u",
        "tiny": "1e-23",
        "far": "27",
        "up": "4294967296.0",
    },
    64: {
        "real": "double",
        "to_bits": "doubleBitsToUint64",
        "from_bits": "uint64BitsToDouble",
        "half": "0x4000000ul",
        "tiny": "1e-275lf",
        "far": "270lf",
        "up": "18446744073709551616.0lf",
    },
}

_BY_NAME = {
    "subgroupShuffleXor": "#extension GL_KHR_shader_subgroup_shuffle : require\n",
    "tk_from_float16": "float tk_from_float16(uint bits) { return unpackHalf2x16(bits).x; }\n",
    "tk_unlikely": "#define tk_unlikely(condition) (condition)\n",
    "tk_device_barrier": "void tk_device_barrier() { memoryBarrierBuffer(); barrier(); }\n",
    # GPUs divide in software, and several times faster in 32 bits.
    "tk_divide_long": """\
int64_t tk_divide_long(int64_t a, int64_t b) {
  int64_t quotient;
  if (((a | b) >> 32) == 0l) quotient = int64_t(uint(a) / uint(b));
  else quotient = a / b;
  return quotient;
}
""",
}


def prelude(body: str) -> str:
    words = set(re.findall(r"\w+", body))
    parts = [_HEADER, *(text for name, text in _BY_NAME.items() if name in words)]
    for bits, names in _FLOATS.items():
        if names["real"] in words:
            parts.append(_KEEP_NAN.format(bits))
            if words & {"tk_divide", "tk_divide_in_range", "tk_sqrt"}:
                parts.append(_ROUNDING.format(**names))
    return "".join(parts)
