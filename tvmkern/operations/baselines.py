"""Whole baselines: pybaselines' methods of these names, with `half_window = window // 2`.

Integer input gives float64.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..language import arguments, dtypes
from ..language.functions import converted, iterate, narrow, stored, table
from ..language.tracer import Scalar, Tracer, where
from . import reductions
from .operation import Dims, Operand, Out, Where, operation
from .windows import (
    LAST_AXIS,
    Policy,
    Reach,
    after_check,
    checked,
    radius_of,
    slide,
    window_means,
    window_shares,
    with_gaps,
)

_EPSILON = float(np.finfo(np.float64).eps)
_LARGEST_UNIT = 2.0**100
"""Its reciprocal is not yet subnormal in float32."""
_NOWHERE = 1 << 62


def _spectra(x: Tracer, window: int, axis: int, nan_policy: Policy) -> tuple[Tracer, Reach]:
    """The input as float32 or float64, and the window on it."""
    x, (reach,) = checked(x, window, axis, nan_policy, several=False)
    return converted(x, dtypes.working_type(dtypes.mean_type(x.dtype))), reach


def _midline(opened: Tracer, y: Tracer, reach: Reach, nan_policy: Policy) -> Tracer:
    """Halfway between the dilation and the erosion of the opening of `y`."""
    opened, policy = with_gaps(opened, y, nan_policy), after_check(nan_policy)
    high, low = (slide(op, opened, reach, policy) for op in ("moving_max", "moving_min"))
    return high * 0.5 + low * 0.5


def _bounds(y: Tracer, axis: int) -> tuple[Any, Any]:
    return reductions.nanmin(y, axis, keepdims=True), reductions.nanmax(y, axis, keepdims=True)


def _pedestal(low: Tracer, high: Tracer) -> Tracer:
    """What to take off a spectrum, so that rounding goes by its range and not by its level.

    That is its number nearest to 0 if all lie within a factor of two, and otherwise 0. Either can
    be subtracted exactly.
    """
    span = high - low
    return where(span < low, low, where(span < -high, high, 0))


@operation
def mor_baseline(
    x: Operand,
    window: int,
    axis: int = LAST_AXIS,
    *,
    nan_policy: Policy = "raise",
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The opening, lowered to the midline of its dilation and erosion where that lies below it.

    >>> tk.mor_baseline([2, 2, 9, 2, 2], 3).tolist()
    [2.0, 2.0, 2.0, 2.0, 2.0]
    """
    y, reach = _spectra(x, window, axis, nan_policy)
    opened = slide("opening", y, reach, nan_policy)
    least: Any = np.fmin if nan_policy == "omit" else np.minimum
    baseline = least(opened, _midline(opened, y, reach, nan_policy))
    return converted(baseline, dtypes.mean_type(x.dtype))


