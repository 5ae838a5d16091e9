"""float16 and bfloat16 to and from float32 in integer arithmetic, for targets that need it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .values import Expr, cast, const, reinterpret, select

if TYPE_CHECKING:
    from .kernel import KernelBuilder


def _word(value: int) -> Expr:
    return const(value, "uint32")


_INFINITY = 0x7F800000
_REBIAS = (127 - 15) << 23


def from_bfloat16(k: KernelBuilder, bits: Expr) -> Expr:
    return reinterpret("float32", k.let(cast("uint32", bits) << 16))


def to_bfloat16(k: KernelBuilder, value: Expr) -> Expr:
    bits = k.let(reinterpret("uint32", value))
    nearest_even = (bits + _word(0x7FFF) + ((bits >> 16) & _word(1))) >> 16
    is_nan = (bits & _word(0x7FFFFFFF)) > _word(_INFINITY)
    return cast("uint16", select(is_nan, 0x7FC0, nearest_even))


def from_float16(k: KernelBuilder, bits: Expr) -> Expr:
    word = k.let(cast("uint32", bits))
    magnitude = k.let(word & _word(0x7FFF))
    unit = reinterpret("float32", k.let(_word((127 - 24) << 23)))
    subnormal = reinterpret("uint32", k.let(cast("float32", cast("int32", magnitude)) * unit))
    normal = (magnitude << 13) + select(magnitude >= _word(0x7C00), _word(2 * _REBIAS), _REBIAS)
    result = select(magnitude < _word(0x400), subnormal, normal)
    return reinterpret("float32", k.let(result | ((word & _word(0x8000)) << 16)))


def to_float16(k: KernelBuilder, value: Expr) -> Expr:
    bits = k.let(reinterpret("uint32", value))
    magnitude = k.let(bits & _word(0x7FFFFFFF))
    # Adding 0.5 leaves float16's subnormal steps in the low bits, rounded by the adder.
    shifted = k.let(reinterpret("float32", magnitude) + const(0.5, "float32"))
    subnormal = reinterpret("uint32", shifted) - _word(0x3F000000)
    normal = (magnitude - _word(_REBIAS) + _word(0xFFF) + ((magnitude >> 13) & _word(1))) >> 13
    special = select(magnitude > _word(_INFINITY), _word(0x7E00), 0x7C00)
    finite = select(magnitude < _word((127 - 14) << 23), subnormal, normal)
    result = select(magnitude < _word((127 + 16) << 23), finite, special)
    return cast("uint16", result | ((bits >> 16) & _word(0x8000)))
