"""How a histogram's kernel finds each value's bin: all that the host works out for it."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ..language import dtypes
from ..language.bins import Edges, is_too_wide
from ..language.kernel import Kernel
from .edges import compared_as, search_for

BYTE_VALUES = 256
_TINY = 2.0**-900
_HALVABLE = ("bfloat16", "float32", "float64")
_BLOCK = 1 << 16
_ON_BYTES = Kernel("byte_histogram", "uint8", "int64")


class BinSearch(NamedTuple):
    kernel: Kernel
    tables: list[np.ndarray[Any, Any]]
    scalars: dict[str, float]
    unit: float = 1
    """What the input is divided by first."""


def _outside(edges: Edges, clamp: bool) -> dict[str, float]:
    """The bins of the values outside the range."""
    return {"below": 0, "above": len(edges) - 2} if clamp else {"below": -1, "above": -1}


def _of_bytes(dtype: str, edges: Edges, clamp: bool) -> BinSearch:
    """Any byte but 0 is a true boolean."""
    values = np.arange(BYTE_VALUES, dtype=np.uint8)
    values = values.clip(0, 1) if dtype == "bool" else values.view(dtype)
    table = np.minimum(np.searchsorted(edges, values, "right") - 1, len(edges) - 2).astype(np.int32)
    table[values < edges[0]], table[values > edges[-1]] = _outside(edges, clamp).values()
    return BinSearch(_ON_BYTES, [table], {})


def binning_between(dtype: str, edges: Edges, clamp: bool) -> BinSearch:
    """For edges that the caller has given."""
    edges = edges.astype(np.float32) if edges.dtype.name == "bfloat16" else edges
    if dtypes.ITEMSIZE[dtype] == 1:
        return _of_bytes(dtype, edges, clamp)
    cells, thresholds, scalars = search_for(dtype, edges)
    kernel = Kernel("edge_histogram", dtype, thresholds.dtype.name)
    return BinSearch(kernel, [cells, thresholds], scalars | _outside(edges, clamp))


def kernels_between(dtype: str) -> list[Kernel]:
    """All that a histogram of this dtype can launch, whatever edges it is given."""
    if dtypes.ITEMSIZE[dtype] == 1:
        return [_ON_BYTES]
    return [Kernel("edge_histogram", dtype, real) for real in compared_as(dtype)]


def binning_for(dtype: str, edges: Edges, limits: Any, clamp: bool) -> BinSearch:
    """For equal bins."""
    if dtypes.ITEMSIZE[dtype] == 1:
        return _of_bytes(dtype, edges, clamp)
    # The scale could overflow; dividing by a power of two moves no value's bin.
    ends = edges[[0, -1]]
    unit = _TINY if dtype == "float64" and abs(ends).max() < _TINY else 1
    if dtype in _HALVABLE and edges.itemsize > 2 and is_too_wide(ends):  # or the range could
        unit = 2
    table, scalars = _scaling(dtype, edges if unit == 1 else edges / unit)
    scalars |= _outside(edges, clamp) | _integer_limits(dtype, limits)
    return BinSearch(Kernel("histogram", dtype, table.dtype.name), [table], scalars, unit)


def kernels_for(dtype: str) -> list[Kernel]:
    """All that a histogram of this dtype can launch, whatever its range."""
    if dtypes.ITEMSIZE[dtype] == 1:
        return [_ON_BYTES]
    may_be_narrow = dtype in dtypes.FLOATS and dtype != "float64"
    kernels = [Kernel("histogram", dtype, "float64")]
    kernels += [Kernel("histogram", dtype, "float32")] * may_be_narrow
    kernels += [Kernel("halve", dtype, dtype)] * (dtype in _HALVABLE)
    return kernels + [Kernel("divide", dtype, dtype)] * (dtype == "float64")


def _scaling(
    dtype: str, edges: np.ndarray[Any, Any]
) -> tuple[np.ndarray[Any, Any], dict[str, float]]:
    """The edges in the narrowest type that finds every bin to within one, and how it finds them."""
    bins = len(edges) - 1
    narrow = dtype in dtypes.FLOATS and edges.itemsize <= 4
    for real in (np.float32, np.float64)[not narrow :]:
        table = edges.astype(real, copy=False)
        with np.errstate(all="ignore"):
            scale = real(bins) / (table[-1] - table[0])
            # Rounded arithmetic is monotonic, so no value strays further than the edges do.
            margin = float(np.max([_stray(table, scale, at) for at in range(0, bins + 1, _BLOCK)]))
        margin += 4 * bins * float(np.finfo(real).eps)
        if margin < 1 and scale >= np.finfo(real).tiny:
            break
    if not math.isfinite(margin):
        raise ValueError(
            f"the range [{edges[0]}, {edges[-1]}] is too wide or too narrow for {bins} bins"
        )
    return table, {
        "low": float(table[0]),
        "high": float(table[-1]),
        "scale": float(scale),
        "margin": margin,
    }


def _stray(table: np.ndarray[Any, Any], scale: Any, start: int) -> Any:
    """How far, in bins, scaling puts any of a block of edges from its own number."""
    places = (table[start : start + _BLOCK] - table[0]) * scale
    return np.abs(places - np.arange(start, start + len(places))).max()


def _integer_limits(dtype: str, limits: Any) -> dict[str, float]:
    """NumPy compares 64-bit integers with a range of integers exactly, before they round."""
    if dtype not in ("int64", "uint64"):
        return {}
    extremes = np.iinfo(dtype)
    first, last = extremes.min, extremes.max
    if limits is not None and limits[0] != limits[1]:
        exact = [int(each) if isinstance(each, int | np.integer) else None for each in limits]
        first = first if exact[0] is None else min(max(exact[0], first), last)
        last = last if exact[1] is None else max(min(exact[1], last), extremes.min)
    return {"first": first, "last": last}
