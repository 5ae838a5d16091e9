"""Elementwise operations, chunk against chunk, with broadcasting."""

from __future__ import annotations

from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from ...language import dtypes
from .blocks import Call, Lazy, same_type, task


def binary(call: Call, a: Any, b: Any) -> Lazy:
    """An operand that is not a Dask array is cut to match the one that is."""
    dtype = same_type(a if isinstance(a, da.Array) else b)
    if call.name == "_spread" and dtype.name not in dtypes.FLOATS:
        dtype = np.dtype(dtypes.unsigned(dtype.name))
    operands: list[Any] = [
        x if isinstance(x, da.Array) or type(x) is int else da.from_array(np.asarray(x), chunks=-1)
        for x in (a, b)
    ]
    shape = np.broadcast_shapes(*map(np.shape, operands))
    if 0 in shape:
        return da.empty(shape, dtype=dtype, chunks=-1)
    axes = tuple(range(len(shape)))
    indexed = [(x, None if type(x) is int else axes[len(axes) - x.ndim :]) for x in operands]
    return da.blockwise(
        partial(task, call),
        axes,
        *indexed[0],
        *indexed[1],
        token=call.name.strip("_"),
        meta=np.empty((0,) * len(axes), dtype),
    )
