"""Means and deviations that fit their type, though the sums behind them would not.

Terms that are too large to add up safely go to a second sum, scaled down by a power of two.
"""

from __future__ import annotations

import numpy as np
from tvm import tirx

from .scalars import Expr, dtype_of, like, magnitude, select

_SPARE_BITS = 44
"""There is room to add up this many bits' worth of terms that are not large."""
_ROUNDING = 2.0**-17


def may_overflow(dtype: str) -> bool:
    """Integers and float16 are summed in types of a far greater range."""
    return dtype in ("bfloat16", "float32", "float64")


def _largest_exponent(value: Expr) -> int:
    return int(np.finfo(dtype_of(value)).maxexp)


def is_large(value: Expr) -> Expr:
    """Infinity and NaN are large too."""
    limit = np.array(2.0 ** (_largest_exponent(value) - _SPARE_BITS), dtype_of(value))
    bits = magnitude(value)
    return bits >= like(bits, int(limit.view(dtype_of(bits))))


def unit(value: Expr) -> float:
    """The scale at which even the squares of any differences can be added up."""
    return 2.0 ** -(_largest_exponent(value) // 2 + _SPARE_BITS // 2 + 4)


def shrunk(value: Expr) -> Expr:
    return value * like(value, unit(value))


def grown(value: Expr) -> Expr:
    return value * like(value, 1 / unit(value))


def restored(value: Expr, scale: Expr) -> Expr:
    """`value / scale`, where rounding alone must not turn the largest number into infinity."""
    top = like(value, float(np.finfo(dtype_of(value)).max)) * scale
    size = tirx.reinterpret(dtype_of(value), magnitude(value))
    is_rounded_over = (size > top) & (size - top <= top * like(value, _ROUNDING))
    return select(is_rounded_over, select(value > top, top, like(top, 0) - top), value) / scale
