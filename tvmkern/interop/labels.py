"""DataArrays: a call on their bare data, and the labels that go back on its results."""

from __future__ import annotations

from collections.abc import Container, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from .. import dispatch
from ..language.definition import (
    PLACEMENT,
    Definition,
    Trace,
    alone,
    unassembled,
)
from ..language.graph import Value
from . import dimensions, is_lazy, line_order, type_of
from .alignment import aligned


def call(definition: Definition, operands: dict[str, Any], options: dict[str, Any]) -> Any:
    out = options.get("out")
    if not isinstance(out, xr.DataArray):
        return _call(definition, operands, options)
    # The values are written only once the labels are known to fit.
    result = _call(definition, operands, options | {"out": None}) if out.chunks is None else None
    if isinstance(result, tuple):
        raise TypeError(f"out is for a single result, but {definition.name} gives a tuple")
    if isinstance(result, np.ndarray | np.generic):
        raise TypeError("out is a DataArray, but the first array is not")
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
    frame, operands, options = aligned(definition, operands, options)
    trace, arrays = _outputs(definition, operands, options)
    if frame is None:
        return trace.assemble(*arrays)
    if definition.is_kernel:
        dims = line_order.of_outputs(trace, frame.sizes, options.get("axis", -1))
    else:
        dims = dimensions.of_outputs(trace, frame.sizes)
    found = zip(trace.outputs, arrays, dims, strict=True)
    results = {value: _labelled(array, own, frame) for value, array, own in found}
    results |= {value: _with_centers(value, results, frame) for value in results}
    return trace.assemble(*(_with_q(value, results[value]) for value in trace.outputs))


def _outputs(
    definition: Definition, operands: dict[str, Any], options: dict[str, Any]
) -> tuple[Trace, Sequence[Any]]:
    if any(map(is_lazy, operands.values())):
        from . import chunked

        return chunked.outputs(definition, operands, options)
    result = dispatch.call(unassembled(definition), [operands], options)
    trace = definition.trace(
        {name: type_of(x) for name, x in operands.items()},
        {name: value for name, value in options.items() if name not in PLACEMENT},
    )
    return trace, [result] if trace.assemble is alone else result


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
    result, last = results[value], [*results][-1]
    if last.node.kind != "count" or not last.position or value is last:
        return result
    edges, name = results[last].data, _unused("bin_center", [*frame.dims, *frame.coords])
    return result.assign_coords({name: (result.dims[-1], edges[:-1] / 2 + edges[1:] / 2)})


def _with_q(value: Value, result: xr.DataArray) -> xr.DataArray:
    """Several quantiles get their `q` as the coordinate of the first dimension."""
    node = value.node.inputs[0].node if value.node.op == "squeeze" else value.node
    if node.op != "leading" or not node.axes:
        return result
    return result.assign_coords({result.dims[0]: node.options["coordinates"]})
