"""Counts: each chunk is counted, and the counts are added. The bins are one last chunk."""

from __future__ import annotations

from functools import partial

import dask.array as da
import numpy as np

from ...language.bins import edges_for
from ...language.graph import Node
from .. import partial_counts
from ..partial_counts import Count, add, bins_in, counts_of, padded
from ..tasks import Block, Call
from . import reductions
from .blocks import Lazy, mapped, merged
from .grids import common_chunks, cut


def evaluate(call: Call, node: Node, *arrays: Lazy) -> list[Lazy]:
    """The arrays are what is counted, and then any weights."""
    inputs = dict(zip(node.inputs, arrays, strict=True))
    grid = {axis: common_chunks(inputs, axis) for axis in range(-arrays[0].ndim, 0)}
    x, *weights = (cut(each, grid) for each in arrays) if arrays[1:] else arrays
    counting, bins = Count.of(node), node.outputs[0].shape[-1]
    edge_type = counting.edge_type
    if partial_counts.needs_bounds(node) and x.size:
        bounds, spaced = _bounds(call, node, x), partial(_edges, x.dtype.name, bins)
        edges = [mapped(call, spaced, *bounds, dtype=edge_type, new_axis=0, chunks=((bins + 1,),))]
        between = partial(_counts_between, call, counting)
        parts = mapped(call, between, x, *bounds, edges[0][0], *weights)
    else:
        parts = mapped(call, partial(counts_of, call, counting), x, *weights)
        edges = [da.from_array(partial_counts.known_edges(node), chunks=-1)] if edge_type else []
    counts = merged(parts, node.axes, add)
    return [_with_bins(call, counts, counting.length, counting.result), *edges]


def _bounds(call: Call, node: Node, x: Lazy) -> list[Lazy]:
    held = partial_counts.bound_type(node.inputs[0].dtype)
    found = (reductions.evaluate(call, each, x) for each in partial_counts.bounding_nodes(node))
    return [bound.squeeze().astype(held) for results in found for bound in results]


def _edges(dtype: str, bins: int, *bounds: Block) -> Block:
    return edges_for(dtype, bins, None, bounds)


def _counts_between(
    call: Call,
    counting: Count,
    block: Block,
    low: Block,
    high: Block,
    _edge: Block,
    *weights: Block,
) -> Block:
    """It waits for an edge, so that data with no finite range fails with the edges' error."""
    return counts_of(call, counting.between(low, high), block, *weights)


def _with_bins(call: Call, counts: Lazy, length: int | None, dtype: str) -> Lazy:
    """Merged counts as an array. Dask writes a length that it does not know yet as NaN."""
    bins = length
    if length is None:
        bins = merged(mapped(call, bins_in, counts), tuple(range(counts.ndim)), max)
    chunks = (*counts.chunks, (np.nan if length is None else length,))
    return mapped(call, padded, counts, bins, dtype=dtype, new_axis=counts.ndim, chunks=chunks)
