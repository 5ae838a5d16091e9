"""A user's kernel: each task takes a chunk of whole lines through all of its graph.

The graph travels and the function does not. So a worker needs none of the user's code, and a
task's name follows from what it computes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import dask.array as da
from dask.base import tokenize

from ...language import dtypes
from ...language.definition import Trace
from ...language.graph import Value, nodes_of
from ...planning.calls import culprit_of, moved_culprit
from ..subgraphs import Subgraph
from ..tasks import Block, Call, Index
from .blocks import Lazy, boundaries, mapped
from .grids import Grid, common_chunks, cut, long_enough


def evaluate(call: Call, trace: Trace, inputs: Mapping[Value, Lazy]) -> list[Lazy]:
    """In the inputs' chunks, but for one chunk along the lines."""
    if (axis := trace.axis) is None:  # there are no lines
        return [da.zeros(y.shape, dtype=dtypes.to_numpy(y.dtype), chunks=-1) for y in trace.outputs]
    outputs = [y.node.inputs[0] if y.node.op == "squeeze" else y for y in trace.outputs]
    ndim = len(outputs[0].shape)
    whole = {value: x for value, x in inputs.items() if x.ndim == ndim}
    given = {each: common_chunks(whole, each) for each in range(-ndim, 0)}
    grid = long_enough(given, {axis: None})
    split = {each: sizes for each, sizes in grid.items() if each != axis and len(sizes) > 1}

    sources = [cut(x, split if value in whole else {}) for value, x in inputs.items()]
    subgraph = Subgraph.of(outputs, inputs, split, trace, tokenize)
    work = partial(_compute, call, subgraph, _starts(outputs, split), len(split) > 0)
    chunks = [tuple(split.get(at, (n,)) for at, n in enumerate(y.shape, -ndim)) for y in outputs]
    dtype = None if outputs[1:] else outputs[0].dtype
    found = [mapped(call, work, *sources, dtype=dtype, placed=True, chunks=chunks[0])]
    if outputs[1:]:
        found = [
            mapped(call, itemgetter(at), *found, dtype=y.dtype, chunks=chunks[at])
            for at, y in enumerate(outputs)
        ]
    del given[axis]
    return [
        cut(x, given).squeeze(axis) if y.node.op == "squeeze" else cut(x, given)
        for x, y in zip(found, trace.outputs, strict=True)
    ]


def _starts(outputs: Sequence[Value], split: Grid) -> dict[int, Index]:
    """Where the chunks start, along the split axes that the input of a checked window spans."""
    read = [x.inputs[0] for x in nodes_of(outputs) if x.kind == "window" and x.can_fail]
    starts = zip(split, boundaries([*split.values()]), strict=True)
    return {axis: at for axis, at in starts if any(x.shape[axis] > 1 for x in read)}


def _compute(
    call: Call,
    subgraph: Subgraph,
    starts: Mapping[int, Index],
    has_others: bool,
    position: Index,
    *blocks: Block,
) -> Any:
    """The chunk of the one output, or a tuple of chunks."""
    try:
        results = subgraph.run(call, *blocks)
        return results if len(results) > 1 else results[0]
    except ValueError as error:
        if (culprit := culprit_of(error)) is None:
            raise
        index = [*culprit[0]]
        for axis, along in starts.items():  # that error counts from the corner of this chunk
            index[axis] += along[position[axis]]
        complaint = moved_culprit(error, index)
    if has_others:
        complaint.add_note("Chunks are checked in any order, so another may hold an earlier one.")
    raise complaint
