"""Reductions and counts whose slices span pieces. Their results are small, and come whole."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ...language import dtypes
from ...language.bins import edges_for
from ...language.definition import Definition, Operand
from ...language.functions import reduce
from ...language.graph import Node, Value
from .. import partial_counts
from ..partial_results import Reduction, State
from ..tasks import Block, Call
from .grids import Piece, index_of, origin_of, read_by

Results = dict[Value, Block]
Pieces = Callable[[], Iterable[Piece]]
"""Starts a pass over them."""


def is_mergeable(node: Node) -> bool:
    is_whole_count = node.kind == "count" and len(node.axes) == len(node.inputs[0].shape)
    return node.kind == "reduce" or is_whole_count


def merged(call: Call, node: Node, arrays: Sequence[Block], pieces: Pieces) -> Results:
    """The results of a node that `is_mergeable`, from an array for each of its inputs."""
    with np.errstate(all="ignore"):
        found = (_counted if node.kind == "count" else _reduced)(call, node, arrays, pieces)
    return dict(zip(node.outputs, found, strict=True))


def _reduced(call: Call, node: Node, arrays: Sequence[Block], pieces: Pieces) -> list[Block]:
    (x,), reduction = arrays, Reduction.of(node)
    states: dict[tuple[int, ...], tuple[Any, Sequence[State]]] = {}
    for piece in pieces():
        origin, own = origin_of(piece, x.ndim), {axis: span.own for axis, span in piece.items()}
        state = reduction.states(call, read_by(piece, x), origin)
        slices = tuple(at for axis, at in enumerate(origin) if axis not in node.axes)
        if slices in states:
            state = reduction.combine(states[slices][1], state)
        states[slices] = index_of(node.outputs[0].shape, own), state
    results = [np.empty(y.shape, dtypes.to_numpy(y.dtype)) for y in node.outputs]
    for index, whole in states.values():
        for position, result in enumerate(results):
            result[index] = reduction.result(position, whole)
    return results


def _counted(call: Call, node: Node, arrays: Sequence[Block], pieces: Pieces) -> list[Block]:
    counting, dtype = partial_counts.Count.of(node), node.inputs[0].dtype
    if partial_counts.needs_bounds(node):
        low, high = (
            bound.squeeze().astype(partial_counts.bound_type(dtype))
            for each in partial_counts.bounding_nodes(node)
            for bound in _reduced(call, each, arrays[:1], pieces)
        )
        edges = [edges_for(dtype, counting.length, None, (low, high))]
        counting = counting.between(low, high)
    else:
        edges = [np.array(partial_counts.known_edges(node))] if counting.edge_type else []
    blocks = ([read_by(piece, x) for x in arrays] for piece in pieces())
    parts = (partial_counts.counts_of(call, counting, *each) for each in blocks)
    return [functools.reduce(partial_counts.add, parts), *edges]


def reduced_while_swapping(call: Call, node: Node, x: Block) -> Results:
    """A CPU's reductions swap bytes as they read, and so need no pieces.

    Raises `NoRouteError` for a module from before they did.
    """
    settings = node.op, node.axes, node.outputs[-1].dtype, node.is_checked
    as_if_native = x.view(x.dtype.newbyteorder())
    found = call.run(_swapped, as_if_native, settings=settings, scalars=(*node.options.items(),))
    return dict(zip(node.outputs, found, strict=True))


@Definition
def _swapped(x: Operand, settings: Any, scalars: Any, device: str | None = None) -> Any:
    op, axes, result, is_checked = settings
    return reduce(op, x, axes, result, is_checked=is_checked, swapped=True, **dict(scalars))
