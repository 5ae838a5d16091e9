"""What the baselines share: their arguments, their input, and small steps of a fit."""

from __future__ import annotations

from typing import Any, get_args

import numpy as np

from ..language import arguments, dtypes
from ..language.functions import converted, stored
from ..language.tracer import Scalar, Tracer, where
from . import reductions
from .windows import Policy, Reach, slide

FitPolicy = Policy
"""A fit is told its policy at run time, so the modules for "raise" serve the others too."""
EPSILON = float(np.finfo(np.float64).eps)
"""What pybaselines divides by in the place of 0."""
_LARGEST_UNIT = 2.0**100
"""Its reciprocal is not yet subnormal in float32."""


def stopping_rule(tol: Any, max_iter: Any) -> tuple[float, int]:
    if not (tol := arguments.number("tol", tol)) >= 0:
        raise ValueError(f"tol must be at least 0, not {tol}")
    return float(tol), arguments.count("max_iter", max_iter)


def spectra(x: Tracer, axis: Any, nan_policy: Policy, dtype: str = "") -> tuple[Tracer, int]:
    """The checked input as float32 or float64, or else as `dtype`; and the axis of its lines."""
    arguments.one_of("nan_policy", nan_policy, get_args(Policy))
    if x.dtype == "bool":
        raise TypeError("x must hold numbers, not bool; use x.view(np.uint8)")
    along = arguments.one_axis(axis, x.ndim)
    if 0 in x.shape:
        raise ValueError(f"the input is empty (shape {x.shape})")
    working = dtype or dtypes.working_type(dtypes.mean_type(x.dtype))
    return converted(finite(x, along) if nan_policy == "raise" else x, working), along


def finite(x: Tracer, axis: int) -> Tracer:
    """`x`, checked by a window of one element. That is a kernel of its own, so that the fit's
    kernel serves every `nan_policy`."""
    if x.dtype not in dtypes.FLOATS:
        return x
    return stored(slide("moving_min", x, Reach(axis, 0), "raise"))


def has_weight(y: Tracer, nan_policy: Policy) -> Any:
    """Everywhere but at a NaN that is to be omitted."""
    return ~np.logical_and(np.isnan(y), Scalar(np.bool_(nan_policy == "omit")))


def total(terms: Tracer, axis: int) -> Any:
    return reductions.sum(terms, axis, keepdims=True)


def bounds(y: Tracer, axis: int) -> tuple[Any, Any]:
    return reductions.nanmin(y, axis, keepdims=True), reductions.nanmax(y, axis, keepdims=True)


def pedestal_of(low: Tracer, high: Tracer) -> Tracer:
    """What to take off a spectrum, so that rounding goes by its range and not by its level.

    That is its number nearest to 0 if all lie within a factor of two, and otherwise 0. Either can
    be subtracted exactly.
    """
    span = high - low
    return where(span < low, low, where(span < -high, high, 0))


def unit_of(low: Any, high: Any) -> Any:
    """A factor that brings a spectrum's largest magnitude near 1, so that no square overflows."""
    return 1 / np.fmin(np.fmax(np.fmax(-low, high), EPSILON), _LARGEST_UNIT)


def straight_line(t: Any, y: Any, axis: int) -> tuple[Tracer, Tracer]:
    """The intercept and slope of `y` over `t` by least squares, where neither is NaN."""

    def mean(terms: Tracer) -> Any:
        return reductions.nanmean(terms, axis, keepdims=True)

    t, y = where(np.isnan(y), y, t), where(np.isnan(t), t, y)
    t_mean, y_mean = mean(t), mean(y)
    deviation = t - t_mean
    variance, covariance = mean(deviation * deviation), mean(deviation * (y - y_mean))
    slope = where(variance > 0, covariance / variance, 0)
    return y_mean - slope * t_mean, slope
