"""Reductions of the elements that a mask selects, as NumPy's `where=` gives them.

Each replaces the other elements by a number that changes nothing, and reduces that.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..language import dtypes
from ..language.functions import reduce, stored
from ..language.tracer import Scalar, Tracer, where

_LONG_ENOUGH = 64
"""A line that fills a few vectors."""


def mask_for(x: Tracer, mask: Any) -> Tracer | None:
    """The argument `where`, checked. None if it is the default, which selects everything."""
    if not isinstance(mask, Tracer):
        return None
    if mask.dtype != "bool":
        raise TypeError(f"where must be a mask of booleans, not {mask.dtype}")
    sizes = zip(reversed(mask.shape), reversed(x.shape), strict=False)
    if mask.ndim > x.ndim or any(m not in (1, n) for m, n in sizes):
        raise ValueError(
            f"where has shape {mask.shape}, which does not broadcast to the input's {x.shape}"
        )
    return mask


def _in_stages(op: str, x: Tracer, axes: Sequence[int], result: str, **scalars: Any) -> Tracer:
    """Along one axis first, since only such a reduction shares a kernel with the maps before it."""
    if len(axes) < 2:
        return reduce(op, x, axes, result, **scalars)[0]
    first = max(axes, key=lambda axis: (min(x.shape[axis], _LONG_ENOUGH), x.order.index(axis)))
    parts = stored(reduce(op, x, [first], result, **scalars)[0])
    merge = "sum" if op == "count_nonzero" else op
    return stored(reduce(merge, parts, axes, result, **scalars)[0])


def total(x: Tracer, mask: Tracer, axes: Sequence[int], result: str, skips_nan: bool) -> Tracer:
    """As NumPy does, it converts each element to `result` first."""
    x = x.astype(result) if not skips_nan else where(np.isnan(x), 0, x).astype(result)
    terms = where(mask, x, np.zeros((), "bool")).astype(dtypes.working_type(result))
    return _in_stages("sum", terms, axes, dtypes.sum_type(terms.dtype)).astype(result)


def extreme(op: str, x: Tracer, mask: Tracer, axes: Sequence[int], initial: Any) -> Tracer:
    filled = where(mask, x, Scalar(initial))
    return _in_stages(op, filled, axes, x.dtype, seeded=True, initial=initial)


class Selection:
    """The selected elements of each slice, as floats of at least 32 bits."""

    def __init__(self, x: Tracer, mask: Tracer, axes: Sequence[int], skips_nan: bool) -> None:
        self._x, self._mask, self._axes, self._skips_nan = x, mask, axes, skips_nan
        self._result = dtypes.mean_type(x.dtype)
        real, selected = self._read()
        self._count: Any = _in_stages("count_nonzero", selected, axes, "int64").astype(real.dtype)
        self._mean: Any = self._sum(real, selected) / self._count

    def _read(self) -> tuple[Any, Tracer]:
        """The elements, and which of them count. Two passes that shared these would store them."""
        real: Any = self._x.astype(dtypes.working_type(self._result))
        eligible = ~np.isnan(real) if self._skips_nan else np.ones_like(real, "bool")
        return real, eligible & self._mask

    def _sum(self, terms: Tracer, selected: Tracer) -> Any:
        return _in_stages("sum", where(selected, terms, 0), self._axes, terms.dtype)

    def mean(self) -> Tracer:
        """NaN where nothing is selected."""
        mean: Tracer = self._mean.astype(self._result)
        return mean

    def variance(self, ddof: float, root: bool) -> Tracer:
        """In two passes. The sum of the deviations makes up for the rounding of the mean."""
        real, selected = self._read()
        deviations = real - self._mean
        residue, squares = (self._sum(x, selected) for x in (deviations, deviations * deviations))
        squares = np.maximum(squares - residue * (residue / np.maximum(self._count, 1)), 0)
        freedom = self._count - Scalar(ddof)
        variance: Any = squares / where(freedom > 0, freedom, math.nan if self._skips_nan else 0)
        found: Tracer = np.sqrt(variance) if root else variance
        return found.astype(self._result)
