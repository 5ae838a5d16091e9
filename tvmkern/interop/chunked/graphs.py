"""Cutting an operation's graph into the parts that chunks can compute, and the nodes between them.

Most nodes need only a chunk and its margins, so one task computes as many of them as it can. The
graph is cut at a node that changes the axes, or that needs all of an axis which is split.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import dask.array as da
import numpy as np

from ...language import dtypes
from ...language.graph import Node, Value, halo, nodes_of
from ..tasks import Call
from . import counts, overlaps, reductions, scans, views
from .blocks import Lazy, is_split

_RULES: dict[str, Callable[..., list[Lazy]]] = {
    "reduce": reductions.evaluate,
    "scan": scans.evaluate,
    "count": counts.evaluate,
    "view": views.evaluate,
}
"""For each kind of node at which a graph may be cut."""


def evaluate(call: Call, outputs: Sequence[Value], inputs: Mapping[Value, Lazy]) -> list[Lazy]:
    """A last squeeze is left until the end, so that several reductions can share their tasks."""
    kept = [y.node.inputs[0] if y.node.op == "squeeze" else y for y in outputs]
    return [
        views.evaluate(call, y.node, x)[0] if y.node.op == "squeeze" else x
        for y, x in zip(outputs, _evaluate(call, kept, inputs), strict=True)
    ]


def _evaluate(call: Call, outputs: Sequence[Value], inputs: Mapping[Value, Lazy]) -> list[Lazy]:
    known, nodes = dict(inputs), nodes_of(outputs, inputs)
    whole = _whole_axes(nodes)
    for node in nodes:
        if node.kind not in _RULES:
            continue
        axes = {axis - len(node.inputs[0].shape) for axis in node.axes}
        if node.changes_axes or (axes - whole) & _split_axes(known.values()):
            x, *more = _by_chunks(call, node.inputs, known)
            if node.changes_axes or is_split(x, node.axes):
                found = _RULES[node.kind](call, node, x, *more)
                known.update(zip(node.outputs, found, strict=True))
            else:  # it is computed apart from the array that is split there
                _by_chunks(call, node.outputs, known)
    return _by_chunks(call, outputs, known)


def _whole_axes(nodes: Iterable[Node]) -> set[int]:
    """Counted from the end, those that a loop, a filter, a rank, a table or positions need whole.

    Chunks must be joined along these anyway, so reductions over them need no merging.
    """
    return {
        axis
        for node in nodes
        if node.op in ("iterate", "recur", "correlate", "table", "positions", "joined")
        or node.kind == "rank"
        for axis in range(-len(node.outputs[0].shape), 0)
        if halo(node.outputs, axis, node.inputs) is None
    }


def _split_axes(arrays: Iterable[Lazy]) -> set[int]:
    """Counted from the end."""
    return {axis for x in arrays for axis in range(-x.ndim, 0) if is_split(x, [axis])}


def _by_chunks(call: Call, outputs: Sequence[Value], known: dict[Value, Lazy]) -> list[Lazy]:
    """Adds the outputs to what is known. Those that read the same arrays share their tasks.

    A node's results become known together, so that it never runs twice.
    """
    for output in outputs:
        if not _sources(output, known):  # it follows from tables alone
            tables = [node for node in nodes_of([output]) if node.op == "table"]
            known |= {node.outputs[0]: _table(node) for node in tables}
    groups: dict[tuple[tuple[Value, ...], int], list[Value]] = defaultdict(list)
    for output in dict.fromkeys(each for y in outputs for each in y.node.outputs):
        if output not in known:
            groups[_sources(output, known), len(output.shape)].append(output)
    found: dict[Value, Lazy] = {}
    for (sources, _), group in groups.items():
        arrays = overlaps.evaluate(call, group, {x: known[x] for x in sources})
        found.update(zip(group, arrays, strict=True))
    known |= found
    return [known[output] for output in outputs]


def _sources(output: Value, known: Mapping[Value, Lazy]) -> tuple[Value, ...]:
    """The known arrays from which it is computed."""
    read = {output, *(x for node in nodes_of([output], known) for x in node.inputs)}
    return tuple(x for x in known if x in read)


def _table(node: Node) -> Lazy:
    (value,) = node.outputs
    data = node.options["data"].view(dtypes.to_numpy(value.dtype))
    return da.from_array(np.broadcast_to(data, value.shape).copy(), chunks=-1)
