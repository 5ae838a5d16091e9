"""Medians and quantiles. All are exact, and none sorts its input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ..language import dtypes
from ..language.arguments import axes_of
from ..language.functions import joined, leading, reduce, squeeze, table, uniform, zeros
from ..language.functions import window as slid
from ..language.places import ranked
from ..language.tracer import Scalar, Tracer, where
from .operation import Axes, Dims, Operand, Out, Where, operation
from .quantile_ranks import Method, Quantiles, located
from .windows import LAST_AXIS, Policy, checked, omits

Shares: TypeAlias = float | Sequence[float] | np.ndarray[Any, Any]


class Slices:
    """An array's slices over some axes, each as one line along `axis`."""

    def __init__(self, name: str, x: Tracer, axis: Axes) -> None:
        self._axes = self._given = axes_of(axis, x.ndim)
        if any(x.shape[each] == 0 for each in self._axes):
            raise ValueError(
                f"{name} over an empty axis has no value (shape {x.shape}, axis={axis})"
            )
        if not self._axes:  # each element is a slice
            x, self._axes = leading(x, None), (0,)
        self.lines, self.axis = joined(x, self._axes), self._axes[0]

    def shaped(self, found: Tracer, keepdims: bool, new_axes: int = 0) -> Tracer:
        if keepdims and self._given:
            return found
        return squeeze(found, [axis + new_axes for axis in self._axes])


def count_of_numbers(y: Tracer, axis: int, skips_nan: bool = True) -> Any:
    """Where NaN is not skipped, it counts as one."""
    if y.dtype not in dtypes.FLOATS or not skips_nan:
        return uniform(y.shape[axis], "int64", y.ndim)
    return reduce("nancount", y, [axis], "int64")[0]


def _unless_empty(found: Tracer, count: Any) -> Tracer:
    return where(count < 1, np.nan, found)


def middles(y: Tracer, count: Any, axis: int, skips_nan: bool = True) -> tuple[Any, Any]:
    """The two middle ones of a line's numbers, as float32 or float64. An odd count has but one."""
    real = dtypes.working_type(dtypes.mean_type(y.dtype))
    low, high = (each.astype(real) for each in ranked(y, (count - 1) >> 1, axis, skips_nan))
    return low, where(count & 1 == 1, low, high)


def median_of(y: Tracer, axis: int, skips_nan: bool) -> Tracer:
    count = count_of_numbers(y, axis, skips_nan)
    low, high = middles(y, count, axis, skips_nan)
    mean = where(np.isinf(low + high), low * 0.5 + high * 0.5, (low + high) * 0.5)
    return _unless_empty(where(low == high, low, mean), count)


def quantiles_of(y: Tracer, axis: int, q: Quantiles, skips_nan: bool, *, as_value: bool) -> Tracer:
    """For each line, a line of its quantiles; or else the only one."""

    def uploaded(numbers: np.ndarray[Any, Any]) -> Tracer:
        if as_value:
            return uniform(numbers[0], numbers.dtype.name, y.ndim)
        return table(numbers, numbers.dtype.name, y, axis)

    n, is_float, result = y.shape[axis], y.dtype in dtypes.FLOATS, q.result_type(y.dtype)
    count = count_of_numbers(y, axis, skips_nan)
    real = dtypes.working_type(dtypes.mean_type(result))
    if skips_nan and is_float:
        rank, weight = located(count, q.method, map(uploaded, q.binary(real)), Scalar)
    else:
        ranks, weights = located(np.full(1, n), q.method, q.binary("float64"))
        rank, weight = uploaded(ranks), uploaded(weights.astype(real))
    found, following = ranked(y, rank, axis, skips_nan)
    if result in dtypes.FLOATS:
        between = _interpolated(found, following, weight)
        interpolates: Any = Scalar(np.bool_(q.interpolates))
        found = where(interpolates, between, found.astype(real))
        found = _unless_empty(found, count)
    return found.astype(result)


def _interpolated(low: Any, high: Any, weight: Any) -> Any:
    """From the nearer end, as NumPy does. A difference of integers always fits an unsigned one."""
    if low.dtype in dtypes.FLOATS:
        span = high - low
    else:
        span = high.astype(dtypes.unsigned(low.dtype)) - low.astype(dtypes.unsigned(low.dtype))
    low, high, span = (each.astype(weight.dtype) for each in (low, high, span))
    # The sign is the product's own, but keeps that and the sum from becoming one rounding.
    return where(weight < 0, high, low) + np.copysign(span * weight, weight)


