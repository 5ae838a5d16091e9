"""Counts: each chunk is counted, and the counts are added. The bins are one last chunk."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from ...language import dtypes
from ...language.bins import edges_for
from ...language.definition import Definition, Operand
from ...language.functions import count, reduce
from ...language.graph import UNKNOWN, Node
from ...language.tracer import Tracer
from ...planning.reductions import UNSEEDED
from ..tasks import Block, Call, Index
from . import reductions
from .blocks import Lazy, mapped, merged


class _Count(NamedTuple):
    """A node that counts, as tasks know it."""

    op: str
    axes: Index
    length: int | None
    edge_type: str | None
    """None unless its bins lie between edges."""
    options: tuple[tuple[str, Any], ...]


def evaluate(call: Call, node: Node, x: Lazy) -> list[Lazy]:
    bins, edge_type = node.outputs[0].shape[-1], node.outputs[1].dtype if node.outputs[1:] else None
    length = None if bins == UNKNOWN else bins
    counting = _Count(node.op, node.axes, length, edge_type, (*node.options.items(),))
    if edge_type is None:
        parts, edges = mapped(call, partial(_counts, call, counting), x), []
    elif (limits := node.options["limits"]) is not None or not x.size:
        parts = mapped(call, partial(_counts, call, counting), x)
        edges = [da.from_array(edges_for(x.dtype.name, bins, limits), chunks=-1)]
    else:
        bounds, spaced = _bounds(call, node, x), partial(_edges, x.dtype.name, bins)
        edges = [mapped(call, spaced, *bounds, dtype=edge_type, new_axis=0, chunks=((bins + 1,),))]
        parts = mapped(call, partial(_counts_between, call, counting), x, *bounds, edges[0][0])
    return [_with_bins(call, merged(parts, node.axes, _add), length), *edges]


def _bounds(call: Call, node: Node, x: Lazy) -> list[Lazy]:
    """The least and the greatest value that is not NaN."""
    source, found = Tracer(node.inputs[0]), []
    for op in ("nanmin", "nanmax") if source.dtype in dtypes.FLOATS else ("minmax",):
        first, *_ = reduce(op, source, range(x.ndim), source.dtype, is_checked=False, **UNSEEDED)
        found += reductions.evaluate(call, first.value.node, x)
    held = "float32" if source.dtype == "bfloat16" else source.dtype
    return [each.squeeze().astype(held) for each in found]


def _edges(dtype: str, bins: int, *bounds: Block) -> Block:
    return edges_for(dtype, bins, None, bounds)


@Definition
def _count(x: Operand, counting: tuple[Any, ...], device: str | None = None) -> Any:
    op, axes, length, edge_type, options = counting
    counts = count(op, x, axes, length, **dict(options))
    if edge_type:
        counts.value.node.give([length + 1], edge_type)
    return counts


def _counts(call: Call, counting: _Count, block: Block) -> Block:
    """With no `length`, a chunk has as many bins as it needs, so the data is read once."""
    return call.run(_count, block, counting=tuple(counting))


def _counts_between(
    call: Call, counting: _Count, block: Block, low: Block, high: Block, _edge: Block
) -> Block:
    """It waits for an edge, so that data with no finite range fails with the edges' error."""
    options = dict(counting.options, limits=None if np.isnan(low) else (low[()], high[()]))
    return _counts(call, counting._replace(options=(*options.items(),)), block)


def _bins(counts: Block) -> int:
    return int(counts.shape[-1])


def _padded(counts: Block, bins: int) -> Block:
    missing = bins - _bins(counts)
    return np.pad(counts, [(0, 0)] * (counts.ndim - 1) + [(0, missing)]) if missing else counts


def _add(a: Block, b: Block) -> Block:
    bins = max(_bins(a), _bins(b))
    return _padded(a, bins) + _padded(b, bins)


def _with_bins(call: Call, counts: Lazy, length: int | None) -> Lazy:
    """Merged counts as an array. Dask writes a length that it does not know yet as NaN."""
    bins = length
    if length is None:
        bins = merged(mapped(call, _bins, counts), tuple(range(counts.ndim)), max)
    chunks = (*counts.chunks, (np.nan if length is None else length,))
    return mapped(call, _padded, counts, bins, dtype="int64", new_axis=counts.ndim, chunks=chunks)
