"""Scalar functions that take TVM expressions and NumPy arrays alike, without importing TVM.

Rules that are written in these serve both kernels and the merging of Dask's chunks. The bodies here
are for NumPy; `scalars.py` registers the forms for TVM.
"""

from __future__ import annotations

from functools import singledispatch
from typing import Any

import numpy as np

Expr = Any


@singledispatch
def dtype_of(value: Expr) -> str:
    return str(value.dtype.name)


@singledispatch
def like(value: Expr, number: float) -> Expr:
    """A constant of the value's type."""
    return value.dtype.type(number)


@singledispatch
def convert(value: Expr, dtype: str) -> Expr:
    return value.astype(dtype)


@singledispatch
def reinterpret(value: Expr, dtype: str) -> Expr:
    """The same bits as another type of the same width."""
    return value.view(dtype)


@singledispatch
def select(condition: Expr, a: Expr, b: Expr) -> Expr:
    return np.where(condition, a, b)


@singledispatch
def if_then_else(condition: Expr, a: Expr, b: Expr) -> Expr:
    """As `select`, but a kernel computes only the value that it takes."""
    return np.where(condition, a, b)


@singledispatch
def isnan(value: Expr) -> Expr:
    return np.isnan(value)


@singledispatch
def sqrt(value: Expr) -> Expr:
    return np.sqrt(value)


@singledispatch
def maximum(a: Expr, b: Expr) -> Expr:
    """Of numbers that are not NaN."""
    return np.maximum(a, b)


@singledispatch
def minimum(a: Expr, b: Expr) -> Expr:
    """Of numbers that are not NaN."""
    return np.minimum(a, b)


def is_float(dtype: str) -> bool:
    return "float" in dtype


def bits(dtype: str) -> int:
    return {"bool": 8, "bfloat16": 16}.get(dtype) or 8 * np.dtype(dtype).itemsize


def cast(dtype: str, value: Expr) -> Expr:
    return value if dtype_of(value) == dtype else convert(value, dtype)


def magnitude(value: Expr) -> Expr:
    """A float's bits without the sign. Tests on them hold even where subnormals are flushed."""
    word = reinterpret(value, f"int{bits(dtype_of(value))}")
    return word & like(word, np.iinfo(dtype_of(word)).max)


def infinite_bits(dtype: str) -> int:
    """The magnitude of infinity."""
    fraction = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}[dtype]
    exponent = (1 << (bits(dtype) - 1 - fraction)) - 1
    return exponent << fraction


def is_finite(value: Expr) -> Expr:
    word = magnitude(value)
    return word < like(word, infinite_bits(dtype_of(value)))
