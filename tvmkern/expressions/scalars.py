"""Scalar building blocks that the expressions share, with TVM's forms of those in `generic.py`."""

from __future__ import annotations

import numpy as np
import tvm_ffi
from tvm import te, tirx

from ..language.dtypes import working_type
from . import generic
from .generic import Expr as Expr
from .generic import bits as bits
from .generic import cast as cast
from .generic import dtype_of as dtype_of
from .generic import is_finite as is_finite
from .generic import is_float as is_float
from .generic import like as like
from .generic import magnitude as magnitude

select = tirx.Select

for _kind in (tvm_ffi.Object, tvm_ffi.ObjectConvertible):
    generic.dtype_of.register(_kind, lambda value: str(value.ty.dtype))
    generic.like.register(_kind, lambda value, number: tirx.const(number, dtype_of(value)))
    generic.convert.register(_kind, lambda value, dtype: tirx.Cast(dtype, value))
    generic.reinterpret.register(_kind, lambda value, dtype: tirx.reinterpret(dtype, value))
    generic.select.register(_kind, tirx.Select)
    generic.if_then_else.register(_kind, tirx.if_then_else)
    generic.isnan.register(_kind, tirx.isnan)
    generic.sqrt.register(_kind, tirx.sqrt)
    generic.maximum.register(_kind, tirx.Max)
    generic.minimum.register(_kind, tirx.Min)


def working(dtype: str) -> str:
    """The type in which values of `dtype` are computed with."""
    return "uint8" if dtype == "bool" else working_type(dtype)


def widen(value: Expr) -> Expr:
    return cast(working(dtype_of(value)), value)


def lowest(dtype: str) -> Expr:
    return tirx.const(-np.inf if is_float(dtype) else int(np.iinfo(dtype).min), dtype)


def highest(dtype: str) -> Expr:
    return tirx.const(np.inf if is_float(dtype) else int(np.iinfo(dtype).max), dtype)


def nan(dtype: str) -> Expr:
    return tirx.const(np.nan, dtype)


def infinite_magnitude(dtype: str) -> Expr:
    return tirx.const(generic.infinite_bits(dtype), f"int{bits(dtype)}")


def element_type(tensor: te.Tensor) -> str:
    return str(tensor.dtype.dtype)
