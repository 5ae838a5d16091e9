"""Running sums across chunks: each is scanned alone, and raised by the total of those before it."""

from __future__ import annotations

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from ...expressions.combiners import Pair, add_pairs, collapse
from ...language import dtypes
from ...language.definition import Definition, Operand
from ...language.functions import scan
from ...language.graph import Node
from ...language.kernel import Kernel
from ..partial_results import as_pair, scan_kernel
from ..tasks import Block, Call, task
from .blocks import Lazy, mapped
from .views import flattened


def evaluate(call: Call, node: Node, x: Lazy) -> list[Lazy]:
    if node.primitive.combiners != ("sum",):
        raise NotImplementedError(f"{node.op} cannot be carried from one chunk to the next")
    (value,), kernel = node.outputs, scan_kernel(node)
    x, axis = (x, node.axes[0]) if value.shape == x.shape else (flattened(x), 0)
    alone = mapped(
        call, partial(_scan_alone, call, kernel, value.dtype, axis), x, dtype=kernel.result
    )

    carry = partial(task, partial(_carry, axis))
    finish = partial(task, partial(_raised, axis, value.dtype, node.options["exclusive"]))
    token = tokenize(finish, alone)
    sums, carries = f"{call.name}-{token}", f"carry-{token}"
    graph: dict[Any, Any] = {}
    for index in np.ndindex(x.numblocks):
        previous = (*index[:axis], index[axis] - 1, *index[axis + 1 :])
        before = [(carries, *previous)] if index[axis] else []
        graph[(sums, *index)] = (finish, (alone.name, *index), *before)
        graph[(carries, *index)] = (carry, (alone.name, *index), *before)
    layers = HighLevelGraph.from_collections(sums, graph, dependencies=[alone])
    meta = np.empty((0,) * x.ndim, dtypes.to_numpy(value.dtype))
    return [da.Array(layers, sums, x.chunks, meta=meta)]


@Definition
def _scan(x: Operand, op: str, axis: int, result: str, device: str | None = None) -> Any:
    return scan(op, x, axis, result, exclusive=False)


def _scan_alone(call: Call, kernel: Kernel, result: str, axis: int, block: Block) -> Block:
    if kernel.result != result:  # the terms are rounded to the result's type all the same
        block = block.astype(dtypes.to_numpy(result), copy=False).astype(kernel.dtype)
    return call.run(_scan, block, op=kernel.op, axis=axis, result=kernel.result)


def _carry(axis: int, sums: Block, before: Pair | None = None) -> Pair:
    """The total of this chunk and those before it."""
    total = as_pair(sums.take([-1], axis))
    return total if before is None else add_pairs(before, total)


def _raised(
    axis: int, dtype: str, exclusive: bool, sums: Block, before: Pair | None = None
) -> Block:
    if exclusive:
        sums = np.roll(sums, 1, axis)
        np.moveaxis(sums, axis, 0)[0] = 0
    if before is not None:
        sums = sums + collapse(before).astype(sums.dtype)
    return sums.astype(dtypes.to_numpy(dtype), copy=False)
