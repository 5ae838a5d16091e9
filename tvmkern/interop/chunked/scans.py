"""Running sums: each chunk is scanned alone, and raised by the total of those before it."""

from __future__ import annotations

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from .blocks import Block, Call, Lazy, flattened, is_split, mapped, sum_type, task, widened
from .reductions import subtotal

Carry = tuple[Block, Block]
"""A sum and what rounding took from it, so that the error does not grow with the chunks."""


def _carry(term: Block, before: Carry | None = None) -> Carry:
    if before is None:
        return term, np.zeros_like(term)
    total, lost = before[0] + term, before[1]
    if total.dtype.kind == "f":
        kept = total - before[0]
        lost = lost + np.where(np.isfinite(total), (before[0] - (total - kept)) + (term - kept), 0)
    return total, lost


def _scan(call: Call, block: Block, before: Carry | None = None) -> Block:
    dtype = sum_type(call, block)
    block, working = widened(block, dtype)
    sums = call(block, dtype=working)
    if before is not None:
        sums += (before[0] + before[1]).astype(working)
    return sums.astype(dtype, copy=False)


def cumsum(call: Call, x: Lazy) -> Lazy:
    dtype, axis = sum_type(call, x), call.options.get("axis")
    if axis is None or not x.ndim:
        x, axis = flattened(x), 0
    axis %= x.ndim
    if not is_split(x, [axis]):
        return mapped(call, call, x, dtype=dtype)
    totals = mapped(call, partial(subtotal, call, dtype=dtype), x)
    token = tokenize(call, x)
    sums, carries = f"cumsum-{token}", f"carry-{token}"
    scan, carry = partial(task, partial(_scan, call)), partial(task, _carry)
    graph: dict[Any, Any] = {}
    for index in np.ndindex(x.numblocks):
        previous = (*index[:axis], index[axis] - 1, *index[axis + 1 :])
        before = [(carries, *previous)] if index[axis] else []
        graph[(sums, *index)] = (scan, (x.name, *index), *before)
        graph[(carries, *index)] = (carry, (totals.name, *index), *before)
    layers = HighLevelGraph.from_collections(sums, graph, dependencies=[x, totals])
    return da.Array(layers, sums, x.chunks, meta=np.empty((0,) * x.ndim, dtype))
