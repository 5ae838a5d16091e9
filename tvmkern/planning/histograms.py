"""Histograms on views. The host works out edges and tables; kernels do all the counting."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..language import arguments, dtypes
from ..language.kernel import Kernel
from ..runtime.layout import Layout, View
from ..runtime.site import Site
from . import canonical
from .arithmetic import binary
from .reductions import extreme, minmax, read_numbers

MAX_BINS = 1 << 28
_BYTE_VALUES = 256
_TINY = 2.0**-900
_HALVABLE = ("bfloat16", "float32", "float64")
_BLOCK = 1 << 16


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


def _check_binning(dtype: str, bins: Any) -> int:
    if dtype == "bool":
        raise TypeError("histogram takes numbers, not bool")
    if not hasattr(bins, "__index__") or np.ndim(bins):
        raise TypeError(f"bins must be a number of equal bins, not {type(bins).__name__}")
    return _check_bins("bins", operator.index(bins), 1)


def edges_for(
    dtype: str, bins: Any, limits: Any, found: Sequence[Any] = ()
) -> np.ndarray[Any, Any]:
    """NumPy's edges for data of `dtype`, over `limits` or else between the `found` bounds."""
    count = _check_binning(dtype, bins)
    if limits is not None:
        arguments.pair("range", limits)
    sample = np.array(
        [each for each in found if each == each], "float32" if dtype == "bfloat16" else dtype
    )
    with np.errstate(all="ignore"):
        if limits is not None or not _is_too_wide(sample):
            return _spaced(sample, count, limits)
        return _doubled(_spaced(sample / 2, count, None))


def _is_too_wide(ends: np.ndarray[Any, Any]) -> bool:
    """Whether the distance between two finite floats overflows their type."""
    with np.errstate(all="ignore"):
        is_finite = ends.size > 0 and ends.dtype.kind == "f" and np.isfinite(ends).all()
        return bool(is_finite and np.isinf(ends[-1] - ends[0]))


def _doubled(edges: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    edges *= 2
    return edges


def _spaced(sample: np.ndarray[Any, Any], bins: int, limits: Any) -> np.ndarray[Any, Any]:
    """NumPy's edges, or an error that says why their type cannot hold them."""
    if limits is not None and _is_too_wide(np.array(limits)):
        return _doubled(_spaced(sample, bins, [each / 2 for each in limits]))
    try:
        edges = np.histogram_bin_edges(sample, bins, limits)
        if np.isfinite(edges[[0, -1]]).all() and (edges[:-1] < edges[1:]).all():
            return edges
    except ValueError as error:
        if "Too many bins" not in str(error):
            raise
    low, high = limits if limits is not None else sample if sample.size else (0, 1)
    raise ValueError(
        f"Too many bins for the range: {bins + 1} distinct edges from {low} to {high} do not fit "
        f"the type that NumPy gives them for {sample.dtype}; use fewer bins, or a wider dtype"
    )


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
    ends = edges[[0, -1]]
    unit = _TINY if dtype == "float64" and abs(ends).max() < _TINY else 1
    if dtype in _HALVABLE and edges.itemsize > 2 and _is_too_wide(ends):  # or the range could
        unit = 2
    table, scalars = _scaling(dtype, edges if unit == 1 else edges / unit)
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
    if is_pair and type(bins) is int and bins <= _BLOCK:
        binning = _known_binning(x.dtype, bins, *limits, bool(clamp))
    else:
        found: list[Any] = []
        if limits is None and x.layout.size:
            _check_binning(x.dtype, bins)
            found = _bounds(site, x)
        binning = _binning(x.dtype, edges_for(x.dtype, bins, limits, found), limits, clamp)
    edges, kernel, table, scalars, unit = binning
    if (dtype := dtypes.name_of(edges.dtype)) not in site.backend.dtypes:
        raise TypeError(f"{site.backend} has no {dtype}, which the edges for {x.dtype} need")
    if unit == 2:
        x = site.pointwise("halve", [x], site.empty(x.layout.compact()))
    elif unit != 1:
        x = binary(site, None, x, site.constant(np.array(unit)), "divide")
    x, bins = x.retyped(kernel.dtype), len(edges) - 1
    if bins <= _BLOCK:  # constants are uploaded once, and let a repeated call skip its planning
        counts = _count(site, None, x, kernel, axes, bins, [site.constant(table)], **scalars)
        return counts, site.copy(site.constant(edges))
    # Many bins take little more memory than the results do.
    result = site.write(site.empty(Layout.dense(edges.shape, dtype)), edges)
    tables = [result if table is edges else site.upload(table)]
    del binning, edges, table
    return _count(site, None, x, kernel, axes, bins, tables, **scalars), result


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
