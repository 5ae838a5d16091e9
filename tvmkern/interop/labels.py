"""DataArrays: names become axes on the way in, and labels go back on the results."""

from __future__ import annotations

from collections.abc import Container, Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from .. import dispatch
from ..language import dtypes
from ..language.definition import PLACEMENT, ArrayType, Definition, Trace, together
from ..language.graph import Value
from . import dimensions, is_lazy


def call(definition: Definition, operands: dict[str, Any], options: dict[str, Any]) -> Any:
    out = options.get("out")
    if not isinstance(out, xr.DataArray):
        return _call(definition, operands, options)
    # The values are written only once the labels are known to fit.
    result = _call(definition, operands, options | {"out": None}) if out.chunks is None else None
    if result is None or result.chunks is not None:
        raise TypeError("out= cannot be used with Dask arrays, whose results are lazy")
    if out.dims != result.dims:
        raise ValueError(f"out has dimensions {out.dims}, but the result has {result.dims}")
    if out.dtype != result.dtype:
        raise TypeError(f"out has dtype {out.dtype}, but the result has dtype {result.dtype}")
    xr.align(out, result, join="exact", copy=False)
    out[...] = result.variable
    return out


def _call(definition: Definition, operands: dict[str, Any], options: dict[str, Any]) -> Any:
    frame, data = _broadcast([*operands.values()])
    if (dim := options.pop("dim", None)) is not None:
        if options.get("axis") is not None:
            raise TypeError("give dim= or axis=, not both")
        options["axis"] = _axis(frame, dim)
    options = {name: _bare(value) for name, value in options.items()}
    trace, arrays = _outputs(definition, dict(zip(operands, data, strict=True)), options)
    found = zip(trace.outputs, arrays, dimensions.of_outputs(trace, frame.sizes), strict=True)
    results = {value: _labelled(array, dims, frame) for value, array, dims in found}
    return trace.assemble(*(_with_centers(value, results, frame) for value in trace.outputs))


def _broadcast(operands: Sequence[Any]) -> tuple[xr.DataArray, list[Any]]:
    """An array with all the operands' labels, and their data with its axes in that one's order."""
    if len(operands) == 1:
        return operands[0], [operands[0].data]
    data: list[Any] = []

    def note(*arrays: Any) -> Any:
        data.extend(arrays)
        return np.broadcast_to(False, np.broadcast_shapes(*map(np.shape, arrays)))

    frame = xr.apply_ufunc(note, *operands, join="exact", dask="allowed", keep_attrs="override")
    return frame, data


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


class _Unassembled(Definition):
    """Its result is an array for each output."""

    def trace(self, arrays: Mapping[str, ArrayType], options: Mapping[str, Any]) -> Trace:
        return super().trace(arrays, options)._replace(assemble=together)


@lru_cache(maxsize=256)
def _unassembled(definition: Definition) -> Definition:
    """One object for each, since plans are cached by it."""
    return _Unassembled(definition.function, definition.name)


def _outputs(
    definition: Definition, operands: dict[str, Any], options: dict[str, Any]
) -> tuple[Trace, Sequence[Any]]:
    if any(map(is_lazy, operands.values())):
        from . import chunked

        return chunked.outputs(definition, operands, options)
    result = dispatch.call(_unassembled(definition), (), operands | options)
    trace = definition.trace(
        {name: _type_of(x) for name, x in operands.items()},
        {name: value for name, value in options.items() if name not in PLACEMENT},
    )
    return trace, result if options.get("out") is None else [result]


def _type_of(x: Any) -> ArrayType:
    array = x if hasattr(x, "dtype") else np.asarray(x)
    return ArrayType(tuple(array.shape), dtypes.name_of(array.dtype))


def _unused(name: Hashable, taken: Container[Hashable]) -> Hashable:
    return _unused(f"{name}_", taken) if name in taken else name


def _labelled(data: Any, dims: dimensions.Dimensions, frame: xr.DataArray) -> xr.DataArray:
    """With the frame's name and attributes, and those of its coordinates that still fit."""
    if is_lazy(data) and np.isnan(data.size):  # xarray cannot hold a dimension of unknown length
        data = data.persist().compute_chunk_sizes()
    names: list[Hashable] = []
    for each in dims:
        taken = [*names, *frame.dims, *frame.coords] if each.is_new else names
        names.append(_unused(each.name, taken))
    whole = {each.name for each in dims if each.is_whole}
    stale = [name for name, values in frame.coords.items() if not whole.issuperset(values.dims)]
    result = xr.DataArray(data, frame.drop_vars(stale).coords, names, attrs=frame.attrs)
    result.name = frame.name  # the constructor would take a Dask array's key for a missing name
    return result


def _with_centers(
    value: Value, results: Mapping[Value, xr.DataArray], frame: xr.DataArray
) -> xr.DataArray:
    """Counts that come with their bins' edges get the bins' centres as a coordinate."""
    result, last = results[value], value.node.outputs[-1]
    if value.node.kind != "count" or value is last or last not in results:
        return result
    edges, name = results[last].data, _unused("bin_center", [*frame.dims, *frame.coords])
    return result.assign_coords({name: (result.dims[-1], edges[:-1] / 2 + edges[1:] / 2)})
