"""Scalar building blocks that the expressions share."""

from __future__ import annotations

from typing import Any

import numpy as np
from tvm import te, tirx

Expr = Any
select = tirx.Select
_HALVES = ("float16", "bfloat16")


def dtype_of(value: Expr) -> str:
    return str(value.ty.dtype)


def is_float(dtype: str) -> bool:
    return "float" in dtype


def bits(dtype: str) -> int:
    return {"bool": 8, "bfloat16": 16}.get(dtype) or 8 * np.dtype(dtype).itemsize


def like(value: Expr, number: float) -> Expr:
    """A constant of the value's type."""
    return tirx.const(number, dtype_of(value))


def cast(dtype: str, value: Expr) -> Expr:
    return value if dtype_of(value) == dtype else tirx.Cast(dtype, value)


def working(dtype: str) -> str:
    """The type in which values of `dtype` are computed with."""
    return "float32" if dtype in _HALVES else "uint8" if dtype == "bool" else dtype


def widen(value: Expr) -> Expr:
    return cast(working(dtype_of(value)), value)


def lowest(dtype: str) -> Expr:
    return tirx.const(-np.inf if is_float(dtype) else int(np.iinfo(dtype).min), dtype)


def highest(dtype: str) -> Expr:
    return tirx.const(np.inf if is_float(dtype) else int(np.iinfo(dtype).max), dtype)


def nan(dtype: str) -> Expr:
    return tirx.const(np.nan, dtype)


def magnitude(value: Expr) -> Expr:
    """A float's bits without the sign. Tests on them hold even where subnormals are flushed."""
    integer = f"int{bits(dtype_of(value))}"
    return tirx.reinterpret(integer, value) & highest(integer)


def infinite_magnitude(dtype: str) -> Expr:
    fraction = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}[dtype]
    exponent = (1 << (bits(dtype) - 1 - fraction)) - 1
    return tirx.const(exponent << fraction, f"int{bits(dtype)}")


def is_finite(value: Expr) -> Expr:
    return magnitude(value) < infinite_magnitude(dtype_of(value))


def element_type(tensor: te.Tensor) -> str:
    return str(tensor.dtype.dtype)
