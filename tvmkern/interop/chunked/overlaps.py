"""Nodes that need only a halo: each chunk borrows it from its neighbours, and then sheds it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from dask.array.overlap import overlap
from dask.base import tokenize

from ...language.graph import UNKNOWN, Value, halo
from ...planning.calls import culprit_of, not_finite
from ..subgraphs import Subgraph
from ..tasks import Block, Call, Index
from .blocks import Lazy, boundaries, mapped
from .grids import Grid, common_chunks, cut, long_enough


def evaluate(call: Call, outputs: Sequence[Value], inputs: Mapping[Value, Lazy]) -> list[Lazy]:
    """In the inputs' chunks. The outputs have equally many axes, and each reads every input."""
    axes = range(-len(outputs[0].shape), 0)
    given = {axis: common_chunks(inputs, axis) for axis in axes}
    halos = {axis: halo(outputs, axis, inputs) for axis in axes}
    grid = long_enough(given, halos)
    split = {axis: sizes for axis, sizes in grid.items() if len(sizes) > 1}
    margins = {axis: halos[axis] or 0 for axis in split}

    sources = [_with_margins(cut(x, split), margins) for x in inputs.values()]
    starts = dict(zip(split, boundaries([*split.values()]), strict=True))
    subgraph = Subgraph.of(outputs, inputs, split, tokenize=tokenize)
    work = partial(_compute, call, subgraph, starts, margins)
    new_axes = [*range(len(axes) - max(x.ndim for x in sources))]
    first, *others = outputs
    found = mapped(
        call,
        work,
        *sources,
        dtype=None if others else first.dtype,
        placed=True,
        chunks=_chunks(first, split),
        new_axis=new_axes or None,
    )
    if not others:
        return [cut(found, given)]
    return [
        cut(mapped(call, itemgetter(at), found, dtype=x.dtype, chunks=_chunks(x, split)), given)
        for at, x in enumerate(outputs)
    ]


def _with_margins(x: Lazy, margins: Mapping[int, int]) -> Lazy:
    depths = tuple(margins.get(axis, 0) * (x.numblocks[axis] > 1) for axis in range(-x.ndim, 0))
    return overlap(x, depths, "none", allow_rechunk=False) if any(depths) else x


def _chunks(value: Value, split: Grid) -> tuple[tuple[float, ...], ...]:
    """Dask writes a length that it does not know yet as NaN."""
    sizes = enumerate(value.shape, -len(value.shape))
    return tuple(split.get(axis, (np.nan if n == UNKNOWN else n,)) for axis, n in sizes)


def _compute(
    call: Call,
    subgraph: Subgraph,
    starts: Mapping[int, Index],
    margins: Mapping[int, int],
    position: Index,
    *blocks: Block,
) -> Any:
    """The chunk of the one output, or a tuple of chunks."""
    origin, own = [0] * len(position), [slice(None)] * len(position)
    for axis, margin in margins.items():
        start, stop = starts[axis][position[axis] :][:2]
        before = margin if start else 0
        origin[axis], own[axis] = start - before, slice(before, before + stop - start)
    try:
        results = tuple(each[tuple(own)] for each in subgraph.run(call, *blocks))
        return results if len(results) > 1 else results[0]
    except ValueError as error:
        if (culprit := culprit_of(error)) is None:
            raise
    # That error counts from the corner of this chunk.
    index, value = culprit
    complaint = not_finite([origin[axis] + at for axis, at in enumerate(index, -len(index))], value)
    if margins:
        complaint.add_note("Chunks are checked in any order, so another may hold an earlier one.")
    raise complaint
