"""A count whose slices span several chunks: each chunk's counts, and how those are added."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..language import dtypes
from ..language.bins import edges_for
from ..language.definition import Definition, Matching, Operand
from ..language.functions import count, reduce
from ..language.graph import UNKNOWN, Node
from ..language.tracer import Tracer
from ..planning.reductions import UNSEEDED
from .tasks import Block, Call, Index


class Count(NamedTuple):
    """A node that counts, as tasks know it."""

    op: str
    axes: Index
    length: int | None
    result: str
    edge_type: str | None
    """None unless its bins lie between edges."""
    options: tuple[tuple[str, Any], ...]

    @staticmethod
    def of(node: Node) -> Count:
        (*_, bins), result = node.outputs[0].shape, node.outputs[0].dtype
        edge_type = node.outputs[1].dtype if node.outputs[1:] else None
        length = None if bins == UNKNOWN else bins
        return Count(node.op, node.axes, length, result, edge_type, (*node.options.items(),))

    def between(self, low: Block, high: Block) -> Count:
        """With the range that all the data has, so that every chunk has the same bins."""
        options = dict(self.options, limits=None if np.isnan(low) else (low[()], high[()]))
        return self._replace(options=(*options.items(),))


def needs_bounds(node: Node) -> bool:
    return node.op == "histogram" and node.options["limits"] is None


def bounding_nodes(node: Node) -> list[Node]:
    """Reductions whose results are the least and the greatest value that is not NaN."""
    x = Tracer(node.inputs[0])
    ops = ("nanmin", "nanmax") if x.dtype in dtypes.FLOATS else ("minmax",)
    found = (reduce(op, x, range(x.ndim), x.dtype, is_checked=False, **UNSEEDED) for op in ops)
    return [first.value.node for first, *_ in found]


def bound_type(dtype: str) -> str:
    return {"bfloat16": "float32", "bool": "uint8"}.get(dtype, dtype)


def known_edges(node: Node) -> Block:
    if node.op == "edge_histogram":
        return node.options["edges"]
    return edges_for(node.inputs[0].dtype, node.options["bins"], node.options["limits"])


@Definition
def _count(
    x: Operand, weights: Matching = None, *, counting: tuple[Any, ...], device: str | None = None
) -> Any:
    op, axes, length, result, edge_type, options = counting
    counts = count(op, x, axes, length, weights, result, **dict(options))
    if edge_type:
        counts.value.node.give([length + 1], edge_type)
    return counts


def counts_of(call: Call, counting: Count, *blocks: Block) -> Block:
    """With no `length`, a chunk has as many bins as it needs, so the data is read once."""
    return call.run(_count, *blocks, counting=tuple(counting))


def bins_in(counts: Block) -> int:
    return int(counts.shape[-1])


def padded(counts: Block, bins: int) -> Block:
    missing = bins - bins_in(counts)
    return np.pad(counts, [(0, 0)] * (counts.ndim - 1) + [(0, missing)]) if missing else counts


def add(a: Block, b: Block) -> Block:
    bins = max(bins_in(a), bins_in(b))
    return padded(a, bins) + padded(b, bins)
