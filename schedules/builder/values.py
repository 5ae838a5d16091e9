"""Scalar and vector TIR values: their types, constants, lanes and bit patterns."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from tvm import ir, tirx

Expr = Any
HALVES = ("float16", "bfloat16")


def _type(value: Expr) -> tuple[str, int]:
    name, _, lanes = str(value.ty.dtype).partition("x")
    return name, int(lanes or 1)


def dtype_of(value: Expr) -> str:
    """The type of one lane."""
    return _type(value)[0]


def lanes_of(value: Expr) -> int:
    return _type(value)[1]


def vector_type(dtype: str, lanes: int) -> str:
    return dtype if lanes == 1 else f"{dtype}x{lanes}"


def itemsize(dtype: str) -> int:
    return int(re.sub(r"\D", "", dtype) or 8) // 8


def unsigned(dtype: str) -> str:
    return f"uint{8 * itemsize(dtype)}"


def held_as(dtype: str) -> str:
    """Kernels hold a half-precision value as its bits, and compute on it only as float32."""
    return "uint16" if dtype in HALVES else dtype


def stored_as(dtype: str) -> str:
    return "uint8" if dtype == "bool" else held_as(dtype)


def const(value: float, dtype: str = "int64") -> Expr:
    return tirx.const(value, dtype)


def limit(dtype: str, *, largest: bool) -> Expr:
    """A type's greatest or least value, which for floats is infinite."""
    if "float" in dtype:
        return const(np.inf if largest else -np.inf, dtype)
    return const(int(np.iinfo(dtype).max if largest else np.iinfo(dtype).min), dtype)


def splat(value: Expr, lanes: int) -> Expr:
    return value if lanes_of(value) == lanes else tirx.Broadcast(value, lanes)


def cast(dtype: str, value: Expr | int) -> Expr:
    if isinstance(value, int):
        return const(value, dtype)
    source, lanes = _type(value)
    return value if source == dtype else tirx.Cast(vector_type(dtype, lanes), value)


def reinterpret(dtype: str, value: Expr) -> Expr:
    source, lanes = _type(value)
    if source == dtype or "float" not in source + dtype:
        return cast(dtype, value)
    return ir.Call("tirx.reinterpret", [value], ret_ty=vector_type(dtype, lanes))


def select(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    """Both sides are evaluated. One of them may be a Python int."""
    if isinstance(then, int):
        then = const(then, dtype_of(otherwise))
    if isinstance(otherwise, int):
        otherwise = const(otherwise, dtype_of(then))
    lanes = max(lanes_of(x) for x in (condition, then, otherwise))
    return tirx.Select(splat(condition, lanes), splat(then, lanes), splat(otherwise, lanes))


def ramp(base: Expr, lanes: int) -> Expr:
    return base if lanes == 1 else tirx.Ramp(base, const(1, dtype_of(base)), lanes)


def shuffle(vectors: Sequence[Expr], lanes: Sequence[int]) -> Expr:
    """The given lanes of the vectors laid end to end."""
    return tirx.Shuffle(list(vectors), [const(lane, "int32") for lane in lanes])


def tiled(vector: Expr, count: int) -> Expr:
    """The whole vector, `count` times over."""
    return vector if count == 1 else shuffle([vector] * count, [*range(lanes_of(vector))] * count)


def repeated(value: Expr, count: int) -> Expr:
    """Each lane, `count` times over. A scalar serves any number of lanes as it is."""
    lanes = lanes_of(value)
    return (
        value if 1 in (lanes, count) else shuffle([value] * count, sorted([*range(lanes)] * count))
    )


# Every index is non-negative, so truncating division serves and needs no sign correction.
div = tirx.truncdiv
mod = tirx.truncmod
both = tirx.all
smaller = tirx.min
larger = tirx.max


def equal(a: Expr, b: Expr | int) -> Expr:
    return tirx.EQ(a, splat(cast(dtype_of(a), b), lanes_of(a)))


def nonzero(value: Expr) -> Expr:
    return tirx.Not(equal(value, 0))
