"""Moving windows: each chunk borrows a margin from its neighbours, and sheds it afterwards."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from dask.array.overlap import ensure_minimum_chunksize, overlap

from ..._errors import warn
from ...planning.morphology import LAST_AXIS, doubt, not_finite, reaches
from .blocks import Block, Call, Index, Lazy, boundaries, mapped, mean_type, same_type

RADII = {
    "moving_min": 1,
    "moving_max": 1,
    "moving_mean": 1,
    "opening": 2,
    "closing": 2,
    "tophat_baseline": 2,
    "white_tophat": 2,
    "mor_baseline": 3,
    "imor_baseline": None,
    "rolling_ball_baseline": None,
}
"""How far a result depends on the input, in radii of the window. None is the whole spectrum."""
_GIVE_FLOATS = ("moving_mean", "mor_baseline", "imor_baseline", "rolling_ball_baseline")


def slide(call: Call, x: Lazy) -> Lazy:
    window, axis, radii = call.options["window"], call.options.get("axis", -1), RADII[call.name]
    if message := doubt(x.shape, window, call.options.get("axis", LAST_AXIS)):
        warn(message)
    call = Call(call.function, call.options | {"axis": axis})  # a narrow chunk is no cause to warn
    depths = {
        along: x.shape[along] if radii is None else min(radii * radius, x.shape[along])
        for along, radius in reaches(x.shape, x.dtype.name, window, axis, "raise")
    }
    source = _long_enough(x, depths)
    margins = tuple(depths.get(a, 0) * (count > 1) for a, count in enumerate(source.numblocks))
    result = mapped(
        call,
        partial(_slide, call, boundaries(source), margins),
        overlap(source, margins, "none", allow_rechunk=False) if any(margins) else source,
        dtype=mean_type(x) if call.name in _GIVE_FLOATS else same_type(x),
        placed=True,
        chunks=source.chunks,
    )
    return result.rechunk(x.chunks)


def _long_enough(x: Lazy, depths: dict[int, int]) -> Lazy:
    """Chunks at least as long as the margins, and narrower along the other axes to make up."""
    longer = {axis: ensure_minimum_chunksize(n, x.chunks[axis]) for axis, n in depths.items()}
    if all(max(sizes) <= 2 * x.chunksize[axis] for axis, sizes in longer.items()):
        return x.rechunk(longer)
    chunks = dict.fromkeys(range(x.ndim), "auto") | longer
    return x.rechunk(chunks, block_size_limit=int(np.prod(x.chunksize)) * x.dtype.itemsize)


def _slide(
    call: Call, bounds: Sequence[Index], margins: Index, block: Block, position: Index
) -> Block:
    origin, inner = [], []
    for starts, margin, i in zip(bounds, margins, position, strict=True):
        before = margin if i else 0
        origin.append(starts[i] - before)
        inner.append(slice(before, before + starts[i + 1] - starts[i]))
    try:
        return call(block)[tuple(inner)]
    except ValueError:
        if call.options.get("nan_policy", "raise") != "raise" or np.isfinite(block).all():
            raise
    # The function's own error counts from the corner of this chunk.
    local = np.unravel_index(np.argmin(np.isfinite(block)), block.shape)
    error = not_finite(np.add(origin, local).tolist(), block[local])
    if any(len(starts) > 2 for starts in bounds):
        error.add_note("Chunks are checked in any order, so another may hold an earlier one.")
    raise error
