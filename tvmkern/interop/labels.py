"""DataArrays: names become axes on the way in, and labels go back on the results."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import xarray as xr

from ..operations.statistics import Stats
from ..planning import canonical


def call(function: Callable[..., Any], operands: dict[str, Any], options: dict[str, Any]) -> Any:
    out = options.get("out")
    if not isinstance(out, xr.DataArray):
        return _call(function, operands, options)
    # The values are written only once the labels are known to fit.
    result = _call(function, operands, options | {"out": None}) if out.chunks is None else None
    if result is None or result.chunks is not None:
        raise TypeError("out= cannot be used with Dask arrays, whose results are lazy")
    if out.dims != result.dims:
        raise ValueError(f"out has dimensions {out.dims}, but the result has {result.dims}")
    if out.dtype != result.dtype:
        raise TypeError(f"out has dtype {out.dtype}, but the result has dtype {result.dtype}")
    xr.align(out, result, join="exact", copy=False)
    out[...] = result.variable
    return out


def _call(function: Callable[..., Any], operands: dict[str, Any], options: dict[str, Any]) -> Any:
    if "x" not in operands:
        return xr.apply_ufunc(
            function,
            *operands.values(),
            kwargs=options,
            join="exact",
            dask="allowed",
            keep_attrs="override",
        )
    x, dim = operands["x"], options.pop("dim", None)
    if dim is not None:
        if options.get("axis") is not None:
            raise TypeError("give dim= or axis=, not both")
        options["axis"] = _axis(x, dim)
    result = function(x.data, **{name: _bare(value) for name, value in options.items()})
    if "window" in options:
        return _labelled(result, x, x.dims)
    label: Callable[..., Any] = _LABELLERS.get(function.__name__, _reduction)
    return label(result, x, options)


def _bare(option: Any) -> Any:
    """Without labels, as in `range=(0, x.max())`."""
    if isinstance(option, tuple | list):
        return tuple(map(_bare, option))
    return option.data[()] if isinstance(option, xr.DataArray) else option


def _axis(x: xr.DataArray, dim: Any) -> int | tuple[int, ...]:
    if dim is ...:
        dim = list(x.dims)
    several = isinstance(dim, list | tuple) and dim not in x.dims
    axes: tuple[int, ...] = x.get_axis_num(list(dim) if several else [dim])
    return axes[0] if len(axes) == 1 else axes


def _labelled(
    data: Any, x: xr.DataArray, dims: Sequence[Hashable], gone: Sequence[Hashable] = ()
) -> xr.DataArray:
    """With the name, attributes and coordinates of `x`, less the coordinates along `gone`."""
    stale = [name for name, values in x.coords.items() if set(values.dims) & set(gone)]
    result = xr.DataArray(data, x.drop_vars(stale).coords, dims, attrs=x.attrs)
    result.name = x.name  # the constructor would take a Dask array's key for a missing name
    return result


def _split(x: xr.DataArray, axis: Any) -> tuple[list[Hashable], list[Hashable]]:
    """The dimensions that a reduction keeps, and those that it takes."""
    gone = [x.dims[each] for each in canonical.axes_of(axis, x.ndim)]
    return [name for name in x.dims if name not in gone], gone


def _unused(name: str, x: xr.DataArray) -> str:
    return _unused(f"{name}_", x) if name in x.dims or name in x.coords else name


def _reduction(result: Any, x: xr.DataArray, options: dict[str, Any]) -> Any:
    if isinstance(result, tuple):
        return tuple(_reduction(each, x, options) for each in result)
    if isinstance(result, Stats):
        fields = ("min", "max", "mean", "std")
        return replace(result, **{f: _reduction(getattr(result, f), x, options) for f in fields})
    kept, gone = _split(x, options.get("axis"))
    return _labelled(result, x, x.dims if options.get("keepdims") else kept, gone)


def _channel_stats(result: list[Stats], x: xr.DataArray, options: dict[str, Any]) -> list[Stats]:
    """Channels along the last dimension each keep their label."""
    along_last = len(result) == x.shape[-1]
    return [_reduction(each, x[..., c] if along_last else x, {}) for c, each in enumerate(result)]


def _cumsum(result: Any, x: xr.DataArray, options: dict[str, Any]) -> xr.DataArray:
    if result.ndim == x.ndim:
        return _labelled(result, x, x.dims)
    return _labelled(result, x, [_unused("flat", x)], x.dims)


def _bincount(counts: Any, x: xr.DataArray, options: dict[str, Any]) -> xr.DataArray:
    if math.isnan(counts.shape[-1]):  # xarray cannot hold a dimension of unknown length
        counts = counts.persist().compute_chunk_sizes()
    kept, gone = _split(x, options.get("axis"))
    return _labelled(counts, x, [*kept, _unused("bin", x)], gone)


def _histogram(result: Any, x: xr.DataArray, options: dict[str, Any]) -> tuple[Any, Any]:
    counts, edges = _bincount(result[0], x, options), result[1]
    centers = (counts.dims[-1], edges[:-1] / 2 + edges[1:] / 2)
    return (
        counts.assign_coords({_unused("bin_center", x): centers}),
        _labelled(edges, x, [_unused("bin_edge", x)], x.dims),
    )


_LABELLERS: dict[str, Callable[..., Any]] = {
    "bincount": _bincount,
    "channel_stats": _channel_stats,
    "cumsum": _cumsum,
    "histogram": _histogram,
}
