"""From DataArrays to bare arrays whose axes match, and from `dim=` to `axis=`."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..language import arguments
from ..language.definition import Definition
from . import DIM_NEEDS_LABELS


class Aligned(NamedTuple):
    frame: xr.DataArray | None
    """It has the dimensions of the operands together, and their labels. None if the results are
    to have none."""
    operands: dict[str, Any]
    options: dict[str, Any]


def aligned(definition: Definition, operands: dict[str, Any], options: dict[str, Any]) -> Aligned:
    options = dict(options)
    if (dim := options.pop("dim", None)) is not None and options.get("axis") is not None:
        raise TypeError("give dim= or axis=, not both")
    if definition.is_kernel:
        return _as_lines(operands, options, dim)
    options = {name: _bare(value) for name, value in options.items()}
    if any(name in operands for name in definition.lines):
        return _as_lines(operands, options, dim)
    if any(name in operands for name in definition.matching):
        return _as_elements(operands, options, dim)
    frame, data = _broadcast([*operands.values()])
    if dim is not None:
        options["axis"] = _axis(frame, dim)
    return Aligned(frame, dict(zip(operands, data, strict=True)), options)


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


def _as_elements(operands: dict[str, Any], options: dict[str, Any], dim: Any) -> Aligned:
    """A mask or weights meet the input by their dimensions' names, and may lack some of them."""
    first = next(iter(operands.values()))
    data = {name: x.data if isinstance(x, xr.DataArray) else x for name, x in operands.items()}
    if not isinstance(first, xr.DataArray):
        if dim is not None:
            raise TypeError(DIM_NEEDS_LABELS)
        return Aligned(None, data, options)
    for name, x in operands.items():
        if isinstance(x, xr.DataArray):
            if extra := [each for each in x.dims if each not in first.dims]:
                raise ValueError(f"{name} has the dimension {extra[0]!r}, which the input lacks")
            xr.align(first, x, join="exact", copy=False)
            data[name] = x.variable.set_dims(first.dims).data
    if options.get("axis") is None:
        options["axis"] = _axis(first, ... if dim is None else dim)
    return Aligned(first, data, options)


# A user's kernel, or an operation that takes further lines


def _as_lines(operands: dict[str, Any], options: dict[str, Any], dim: Any) -> Aligned:
    """The first array gives the lines their dimension, and the results their kind."""
    labelled = {name: x for name, x in operands.items() if isinstance(x, xr.DataArray)}
    numbers = {name: _bare(x) for name, x in labelled.items() if not x.ndim and x.chunks is None}
    data = {name: x.data if name in labelled else x for name, x in operands.items()}
    data, options = {k: x for k, x in data.items() if k not in numbers}, options | numbers
    name = next((name for name, x in data.items() if getattr(x, "ndim", 1)), None)
    if name not in labelled:
        if dim is not None:
            raise TypeError(DIM_NEEDS_LABELS)
        return Aligned(None, data, options)

    first = labelled.pop(name)
    axis = options.get("axis", -1) if dim is None else _axis(first, dim)
    options["axis"] = arguments.one_axis(axis, first.ndim)
    line = first.dims[options["axis"]]
    others = {key: _along(key, x, first, line) for key, x in labelled.items() if x.ndim}
    frame = _frame(first, [*others.values()], line)
    for key, x in {name: first, **others}.items():
        is_shared = key != name and x.dims == (line,)
        data[key] = x.data if is_shared else x.variable.set_dims(frame.dims).data
    return Aligned(frame, data, options)


def _along(name: str, x: xr.DataArray, first: xr.DataArray, line: Hashable) -> xr.DataArray:
    """`x` with its own line, if it has one, along that dimension.

    Only a line of the first's dimension and length keeps its labels. Any other, such as a filter's
    weights, has nothing to be aligned with.
    """
    own = [line] if line in x.dims else [each for each in x.dims if each not in first.dims]
    if len(own) > 1:
        raise ValueError(
            f"{name} lacks the dimension {line!r}, and any of {own} could be its line; rename one"
        )
    if not own or x.sizes.get(line) == first.sizes[line]:
        return x
    bare = x.drop_vars([key for key, coordinate in x.coords.items() if own[0] in coordinate.dims])
    return bare if own == [line] else bare.drop_vars(line, errors="ignore").rename({own[0]: line})


def _frame(first: xr.DataArray, others: Sequence[xr.DataArray], line: Hashable) -> xr.DataArray:
    """The first array, with the dimensions that only the others have after its own."""
    length = first.sizes[line]
    fitting = [x for x in others if x.sizes.get(line, length) == length]
    xr.align(first, *fitting, join="exact", copy=False)
    xr.align(first, *others, join="exact", copy=False, exclude=[line])
    added = {dim: n for x in others for dim, n in x.sizes.items() if dim not in first.dims}
    frame = first.expand_dims(added, axis=[*range(first.ndim, first.ndim + len(added))])
    for x in others:
        known = [key for key, each in x.coords.items() if key in frame.coords or not each.ndim]
        frame = frame.assign_coords(x.drop_vars(known).coords)
    return frame
