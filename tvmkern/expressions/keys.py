"""Floats go through windows and running extremes as integer keys, on which a minimum is one exact
instruction."""

from __future__ import annotations

from tvm import tirx

from .reducers import Order
from .scalars import (
    Expr,
    bits,
    dtype_of,
    highest,
    infinite_magnitude,
    is_float,
    like,
    magnitude,
    select,
)


def _ordered(word: Expr) -> Expr:
    """Maps a float's bits to an integer that sorts as the float does, and back again."""
    integer = dtype_of(word)
    return word ^ ((word >> like(word, bits(integer) - 1)) & highest(integer))


def sort_key(value: Expr) -> Expr:
    """The key of a value that is not NaN. An integer is its own."""
    dtype = dtype_of(value)
    return _ordered(tirx.reinterpret(f"int{bits(dtype)}", value)) if is_float(dtype) else value


def key_of(value: Expr, order: Order, omit: Expr) -> Expr:
    """A number's key. An integer is its own.

    NaN takes the key that always loses (`omit`) or always wins; either one maps back to a NaN.
    """
    dtype = dtype_of(value)
    if not is_float(dtype):
        return value
    key = f"int{bits(dtype)}"
    nan_key = select(omit, order.weakest(key), order.reversed.weakest(key))
    is_nan = magnitude(value) > infinite_magnitude(dtype)
    return select(is_nan, nan_key, sort_key(value))


def from_key(key: Expr, dtype: str) -> Expr:
    return tirx.reinterpret(dtype, _ordered(key)) if is_float(dtype) else key
