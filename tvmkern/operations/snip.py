"""The SNIP baseline: pybaselines' `snip`, with `max_half_window = window // 2`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..language import dtypes
from ..language.functions import converted, uniform
from ..language.loops import States, iterate
from ..language.places import offset, positions, sliced, take
from ..language.tracer import Tracer, where
from . import reductions
from .fitting import FitPolicy, pedestal_of, spectra, straight_line
from .operation import Dims, Operand, Out, Where, operation
from .windows import LAST_AXIS, checked


@operation
def snip_baseline(
    x: Operand,
    window: int,
    axis: int = LAST_AXIS,
    *,
    decreasing: bool = False,
    nan_policy: FitPolicy = "raise",
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The SNIP baseline: statistics-sensitive non-linear iterative peak clipping.

    Each point is lowered to the mean of the two at a distance on either side, for every distance
    from 1 to `window // 2`, or the other way round if `decreasing`. Beyond each end the spectrum is
    continued along a straight line. SNIP has no weights, so it cannot omit NaN.

    >>> tk.snip_baseline([2, 2, 2, 9, 2, 2, 2], 3).tolist()
    [2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0]
    """
    if nan_policy == "omit":
        raise ValueError("nan_policy must be 'raise' or 'propagate': SNIP cannot omit NaN")
    if not isinstance(decreasing, bool | np.bool_):
        raise TypeError(f"decreasing must be True or False, not {decreasing!r:.40}")
    x, (reach,) = checked(x, window, axis, nan_policy, several=False)
    y, axis = spectra(x, axis, nan_policy)
    n = y.shape[axis]
    radius = min(reach.radius, (n - 1) // 2)
    low, high = (each(y, axis, keepdims=True) for each in (reductions.min, reductions.max))
    pedestal = pedestal_of(low, high)
    places: Any = positions(axis, y.ndim, n + 3 * radius)
    # Beyond either end, `take` finds the last `radius` places, whose infinities clip nothing.
    extended = _extended(y - pedestal, places, axis, radius)
    padded = where(places < offset(n + 2 * radius), extended, np.inf)

    def clip(states: States) -> tuple[States, Tracer]:
        line, distance = states
        left, right = (
            take(line, at, axis, is_checked=False) for at in (places - distance, places + distance)
        )
        middle = left * 0.5 + right * 0.5
        following = distance + offset(-1 if decreasing else 1)
        return [where(middle < line, middle, line), following], following == 0

    first = uniform(radius if decreasing else 1, "int64", y.ndim)
    clipped = iterate(clip, [padded, first], axis, radius)[0]
    level = where(np.isfinite(low) & np.isfinite(high), pedestal, np.nan)
    return converted(sliced(clipped, axis, radius, n) + level, dtypes.mean_type(x.dtype))


def _extended(y: Tracer, places: Any, axis: int, radius: int) -> Tracer:
    """With `radius` more places at each end, on the least-squares line through the outermost."""
    n, fitted = y.shape[axis], max(radius, 1)
    inwards = positions(axis, y.ndim, fitted).astype(y.dtype)
    from_first, from_last = places - offset(radius), offset(n - 1 + radius) - places
    extended = take(y, from_first, axis, is_checked=False)
    for distance, start, step in ((from_first, 0, 1), (from_last, n - 1, -1)):
        intercept, slope = straight_line(inwards, sliced(y, axis, start, fitted, step), axis)
        extended = where(distance < 0, intercept + slope * distance.astype(y.dtype), extended)
    return extended
