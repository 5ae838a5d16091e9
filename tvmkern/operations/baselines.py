"""Whole baselines: pybaselines' methods of these names, with `half_window = window // 2`.

Integer input gives float64.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..language import dtypes
from ..language.functions import converted
from ..language.loops import States, iterate
from ..language.places import positions, sliced
from ..language.tracer import Scalar, Tracer, where
from . import reductions
from .fitting import EPSILON, bounds, pedestal_of, stopping_rule, straight_line, unit_of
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
    """The morphological baseline (Mor) of Perez-Pueyo et al.

    It is the opening, lowered to the mean of the opening's dilation and erosion where that lies
    below it. `window` should be wider than the widest peak.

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
    """The improved morphological baseline (IMor) of Dai et al., which is smoother than Mor.

    Each step takes the mean of the dilation and the erosion of the last baseline's opening, and
    keeps it below the data. A spectrum stops, as it would alone, once a step's norm is below `tol`
    of the baseline's.

    >>> tk.imor_baseline([2, 2, 9, 2, 2], 3).tolist()
    [2.0, 2.0, 2.0, 2.0, 2.0]
    """
    tol, max_iter = stopping_rule(tol, max_iter)
    y, reach = _spectra(x, window, axis, nan_policy)
    if nan_policy == "raise":  # a window of one element checks the input, so the steps need not
        y = slide("moving_min", y, reach._replace(radius=0), nan_policy)
    policy = after_check(nan_policy)
    low, high = bounds(y, reach.axis)
    pedestal = pedestal_of(low, high)
    data: Any = y - pedestal
    unit = unit_of(low, high)

    def norm(values: Tracer) -> Any:
        scaled = values * unit
        return np.sqrt(reductions.nansum(scaled * scaled, reach.axis, keepdims=True))

    def midline(baseline: Tracer) -> Any:
        return _midline(slide("opening", baseline, reach, policy), data, reach, policy)

    def step(states: States) -> tuple[States, Tracer]:
        baseline: Any = states[0]
        lowered = np.minimum(data, midline(baseline))
        size = np.maximum(norm(baseline + pedestal), EPSILON * unit)
        done = norm(lowered - baseline) / size < Scalar(tol)
        return [where(done, baseline, lowered)], done

    baseline: Any = iterate(step, [data], reach.axis, max_iter + 1)[0]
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
    """The rolling ball baseline of Kneen and Annegarn: the opening, smoothed by a moving mean.

    The mean is over `smooth_window`, by default `window`. Beyond each end the opening is continued
    along a straight line.

    >>> tk.rolling_ball_baseline([2, 2, 9, 2, 2], 3).round(9).tolist()
    [2.0, 2.0, 2.0, 2.0, 2.0]
    """
    radius = (
        radius_of(window) if smooth_window is None else radius_of(smooth_window, "smooth_window")
    )
    y, reach = _spectra(x, window, axis, nan_policy)
    opened = with_gaps(slide("opening", y, reach, nan_policy), y, nan_policy)
    pedestal = pedestal_of(*bounds(opened, reach.axis))
    smooth = _extended_means(opened - pedestal, reach.axis, radius, nan_policy)
    return converted(smooth + pedestal, dtypes.mean_type(x.dtype))


def _extended_means(y: Tracer, axis: int, radius: int, nan_policy: Policy) -> Any:
    """The moving mean of a spectrum that goes on beyond its first and last numbers, along the
    least-squares line through its outermost `radius` places."""
    n, is_padded = y.shape[axis], nan_policy == "omit"
    reach = Reach(axis, min(radius, n - 1))
    wide: Any = Scalar(float(radius))
    places: Any = positions(axis, y.ndim, n)
    ends: list[Any] = [
        partial(sliced, axis=axis, start=at, step=step) for at, step in ((0, 1), (n - 1, -1))
    ]
    before, after = (np.minimum(wide, end(places, length=n).astype(y.dtype)) for end in ends)

    # Both sums are over the clipped window's length, as the moving mean gives them.
    total: Any = window_means(y, reach, after_check(nan_policy))
    weight: Any = window_shares(y, reach) if is_padded else 1
    for end in ends:
        inwards: Any = end(places, length=n)
        if is_padded:
            inwards -= reductions.min(where(np.isnan(y), _NOWHERE, inwards), axis, keepdims=True)
        distance = inwards.astype(y.dtype)
        points = [where(distance < wide, distance, np.nan), y]
        if not is_padded:  # the rest need not be read
            points = [end(each, length=min(max(radius, 1), n)) for each in points]
        intercept, slope = straight_line(points[0], points[1], axis)
        lacking = where((distance >= 0) & (distance < wide), wide - distance, 0)
        their_mean, share = (
            intercept - slope * ((lacking + 1) * 0.5),
            lacking / (before + 1 + after),
        )
        total, weight = total + where(lacking > 0, share * their_mean, 0), weight + share
    return total / weight