def _median(name: str, x: Tracer, axis: Axes, keepdims: bool) -> Tracer:
    slices = Slices(name, x, axis)
    found = median_of(slices.lines, slices.axis, name.startswith("nan"))
    return slices.shaped(found.astype(dtypes.mean_type(x.dtype)), keepdims)


def _quantile(name: str, x: Tracer, q: Quantiles, axis: Axes, keepdims: bool) -> Tracer:
    slices = Slices(name, x, axis)
    lines, along = slices.lines, slices.axis
    if q.given.size:
        found = quantiles_of(lines, along, q, name.startswith("nan"), as_value=False)
    else:
        shape = [0 if each == along else size for each, size in enumerate(lines.shape)]
        found = zeros(shape, q.result_type(x.dtype))
    if not q.given.ndim:
        return slices.shaped(found, keepdims)
    found = leading(found, along, name=name.removeprefix("nan"), coordinates=q.given)
    return slices.shaped(found, keepdims, new_axes=1)


@operation
def median(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The median: the middle value, or the mean of the middle two. NaN propagates.

    >>> tk.median([[3, 1, 900], [4, 2, 2]], axis=1).tolist()
    [3.0, 2.0]
    """
    return _median("median", x, axis, keepdims)


@operation
def nanmedian(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The median of the values that are not NaN; NaN if there are none.

    >>> float(tk.nanmedian([1.0, np.nan, 4.0]))
    2.5
    """
    return _median("nanmedian", x, axis, keepdims)


@operation
def quantile(
    x: Operand,
    q: Shares,
    axis: Axes = None,
    *,
    method: Method = "linear",
    keepdims: bool = False,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The quantile: the value that a share `q` of the data, from 0 to 1, lies below.

    For a sequence `q`, its axis comes first. Between two values, `method` interpolates ("linear",
    "midpoint") or takes one of them ("lower", "higher", "nearest"). NaN propagates.

    >>> tk.quantile([10, 20, 40], [0.25, 0.75]).tolist()
    [15.0, 30.0]
    """
    return _quantile("quantile", x, Quantiles(q, 1, method), axis, keepdims)


@operation
def nanquantile(
    x: Operand,
    q: Shares,
    axis: Axes = None,
    *,
    method: Method = "linear",
    keepdims: bool = False,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The `quantile` of the values that are not NaN; NaN if there are none.

    >>> float(tk.nanquantile([10, np.nan, 20, 40], 0.75, method="lower"))
    20.0
    """
    return _quantile("nanquantile", x, Quantiles(q, 1, method), axis, keepdims)


@operation
def percentile(
    x: Operand,
    q: Shares,
    axis: Axes = None,
    *,
    method: Method = "linear",
    keepdims: bool = False,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The percentile: the `quantile` for a `q` from 0 to 100.

    >>> tk.percentile([10, 20, 40], [25, 75]).tolist()
    [15.0, 30.0]
    """
    return _quantile("percentile", x, Quantiles(q, 100, method), axis, keepdims)


@operation
def nanpercentile(
    x: Operand,
    q: Shares,
    axis: Axes = None,
    *,
    method: Method = "linear",
    keepdims: bool = False,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The `percentile` of the values that are not NaN; NaN if there are none.

    >>> float(tk.nanpercentile([10, np.nan, 20, 40], 75))
    30.0
    """
    return _quantile("nanpercentile", x, Quantiles(q, 100, method), axis, keepdims)


@operation
def moving_median(
    x: Operand,
    window: int,
    axis: int = LAST_AXIS,
    *,
    nan_policy: Policy = "raise",
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The median filter: the median of each centred window, clipped at the ends.

    It removes spikes narrower than half the window, and keeps steps. Integers give float64.

    >>> tk.moving_median([1, 2, 900, 4, 5], 3).tolist()
    [1.5, 2.0, 4.0, 5.0, 4.5]
    """
    x, ((along, radius),) = checked(x, window, axis, nan_policy, several=False)
    result, is_strict, omit = dtypes.mean_type(x.dtype), nan_policy == "raise", omits(x, nan_policy)
    return slid("moving_median", x, along, result, is_checked=is_strict, radius=radius, omit=omit)
