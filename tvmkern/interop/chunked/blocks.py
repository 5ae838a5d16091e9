"""The two shapes of graph that the operations share: a map over chunks, and a tree of merges."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.core import flatten

from ...language import dtypes
from ...planning import canonical
from ...runtime.cpu import threads

Lazy = Any
"""A Dask array. Between a map and the end of its merges, its chunks are tuples of arrays."""
Block = Any
"""A NumPy array or scalar."""
Index = tuple[int, ...]


@dataclass(frozen=True)
class Call:
    """A public function, and the options that the caller gave it."""

    function: Callable[..., Any]
    options: dict[str, Any]

    @property
    def name(self) -> str:
        return self.function.__name__

    def __call__(self, *blocks: Block, **changes: Any) -> Any:
        return self.function(*blocks, **self.options | changes)

    def axes(self, x: Lazy | Block) -> Index:
        return canonical.axes_of(self.options.get("axis"), x.ndim)

    def skips_nan(self, x: Lazy | Block) -> bool:
        return self.name.startswith("nan") and x.dtype.name in dtypes.FLOATS

    def reduce(self, function: Callable[..., Any], block: Block, **options: Any) -> Any:
        """Another reduction on this call's axes and device, keeping the axes."""
        axis, device = self.options.get("axis"), self.options.get("device")
        return function(block, axis, keepdims=True, device=device, **options)


def task(work: Callable[..., Any], *inputs: Any) -> Any:
    """Dask gives each core a task already, so the kernels stay on the task's thread."""
    with threads.alone(), np.errstate(all="ignore"):
        return work(*inputs)


def _placed_task(work: Callable[..., Any], block: Block, block_id: Index) -> Any:
    return task(work, block, block_id)


def mapped(
    call: Call,
    work: Callable[..., Any],
    *inputs: Lazy,
    dtype: Any = object,
    placed: bool = False,
    **layout: Any,
) -> Lazy:
    """`work(*chunks)` for each chunk; if `placed`, with the chunk's position after them."""
    ndim = len(layout.get("chunks", inputs[0].chunks))
    return da.map_blocks(
        partial(_placed_task if placed else task, work),
        *inputs,
        name=f"{call.name.strip('_')}-{tokenize(work, inputs, layout)}",
        meta=np.empty((0,) * ndim, dtype),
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


def boundaries(x: Lazy) -> tuple[Index, ...]:
    """Along each axis, where every chunk starts and where the last one ends."""
    return tuple((0, *accumulate(sizes)) for sizes in x.chunks)


def without_empty_chunks(x: Lazy) -> Lazy:
    """An array with no elements at all becomes one chunk."""
    if not x.size:
        return da.empty(x.shape, dtype=x.dtype, chunks=-1)
    return x.rechunk(tuple(tuple(filter(None, sizes)) for sizes in x.chunks), method="tasks")


def flattened(x: Lazy) -> Lazy:
    return without_empty_chunks(x.ravel()) if x.size else da.empty(0, dtype=x.dtype, chunks=-1)


def widened(block: Block, dtype: np.dtype[Any]) -> tuple[Block, np.dtype[Any]]:
    """A block to sum towards `dtype`, and the type to sum it in: float32 for half precision."""
    if dtype.name not in ("float16", "bfloat16"):
        return block, dtype
    return block.astype(dtype, copy=False).astype(np.float32), np.dtype(np.float32)


def sum_type(call: Call, x: Lazy | Block) -> np.dtype[Any]:
    asked = call.options.get("dtype")
    return dtypes.to_numpy(
        dtypes.sum_type(x.dtype.name) if asked is None else dtypes.name_of(asked)
    )


def mean_type(x: Lazy | Block) -> np.dtype[Any]:
    return dtypes.to_numpy(dtypes.mean_type(x.dtype.name))


def same_type(x: Lazy | Block) -> np.dtype[Any]:
    """In native byte order."""
    return dtypes.to_numpy(x.dtype.name)
