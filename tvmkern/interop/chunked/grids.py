"""Choosing the chunks in which several arrays meet."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
from dask.array.core import common_blockdim, normalize_chunks
from dask.array.overlap import ensure_minimum_chunksize

from ...language.graph import Value
from ..tasks import Index
from .blocks import Lazy

Grid = dict[int, Index]
"""The lengths of the chunks along each axis, counted from the end."""


def common_chunks(inputs: Mapping[Value, Lazy], axis: int) -> Index:
    """With a boundary wherever one of the longest inputs has one."""
    having = {value: x for value, x in inputs.items() if x.ndim >= -axis}
    length = max((1, *(value.shape[axis] for value in having)))
    longest = [x.chunks[axis] for value, x in having.items() if value.shape[axis] == length]
    return tuple(common_blockdim(longest)) if length > 1 else (1,)


def long_enough(grid: Grid, halos: Mapping[int, int | None]) -> Grid:
    """Chunks at least as long as the halos, and narrower along the other axes to make up."""
    shape, longer = {axis: sum(sizes) for axis, sizes in grid.items()}, {}
    for axis, reach in halos.items():
        if reach != 0:
            least = shape[axis] if reach is None else min(reach, shape[axis])
            longer[axis] = ensure_minimum_chunksize(least, grid[axis])
    if all(max(sizes) <= 2 * max(grid[axis]) for axis, sizes in longer.items()):
        return grid | longer
    chunks = normalize_chunks(
        tuple(longer.get(axis, "auto") for axis in grid),
        tuple(shape.values()),
        limit=math.prod(map(max, grid.values())),
        dtype=np.uint8,  # so that the limit counts elements
        previous_chunks=tuple(grid.values()),
    )
    return dict(zip(grid, chunks, strict=True))


def cut(x: Lazy, grid: Grid) -> Lazy:
    """In the grid's chunks along the axes that it spans, and in one chunk along the rest."""
    changes = {}
    for axis, n in enumerate(x.shape, -x.ndim):
        sizes = grid[axis] if axis in grid and sum(grid[axis]) == n else (n,)
        if max(len(sizes), x.numblocks[axis]) > 1:
            changes[axis + x.ndim] = sizes
    return x.rechunk(changes) if changes else x
