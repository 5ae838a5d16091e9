"""Host input as a plain NumPy array, without silently losing a mask or units on the way."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from .._errors import warn
from ..language import dtypes

_NUMBERS = frozenset({bool, int, float})


def check_extras(x: Any) -> None:
    """Refuse a mask and warn of units, whichever library's they are."""
    mask = getattr(x, "mask", None)  # pandas has a method of that name, and netCDF4 a switch
    if not (mask is None or mask is False or callable(mask)) or hasattr(type(x), "get_mask"):
        raise TypeError(
            f"a masked array ({type(x).__name__}) is not supported; "
            "fill its gaps, as with x.filled(np.nan), and use a nan* function or nan_policy='omit'"
        )
    if units := _units(x):
        warn(f"the units of this {type(x).__name__} ({units}) are dropped; pass its bare values")


def _units(x: Any) -> str | None:
    """astropy has `unit`; pint and unyt have `units`. A table's column of that name is neither."""
    for name in ("unit", "units"):
        units = getattr(x, name, None)
        if units is not None and not hasattr(units, "iloc") and str(units) != "dimensionless":
            return str(units)
    return None


def has_magnitude(x: Any) -> bool:
    """Whether it is one of pint's quantities, which wrap an array of any kind."""
    return hasattr(type(x), "magnitude") and hasattr(type(x), "units")


def _check_items(items: list[Any] | tuple[Any, ...], depth: int = 0) -> None:
    """NumPy stacks a list of arrays with no word on what they had besides values."""
    if _NUMBERS.issuperset(map(type, items)) or depth > 64:
        return
    for item in items:
        if isinstance(item, list | tuple):
            _check_items(item, depth + 1)
        elif not isinstance(item, np.generic) and type(item) is not np.ndarray:
            check_extras(item)


def to_numpy(x: Any) -> np.ndarray[Any, Any]:
    """In a supported dtype, or else a `TypeError` that says what `x` is."""
    if isinstance(x, str | os.PathLike):
        raise TypeError(f"the input must be an array, not the name {x!r}; load the file first")
    if isinstance(x, list | tuple):
        _check_items(x)
    try:
        array = np.asanyarray(x)
    except ValueError as error:
        raise ValueError(f"this {type(x).__name__} is not an array of one shape: {error}") from None
    if array is not x and type(array) is not np.ndarray:  # a file's variable may read as masked
        check_extras(array)
    try:
        dtypes.name_of(array.dtype)
    except TypeError as error:
        if isinstance(x, np.ndarray):
            raise
        raise TypeError(f"{_fault_in(x)}: {error}") from None
    return np.asarray(array)


def _fault_in(x: Any) -> str:
    if hasattr(x, "select_dtypes"):
        if others := list(x.select_dtypes(exclude="number").columns):
            return (
                f"column {others[0]!r} of this {type(x).__name__} is not numeric "
                "(x.select_dtypes('number') leaves it out)"
            )
        return f"this {type(x).__name__} has nullable columns (x.astype(float) converts them)"
    return f"this {type(x).__name__} is not an array of numbers"
