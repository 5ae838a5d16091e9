"""Which rank a quantile has among so many numbers, and which dtype, as NumPy decides them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Literal, get_args

import numpy as np

from ..arrays import array_likes
from ..language import arguments, dtypes

Method = Literal["linear", "lower", "higher", "nearest", "midpoint"]
_Array = np.ndarray[Any, Any]

_LIMB, _LIMBS = 17, 3
"""A mantissa is multiplied in pieces of so many bits, which leaves 44 for the count."""
_POINT = _LIMB * _LIMBS


class Quantiles:
    """The arguments `q` and `method`, checked. `q` runs from 0 to `whole`."""

    def __init__(self, q: Any, whole: int, method: Method) -> None:
        arguments.one_of("method", method, get_args(Method))
        array_likes.check_extras(q)
        try:
            self.given = np.array(q)
        except ValueError:
            raise ValueError("q must be a number or a sequence of numbers, but is ragged") from None
        if self.given.dtype.kind not in "iuf":
            raise TypeError(f"q must be a number or a sequence of numbers, not {q!r:.40}")
        if self.given.ndim > 1:
            raise ValueError(f"q may have one axis, not shape {self.given.shape}")
        if (outside := self.given[~((self.given >= 0) & (self.given <= whole))]).size:
            raise ValueError(f"q must lie between 0 and {whole}, not {outside[0]}")
        self._shares = np.ravel(self.given if whole == 1 else self.given / whole)
        self._is_weak, self.method = type(q) in (int, float), method
        is_at_ends = self._shares.dtype.kind != "f"
        self.interpolates = method == "midpoint" or (method == "linear" and not is_at_ends)

    def result_type(self, dtype: str) -> str:
        """A Python number leaves float32 float32, but a list of them is a float64 array."""
        if not self.interpolates:
            return dtype
        if dtype == "bool":
            raise TypeError("bool cannot be interpolated; use method='lower', or x.view(np.uint8)")
        if self._is_weak:
            return dtypes.mean_type(dtype)
        weights = (self._shares * 0.5).dtype
        return np.result_type("float32" if dtype == "bfloat16" else dtype, weights).name

    def binary(self, real: str) -> list[_Array]:
        """Each share as `mantissa * 2**-(52 + shift)`, with `2**-(shift + 1)` as a float too."""
        fraction, exponent = np.frexp(self._shares.astype(np.float64))
        mantissa, shift = np.ldexp(fraction, 53).astype(np.int64), 1 - exponent.astype(np.int64)
        return [mantissa, np.minimum(shift, 60), np.ldexp(0.5, -shift).astype(real)]


def located(
    count: Any, method: Method, shares: Iterable[Any], given: Callable[[np.bool_], Any] = np.asarray
) -> tuple[Any, Any]:
    """The rank to select, and how far the quantile lies beyond it; or, if that is negative, before
    the next rank. It takes arrays or tracers, with the shares in their `binary` form.

    NumPy's place is `(count - 1) * q` in float64, whose rounding decides the rank: 10 * 0.3 is 3,
    though 0.3 is a little less than three tenths. Not every device has float64, so that product is
    taken in integers.
    """
    mantissa, shift, scale = shares
    upper, lower = _rounded_product(np.maximum(count - 1, 0), mantissa)
    halves = upper >> shift
    rank, half = halves >> 1, halves & 1
    nearest_upper = ((rank + half) << (shift + 1)) - half
    coarse, fine = upper - nearest_upper, lower - (half << _POINT)
    weight = (coarse.astype(scale.dtype) + fine.astype(scale.dtype) * 2.0**-_POINT) * scale

    is_on_a_half = (upper == halves << shift) & (lower == 0)
    is_between = (half == 1) | ~is_on_a_half
    is_nearer_next = (half == 1) & (~is_on_a_half | (rank & 1 == 1))
    higher, nearest, midpoint = (given(np.bool_(method == x)) for x in get_args(Method)[2:])
    takes_next = (is_between & higher) | (is_nearer_next & nearest)
    return rank + takes_next, np.where(is_between & midpoint, -0.5, weight)


def _rounded_product(factor: Any, mantissa: Any) -> tuple[Any, Any]:
    """To 53 bits, with ties to even. Gives its bits from `_POINT` up, and those below."""
    upper, lower, mask = 0, 0, (1 << _LIMB) - 1
    for at in range(0, _POINT, _LIMB):
        limb = mantissa >> at
        upper = upper + factor * (limb & mask if at + _LIMB < _POINT else limb)
        upper, lower = upper >> _LIMB, lower | ((upper & mask) << at)
    ones = upper
    for distance in (1, 2, 4, 8, 16, 32):
        ones = ones | (ones >> distance)
    dropped = ones >> (53 - _POINT)
    is_odd = (lower & (dropped + 1)) != 0
    lower = (lower + ((dropped + is_odd) >> 1)) & ~dropped
    return upper + (lower >> _POINT), lower & ((1 << _POINT) - 1)
