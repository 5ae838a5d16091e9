"""Scans."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from ..language import arguments, dtypes
from ..language.functions import converted, scan
from .operation import Dims, Operand, Out, Where, operation


@operation
def cumsum(
    x: Operand,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    exclusive: bool = False,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The running sum. An exclusive one starts at 0. Integers wrap in `dtype`.

    >>> tk.cumsum([1, 2, 3], exclusive=True).tolist()
    [0, 1, 3]
    """
    result = dtypes.sum_type(x.dtype) if dtype is None else dtypes.name_of(dtype)
    if result == "bool":  # NumPy's running "or"
        return converted(cumsum(converted(x, "bool"), axis, exclusive=exclusive), "bool")
    along = None if axis is None else arguments.one_axis(axis, max(x.ndim, 1))
    return scan("cumsum", x, along if x.ndim else None, result, exclusive=bool(exclusive))
