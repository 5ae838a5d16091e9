"""TIR's types and constants in GLSL.

Integers of 8 and 16 bits are that narrow only in memory. Variables hold them in 32 bits, so a
module asks a device for narrow types only if its operands have them.
"""

from __future__ import annotations

import math
import re

_SCALARS = {
    "bool": ("bool", "bvec"),
    "int8": ("int8_t", "i8vec"),
    "int16": ("int16_t", "i16vec"),
    "int32": ("int", "ivec"),
    "int64": ("int64_t", "i64vec"),
    "uint8": ("uint8_t", "u8vec"),
    "uint16": ("uint16_t", "u16vec"),
    "uint32": ("uint", "uvec"),
    "uint64": ("uint64_t", "u64vec"),
    "float32": ("float", "vec"),
    "float64": ("double", "dvec"),
}
_WIDENED = {"int8": "int32", "int16": "int32", "uint8": "uint32", "uint16": "uint32"}
_SUFFIXES = {"int32": "", "uint32": "u", "int64": "l", "uint64": "ul"}


def refusal(what: str) -> NotImplementedError:
    return NotImplementedError(f"the GLSL printer cannot print {what}")


def stored(dtype: str) -> str:
    """The type of an element in memory."""
    scalar, _, lanes = dtype.partition("x")
    if scalar not in _SCALARS or lanes not in ("", "2", "3", "4") or (lanes and scalar in _WIDENED):
        raise refusal(f"the type {dtype}")
    return _SCALARS[scalar][bool(lanes)] + lanes


def held(dtype: str) -> str:
    """The type of a variable."""
    return stored(_WIDENED.get(dtype, dtype))


def size(dtype: str) -> int:
    """In bytes."""
    bits, _, lanes = re.sub(r"^\D+", "", dtype).partition("x")
    return int(bits) // 8 * int(lanes or 1)


def wrapped(dtype: str, text: str) -> str:
    """A result computed in 32 bits, brought back into a narrow type's range."""
    if dtype not in _WIDENED:
        return text
    bits = 8 * size(dtype)
    if dtype.startswith("u"):
        return f"({text} & {2**bits - 1}u)"
    return f"bitfieldExtract({text}, 0, {bits})"


def literal(dtype: str, value: float) -> str:
    if dtype == "bool":
        return "true" if value else "false"
    if dtype.startswith("float"):
        # Schedules give infinities and NaN as their bits.
        if not math.isfinite(value):
            raise refusal(f"the constant {value}")
        text = f"{float(value)!r}{'lf' if held(dtype) == 'double' else ''}"
    elif value == -(2 ** (8 * size(dtype) - 1)):  # its magnitude is not of its type
        text = f"{literal(dtype, value + 1)} - {literal(dtype, 1)}"
    else:
        text = f"{value}{_SUFFIXES[_WIDENED.get(dtype, dtype)]}"
    return f"({text})" if "-" in text else text
