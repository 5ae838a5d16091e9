"""The two shapes of Dask graph that the rules share: a map over chunks, and a tree of merges."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.core import flatten

from ...language import dtypes
from ..tasks import Block, Call, Index, task

Lazy = Any
"""A Dask array. If its dtype is `object`, its chunks are tuples of arrays."""
Chunks = Sequence[Index]
"""Along each axis, the length of every chunk."""


def _placed_task(work: Callable[..., Any], *blocks: Block, block_id: Index) -> Any:
    return task(work, block_id, *blocks)


def mapped(
    call: Call,
    work: Callable[..., Any],
    *inputs: Lazy,
    dtype: str | None = None,
    placed: bool = False,
    **layout: Any,
) -> Lazy:
    """`work(*chunks)` for each chunk; if `placed`, with the chunk's position before them."""
    ndim = len(layout.get("chunks", inputs[0].chunks))
    return da.map_blocks(
        partial(_placed_task if placed else task, work),
        *inputs,
        name=f"{call.name}-{tokenize(work, inputs, layout)}",
        meta=np.empty((0,) * ndim, object if dtype is None else dtypes.to_numpy(dtype)),
        **layout,
    )


def _same(state: Any, **_: Any) -> Any:
    return state


def _merge_all(merge: Callable[[Any, Any], Any], states: Any, **_: Any) -> Any:
    return task(reduce, merge, flatten([states]))


def merged(
    states: Lazy, axes: Index, merge: Callable[[Any, Any], Any], keepdims: bool = False
) -> Lazy:
    """One state for all the chunks along `axes`. `merge` is commutative and associative."""
    return da.reduction(
        states,
        _same,
        partial(_merge_all, merge),
        axis=axes,
        keepdims=keepdims,
        dtype=object,
        concatenate=False,
        name="merge",
        meta=np.empty((0,) * (states.ndim - len(axes) * (not keepdims)), object),
    )


def is_split(x: Lazy, axes: Sequence[int]) -> bool:
    return any(x.numblocks[axis] > 1 for axis in axes)


def boundaries(chunks: Chunks) -> tuple[Index, ...]:
    """Along each axis, where every chunk starts and where the last one ends."""
    return tuple((0, *accumulate(sizes)) for sizes in chunks)


def without_empty_chunks(x: Lazy) -> Lazy:
    """An array with no elements at all becomes one chunk."""
    if not x.size:
        return da.empty(x.shape, dtype=x.dtype, chunks=-1)
    return x.rechunk(tuple(tuple(filter(None, sizes)) for sizes in x.chunks), method="tasks")
