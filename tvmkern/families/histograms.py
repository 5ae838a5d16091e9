"""Histograms on views. The host works out edges and tables; kernels do all the counting."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..runtime import canonical, dtypes
from ..runtime.catalogue import Kernel
from ..runtime.layout import Layout, View
from ..runtime.site import Site
from .arithmetic import binary
from .reductions import extreme, minmax, read_numbers

MAX_BINS = 1 << 28
_BYTE_VALUES = 256
_TINY = 2.0**-900


def _check_bins(name: str, bins: int, least: int) -> int:
    if not least <= bins <= MAX_BINS:
        raise ValueError(f"{name} must be from {least} to {MAX_BINS}, not {bins}")
    return bins


def _count(
    site: Site,
    out: View | None,
    x: View,
    kernel: Kernel,
    axes: Sequence[int],
    bins: int,
    tables: Sequence[View] = (),
    **scalars: float,
) -> View:
    x, lines = site.lines(x, axes)
    kept = canonical.reduced(x.layout, axes, "int64")
    layout = Layout.dense((*kept.shape, bins), "int64", [*kept.order, len(kept.shape)])
    if not (x.layout.size and bins):
        return site.zeros(layout)
    counts = site.output(layout, out, x)
    site.run(kernel, [*tables, x, counts], watch=False, **lines._asdict(), bins=bins, **scalars)
    return counts


def _bounds(site: Site, x: View) -> list[Any]:
    """The least and greatest value that is not NaN."""
    bounds = [read_numbers(site, each)[()] for each in minmax(site, None, x, None, False)]
    if bounds[0] != bounds[0]:
        found = (extreme(site, None, x, None, False, op, None) for op in ("nanmin", "nanmax"))
        bounds = [read_numbers(site, each)[()] for each in found]
    return bounds


def bincount(site: Site, out: View | None, x: View, axis: Any, minlength: int) -> View:
    axes, bins = canonical.axes_of(axis, len(x.shape)), _check_bins("minlength", minlength, 0)
    if x.dtype not in dtypes.INTEGERS and x.layout.size:
        raise TypeError(f"bincount takes integers, not {x.dtype}")
    kernel = Kernel("bincount", x.dtype, "int64")
    if not x.layout.size or (x.dtype in dtypes.UNSIGNED and bins > np.iinfo(x.dtype).max):
        return _count(site, out, x, kernel, axes, bins)
    if x.dtype == "uint8" and canonical.reduced(x.layout, axes, "int64").size <= 64:
        # Counting every value and dropping the empty last bins spares a read of the data.
        counts = _count(site, None, x, kernel, axes, _BYTE_VALUES)
        used = np.flatnonzero(site.read(counts).reshape(-1, _BYTE_VALUES).any(axis=0))
        bins = max(bins, int(used.max(initial=0)) + 1)
        return (
            counts
            if bins == _BYTE_VALUES
            else site.copy(counts.narrow(len(counts.shape) - 1, 0, bins))
        )
    low, high = map(int, _bounds(site, x))
    if low < 0:
        raise ValueError(f"bincount takes no negative values, but the input holds {low}")
    if high >= MAX_BINS:
        raise ValueError(f"bincount has at most {MAX_BINS} bins, but the input holds {high}")
    return _count(site, out, x, kernel, axes, max(bins, high + 1))


def edges_for(
    dtype: str, bins: Any, limits: Any, found: Sequence[Any] = ()
) -> np.ndarray[Any, Any]:
    """NumPy's edges for data of `dtype`, over `limits` or else between the `found` bounds."""
    if dtype == "bool":
        raise TypeError("histogram takes numbers, not bool")
    if not hasattr(bins, "__index__") or np.ndim(bins):
        raise TypeError(f"bins must be a number of equal bins, not {type(bins).__name__}")
    sample = np.array(
        [each for each in found if each == each], "float32" if dtype == "bfloat16" else dtype
    )
    return np.histogram_bin_edges(sample, _check_bins("bins", operator.index(bins), 1), limits)


class _Binning(NamedTuple):
    """All that the host works out for a histogram."""

    edges: np.ndarray[Any, Any]
    kernel: Kernel
    table: np.ndarray[Any, Any]
    scalars: dict[str, float]
    unit: float = 1
    """What the input is divided by first."""


def _binning(dtype: str, edges: np.ndarray[Any, Any], limits: Any, clamp: bool) -> _Binning:
    bins = len(edges) - 1
    below, above = (0, bins - 1) if clamp else (-1, -1)
    if dtypes.ITEMSIZE[dtype] == 1:
        values = np.arange(_BYTE_VALUES, dtype=np.uint8).view(dtype)
        table = np.minimum(np.searchsorted(edges, values, "right") - 1, bins - 1).astype(np.int32)
        table[values < edges[0]], table[values > edges[-1]] = below, above
        return _Binning(edges, Kernel("byte_histogram", "uint8", "int64"), table, {})
    # The scale could overflow; dividing by a power of two moves no value's bin.
    unit = _TINY if dtype == "float64" and abs(edges).max() < _TINY else 1
    table, scalars = _scaling(dtype, edges / unit)
    scalars |= {"below": below, "above": above, **_integer_limits(dtype, limits)}
    return _Binning(edges, Kernel("histogram", dtype, table.dtype.name), table, scalars, unit)


@lru_cache(maxsize=64, typed=True)
def _known_binning(dtype: str, bins: int, low: float, high: float, clamp: bool) -> _Binning:
    """Working it out takes longer than a small histogram does."""
    return _binning(dtype, edges_for(dtype, bins, (low, high)), (low, high), clamp)


def histogram(
    site: Site, out: None, x: View, axis: Any, bins: Any, limits: Any, clamp: bool
) -> tuple[View, View]:
    axes = canonical.axes_of(axis, len(x.shape))
    is_pair = type(limits) is tuple and len(limits) == 2 and {*map(type, limits)} <= {int, float}
    if is_pair and type(bins) is int and bins <= 1 << 16:
        binning = _known_binning(x.dtype, bins, *limits, bool(clamp))
    else:
        edges = edges_for(x.dtype, bins, limits)
        if limits is None and x.layout.size:
            edges = edges_for(x.dtype, bins, None, _bounds(site, x))
        binning = _binning(x.dtype, edges, limits, clamp)
    edges, kernel, table, scalars, unit = binning
    if unit != 1:
        x = binary(site, None, x, site.constant(np.array(unit)), "divide")
    tables = [site.constant(table)]
    counts = _count(
        site, None, x.retyped(kernel.dtype), kernel, axes, len(edges) - 1, tables, **scalars
    )
    if (dtype := dtypes.name_of(edges.dtype)) not in site.backend.dtypes:
        raise TypeError(f"{site.backend} has no {dtype}, which the edges for {x.dtype} need")
    return counts, site.copy(site.constant(edges))


def _scaling(
    dtype: str, edges: np.ndarray[Any, Any]
) -> tuple[np.ndarray[Any, Any], dict[str, float]]:
    """The edges in the narrowest type that finds every bin to within one, and how it finds them."""
    bins = len(edges) - 1
    narrow = dtype in dtypes.FLOATS and edges.itemsize <= 4
    for real in (np.float32, np.float64)[not narrow :]:
        table = edges.astype(real)
        with np.errstate(all="ignore"):
            scale = real(bins) / (table[-1] - table[0])
            # Rounded arithmetic is monotonic, so no value strays further than the edges do.
            margin = float(np.abs((table - table[0]) * scale - np.arange(bins + 1)).max())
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
