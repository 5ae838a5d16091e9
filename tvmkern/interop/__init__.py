"""Operations on Dask arrays and xarray DataArrays. What one does there follows from its graph.

Each half is imported only when an operand of its kind arrives.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from .. import dispatch
from ..arrays.operands import adopt
from ..language import dtypes
from ..language.definition import ArrayType, Definition

DIM_NEEDS_LABELS = "dim= names a dimension of an xarray.DataArray; use axis= for other arrays"


@lru_cache(maxsize=256)
def is_container(kind: type) -> bool:
    """Whether a type is Dask's or xarray's, or derives from one of theirs."""
    return any(base.__module__.partition(".")[0] in ("dask", "xarray") for base in kind.__mro__)


def is_lazy(x: Any) -> bool:
    return isinstance(x, getattr(sys.modules.get("dask.array"), "Array", ()))


def _is_labelled(x: Any) -> bool:
    return isinstance(x, getattr(sys.modules.get("xarray"), "DataArray", ()))


def type_of(x: Any) -> ArrayType:
    """Of a Dask array, or of any array at hand."""
    if is_lazy(x):
        from .chunked.checks import as_lazy

        return ArrayType(as_lazy(x).shape, dtypes.name_of(x.dtype))
    view = adopt(x).view
    return ArrayType(view.shape, view.dtype)


def _bound(
    definition: Definition, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    operands, options = definition.bind(args, kwargs)
    for x in operands.values():
        if is_container(x.__class__) and not (is_lazy(x) or _is_labelled(x)):
            raise TypeError(
                f"{definition.name} takes a Dask array or an xarray.DataArray, not a "
                f"{type(x).__name__}; pass one variable, or a table's to_dask_array(lengths=True)"
            )
    return operands, options


def unlabelled(
    definition: Definition, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Any call's arrays and options by name, with bare data for DataArrays and axes for `dim`."""
    operands, options = _bound(definition, args, kwargs)
    if any(map(_is_labelled, operands.values())):
        from . import alignment

        return alignment.aligned(definition, operands, options)[1:]
    if options.pop("dim", None) is not None:
        raise TypeError(DIM_NEEDS_LABELS)
    return operands, options


def call(definition: Definition, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A call in which some argument comes from Dask or xarray."""
    operands, options = _bound(definition, args, kwargs)
    if any(map(_is_labelled, operands.values())):
        from . import labels

        return labels.call(definition, operands, options)
    if options.pop("dim", None) is not None:
        raise TypeError(DIM_NEEDS_LABELS)
    if any(map(is_lazy, operands.values())):
        from . import chunked

        trace, arrays = chunked.outputs(definition, operands, options)
        return trace.assemble(*arrays)
    return dispatch.call(definition, args, kwargs)


def in_torch_compile(definition: Definition, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Dynamo traces this, and runs the import for real, which registers the operator."""
    from . import torch_operator

    return torch_operator.call(definition, args, kwargs)
