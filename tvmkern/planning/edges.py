"""How a kernel finds a value's bin among given edges: the tables that the host works out for it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..expressions.cells import cell_of, distance_key
from ..language import dtypes
from ..language.bins import Edges

_CELLS_PER_BIN, _CACHED_CELLS = 8, 1 << 13
_LEAST_KEY = np.float32(np.finfo(np.float32).tiny).view(np.int32)
"""Subnormal distances share the first cell, since a device may take them for 0."""


class Search(NamedTuple):
    cells: np.ndarray[Any, Any]
    """For each cell, how many of the thresholds lie in those before it."""
    thresholds: np.ndarray[Any, Any]
    """The least value of each bin but the first, and then some padding."""
    scalars: dict[str, float]


def compared_as(dtype: str) -> list[str]:
    """The types in which values of `dtype` may meet the edges. The first holds them exactly."""
    if dtype in dtypes.FLOATS:
        return [dtypes.working_type(dtype)]
    return {2: ["int32"], 4: ["int64"], 8: [dtype, "float64"]}[dtypes.ITEMSIZE[dtype]]


def search_for(dtype: str, edges: Edges) -> Search:
    least, greatest = _neighbours(dtype, edges)
    inner = least[1:-1]
    with np.errstate(all="ignore"):
        counts, scalars = _best_grid(inner)
    span, real = int(counts.max()), least.dtype
    padding = np.full(span + 1, np.inf if real.kind == "f" else np.iinfo(real).max, real)
    scalars |= {"span": span, "low": least[0].item(), "high": greatest[-1].item()}
    cells = (np.cumsum(counts) - counts).astype(np.int32)
    return Search(cells, np.concatenate([inner, padding]), scalars)


def _neighbours(dtype: str, edges: Edges) -> tuple[Edges, Edges]:
    """In the type that the kernel compares in, the least value that NumPy would not find below
    each edge, and the greatest that it would not find above."""
    common = np.result_type(dtypes.working_type(dtype), edges.dtype)
    exact, *rounded = compared_as(dtype)
    if rounded:  # NumPy rounds 64-bit integers too, where it must compare them as floats
        held = edges.astype(np.float64 if common.kind == "f" else exact)
        return held, held
    wide = edges.astype(np.float64)
    if dtype in dtypes.INTEGERS:
        wide = wide.clip(np.iinfo(dtype).min - 1, np.iinfo(dtype).max + 1)
        return np.ceil(wide).astype(exact), np.floor(wide).astype(exact)
    with np.errstate(all="ignore"):
        near = wide.astype(exact)
        up, down = np.nextafter(near, np.inf), np.nextafter(near, -np.inf)
    return np.where(near < wide, up, near), np.where(near > wide, down, near)


def _best_grid(thresholds: Edges) -> tuple[np.ndarray[Any, Any], dict[str, float]]:
    """How many thresholds each cell has, in the grid whose fullest cell has the fewest."""
    real = np.float64 if thresholds.dtype == np.float64 else np.float32
    finite = thresholds[np.isfinite(thresholds)].astype(real)
    ends = finite[[0, -1]] if finite.size else np.zeros(2, real)
    cells = max(min(_CELLS_PER_BIN * len(thresholds), _CACHED_CELLS), 2 * len(thresholds), 1)
    # The first origin suits equal bins, and the nearer ones suit bins that grow.
    origins = [ends[0] - (ends[1] - ends[0]) * real(2.0**-power) for power in range(0, 25, 3)]
    grids = []
    for origin in filter(np.isfinite, (*origins, real(0))):
        first, last = np.maximum(distance_key(ends, origin), _LEAST_KEY)
        shift = (int(last - first) // cells).bit_length()
        found = cell_of(distance_key(thresholds, origin), first, shift, cells - 1)
        scalars = {"origin": float(origin), "first_key": int(first), "shift": shift}
        grids.append((np.bincount(found, minlength=cells), scalars | {"last_cell": cells - 1}))
        if grids[-1][0].max() <= 1:
            break
    return min(grids, key=lambda grid: grid[0].max())
