"""Operations on Dask arrays and xarray DataArrays.

Each half is imported only when an operand of its kind arrives.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from ..language.definition import Definition

DIM_NEEDS_LABELS = "dim= names a dimension of an xarray.DataArray; use axis= for other arrays"

_OPERANDS: tuple[str, ...] = ("x", "a", "b")


@lru_cache(maxsize=256)
def is_container(kind: type) -> bool:
    """Whether a type is Dask's or xarray's, or derives from one of theirs."""
    return any(base.__module__.partition(".")[0] in ("dask", "xarray") for base in kind.__mro__)


def _is_a(x: Any, module: str, name: str) -> bool:
    return isinstance(x, getattr(sys.modules.get(module), name, ()))


def call(
    function: Callable[..., Any],
    definition: Definition,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Any:
    """`function(*args, **kwargs)`, where some argument comes from Dask or xarray."""
    options = inspect.signature(function).bind(*args, **kwargs).arguments
    operands = {name: options.pop(name) for name in _OPERANDS if name in options}
    labelled = [x for x in operands.values() if _is_a(x, "xarray", "DataArray")]
    lazy = [x for x in operands.values() if _is_a(x, "dask.array", "Array")]
    for x in operands.values():
        if is_container(x.__class__) and not any(x is each for each in labelled + lazy):
            raise TypeError(
                f"{function.__name__} takes a Dask array or an xarray.DataArray, not a "
                f"{type(x).__name__}; pass one variable, or a table's to_dask_array(lengths=True)"
            )
    if labelled:
        from . import labels

        return labels.call(function, operands, options)
    if options.pop("dim", None) is not None:
        raise TypeError(DIM_NEEDS_LABELS)
    if lazy:
        from . import chunked

        return chunked.call(function, operands, options)
    return inspect.unwrap(function)(**operands, **options)
