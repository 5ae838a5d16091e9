"""Statistics without outliers: astropy's `sigma_clipped_stats`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..language import arguments, dtypes
from ..language.functions import uniform
from ..language.loops import States, iterate
from ..language.tracer import Scalar, Tracer, where
from . import reductions
from .operation import Axes, Dims, Operand, Where, operation
from .order import Slices, count_of_numbers, median_of, middles


def clipped_stats(
    x: Tracer, axis: int, sigma: float, max_iter: int, *, readmits: bool
) -> Sequence[Tracer]:
    """Of each line. If it `readmits`, only the last bounds decide which values count."""
    reach: Any = Scalar(arguments.positive("sigma", sigma))
    max_iter, result = arguments.count("max_iter", max_iter, 1), dtypes.mean_type(x.dtype)
    y: Any = x.astype(dtypes.working_type(result))
    y = where(np.isfinite(y), y, np.nan)

    def within(line: Any, low: Any, high: Any, deviation: Any) -> Tracer:
        """The median and the bounds would be rounded to the data's level, so neither is formed."""
        distance = (line * 0.5 - low * 0.5) + (line * 0.5 - high * 0.5)
        return where(abs(distance) > deviation * reach, np.nan, line)

    def clip(states: States) -> tuple[States, Tracer]:
        line, before, *_ = states
        bounds = [*middles(line, before, axis), reductions.nanstd(line, axis, keepdims=True)]
        kept = within(line, *bounds)
        count = count_of_numbers(kept, axis)
        return [kept, count, *bounds], (count == before) | (count == 0)

    starts = [y, count_of_numbers(y, axis), *[uniform(0, y.dtype, y.ndim)] * 3]
    kept, _, *bounds = iterate(clip, starts, axis, max_iter)
    starts_afresh: Any = Scalar(np.bool_(readmits))
    kept = within(where(starts_afresh, y, kept), *bounds)
    mean = reductions.nanmean(kept, axis, keepdims=True)
    std = reductions.nanstd(kept, axis, keepdims=True)
    return [each.astype(result) for each in (mean, median_of(kept, axis, skips_nan=True), std)]


@operation
def sigma_clipped_stats(
    x: Operand,
    axis: Axes = None,
    *,
    sigma: float = 3.0,
    max_iter: int = 5,
    device: Where = None,
    dim: Dims = None,
) -> tuple[Any, Any, Any]:
    """Sigma clipping: `(mean, median, std)` without outliers, such as a stack's cosmic rays.

    Values more than `sigma` standard deviations from the median are left out, again and again,
    until none is or `max_iter` times. NaN and infinity never count. As in astropy, with an `axis`
    a value comes back if it lies within the last bounds.

    >>> [float(each) for each in tk.sigma_clipped_stats([4, 6, 4, 6, 4, 6, 900], sigma=2)]
    [5.0, 5.0, 1.0]
    """
    slices = Slices("sigma_clipped_stats", x, axis)
    found = clipped_stats(slices.lines, slices.axis, sigma, max_iter, readmits=axis is not None)
    mean, median, std = (slices.shaped(each, keepdims=False) for each in found)
    return mean, median, std