@operation
def imor_baseline(
    x: Operand,
    window: int,
    axis: int = LAST_AXIS,
    *,
    tol: float = 1e-3,
    max_iter: int = 200,
    nan_policy: Policy = "raise",
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """That midline, taken again and again under the data.

    Each spectrum stops, as it would alone, once a step's norm is below `tol` of the baseline's.

    >>> tk.imor_baseline([2, 2, 9, 2, 2], 3).tolist()
    [2.0, 2.0, 2.0, 2.0, 2.0]
    """
    tol, max_iter = arguments.number("tol", tol), arguments.integer("max_iter", max_iter)
    for name, value in (("tol", tol), ("max_iter", max_iter)):
        if not value >= 0:
            raise ValueError(f"{name} must be at least 0, not {value}")
    y, reach = _spectra(x, window, axis, nan_policy)
    if nan_policy == "raise":  # a window of one element checks the input, so the steps need not
        y = slide("moving_min", y, reach._replace(radius=0), nan_policy)
    policy = after_check(nan_policy)
    low, high = _bounds(y, reach.axis)
    pedestal = _pedestal(low, high)
    data: Any = y - pedestal
    # Norms are taken in units of the largest value, in which no square overflows.
    unit = 1 / np.fmin(np.fmax(np.fmax(-low, high), _EPSILON), _LARGEST_UNIT)

    def norm(values: Tracer) -> Any:
        scaled = values * unit
        return np.sqrt(reductions.nansum(scaled * scaled, reach.axis, keepdims=True))

    def midline(baseline: Tracer) -> Any:
        return _midline(slide("opening", baseline, reach, policy), data, reach, policy)

    def step(baseline: Any) -> tuple[Tracer, Tracer]:
        lowered = np.minimum(data, midline(baseline))
        size = np.maximum(norm(baseline + pedestal), _EPSILON * unit)
        done = norm(lowered - baseline) / size < Scalar(float(tol))
        return where(done, baseline, lowered), done

    baseline: Any = iterate(step, data, max_iter + 1)
    if nan_policy == "omit":
        baseline = where(np.isnan(baseline), midline(baseline), baseline)
    return converted(baseline + pedestal, dtypes.mean_type(x.dtype))


@operation
def rolling_ball_baseline(
    x: Operand,
    window: int,
    axis: int = LAST_AXIS,
    *,
    smooth_window: int | None = None,
    nan_policy: Policy = "raise",
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The opening's moving mean over `smooth_window` (by default `window`).

    Beyond each end the opening is continued along a straight line.

    >>> tk.rolling_ball_baseline([2, 2, 9, 2, 2], 3).round(9).tolist()
    [2.0, 2.0, 2.0, 2.0, 2.0]
    """
    radius = (
        radius_of(window) if smooth_window is None else radius_of(smooth_window, "smooth_window")
    )
    y, reach = _spectra(x, window, axis, nan_policy)
    opened = with_gaps(slide("opening", y, reach, nan_policy), y, nan_policy)
    pedestal = _pedestal(*_bounds(opened, reach.axis))
    values = opened - pedestal

    # A window's mean is its total over its weight. Both are divided by its clipped length, as the
    # moving mean gives them, and then gain what lies beyond the spectrum's ends.
    n, omit = y.shape[reach.axis], nan_policy == "omit"
    smoothing, places = Reach(reach.axis, min(radius, n - 1)), np.arange(n)
    lengths = np.minimum(places, smoothing.radius) + np.minimum(places[::-1], smoothing.radius) + 1
    per_place = table(1 / lengths, y.dtype, y, reach.axis)
    total = window_means(values, smoothing, after_check(nan_policy))
    weight: Any = window_shares(values, smoothing) if omit else 1
    for is_last in (False, True):
        lacking, their_mean = _beyond_end(values, reach.axis, radius, is_last, is_padded=omit)
        share = lacking * per_place
        total, weight = total + where(lacking > 0, share * their_mean, 0), weight + share
    return converted(total / weight + pedestal, dtypes.mean_type(x.dtype))


def _beyond_end(
    values: Tracer, axis: int, radius: int, is_last: bool, is_padded: bool
) -> tuple[Tracer, Tracer]:
    """How many places each window lacks beyond a spectrum's first, or last, number; and the mean
    there of the least-squares line through the numbers among the outermost `radius` places."""
    n, dtype = values.shape[axis], values.dtype
    places = np.arange(n)[:: -1 if is_last else 1]
    edge: Any = values
    if is_padded:  # NaN may put the end anywhere
        inwards = table(places, "int64", values, axis)
        end = stored(reductions.min(where(np.isnan(edge), _NOWHERE, inwards), axis, keepdims=True))
        distance = stored((inwards - end).astype(dtype))
        reach = Scalar(float(radius))
        lacking = where((distance >= 0) & (distance < reach), reach - distance, 0)
        fitted = where(distance < reach, distance, np.nan)
    else:
        length = min(max(radius, 1), n)
        first = n - length if is_last else 0
        edge = narrow(values, axis, first, length)
        fitted = table(places[first : first + length], dtype, values, axis)
        lacking = table(np.maximum(float(radius) - places, 0), dtype, values, axis)
    intercept, slope = map(stored, _straight_line(fitted, edge, axis))
    return lacking, intercept - slope * ((lacking + 1) * 0.5)


def _straight_line(t: Any, y: Any, axis: int) -> tuple[Tracer, Tracer]:
    """The intercept and slope of `y` over `t` by least squares, where neither is NaN."""

    def mean(terms: Tracer) -> Any:
        return reductions.nanmean(terms, axis, keepdims=True)

    t, y = where(np.isnan(y), y, t), where(np.isnan(t), t, y)
    t_mean, y_mean = mean(t), mean(y)
    deviation = t - t_mean
    variance, covariance = mean(deviation * deviation), mean(deviation * (y - y_mean))
    slope = where(variance > 0, covariance / variance, 0)
    return y_mean - slope * t_mean, slope
