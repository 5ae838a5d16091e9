"""Means and deviations that fit their type, though the sums behind them would not.

Terms that are too large to add up safely are scaled down by a power of two. A mean keeps those in
a second sum. A sum of squares is never negative, so it is negated to show that it has been scaled.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from .generic import (
    Expr,
    bits,
    cast,
    dtype_of,
    is_finite,
    like,
    magnitude,
    maximum,
    reinterpret,
    select,
)

_SPARE_BITS = 44
"""There is room to add up this many bits' worth of terms that are not large."""
_ROUNDING = 2.0**-17


def may_overflow(dtype: str) -> bool:
    """Integers and float16 are summed in types of a far greater range."""
    return dtype in ("bfloat16", "float32", "float64")


def _largest_exponent(value: Expr) -> int:
    return int(np.finfo(dtype_of(value)).maxexp)


def _large_bits(value: Expr) -> int:
    limit = np.array(2.0 ** (_largest_exponent(value) - _SPARE_BITS), dtype_of(value))
    return int(limit.view(f"i{limit.itemsize}"))


def is_large(value: Expr) -> Expr:
    """Infinity and NaN are large too."""
    return magnitude(value) >= like(magnitude(value), _large_bits(value))


def any_large_squares(*sums: Expr) -> Expr:
    """Whether any is large, or is scaled already: as a word, a negative float is large."""
    words = [reinterpret(each, f"uint{bits(dtype_of(each))}") for each in sums]
    return reduce(maximum, words) >= like(words[0], _large_bits(sums[0]))


def as_large(squares: Sequence[Expr]) -> list[Expr]:
    """A compensated sum of squares, scaled and negated unless it is already."""
    zero = like(squares[0], 0)
    return [select(squares[0] < zero, part, zero - shrunk(shrunk(part))) for part in squares]


def unit(value: Expr) -> float:
    """The scale at which even the squares of any differences can be added up."""
    return 2.0 ** -(_largest_exponent(value) // 2 + _SPARE_BITS // 2 + 4)


def shrunk(value: Expr) -> Expr:
    return value * like(value, unit(value))


def grown(value: Expr) -> Expr:
    return value * like(value, 1 / unit(value))


def stepped_back(value: Expr, is_rounded_over: Expr) -> Expr:
    """Where rounding alone has made a value infinite, the largest number of its sign."""
    word = reinterpret(value, f"int{bits(dtype_of(value))}")
    return reinterpret(word - cast(dtype_of(word), is_rounded_over), dtype_of(value))


def restored_mean(mean: Expr, factor: Expr) -> Expr:
    """`mean * factor`. A mean of numbers always fits their type."""
    return stepped_back(mean * factor, is_finite(mean) & ~is_finite(mean * factor))


def restored_deviation(root: Expr) -> Expr:
    """`grown(root)`, which with few degrees of freedom may truly be too large."""
    top = float(np.finfo(dtype_of(root)).max) * unit(root) * (1 + _ROUNDING)
    return stepped_back(grown(root), (root <= like(root, top)) & ~is_finite(grown(root)))
