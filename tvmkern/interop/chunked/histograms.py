"""Histograms: each chunk is counted, and the counts are added. The bins are one last chunk."""

from __future__ import annotations

from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from ...language import dtypes
from ...operations import reductions as kernels
from ...planning.histograms import edges_for
from .blocks import Block, Call, Lazy, mapped, merged, widened
from .reductions import State, fieldwise


def _padded(counts: Block, bins: int) -> Block:
    missing = bins - counts.shape[-1]
    return np.pad(counts, [(0, 0)] * (counts.ndim - 1) + [(0, missing)]) if missing else counts


def _add(a: Block, b: Block) -> Block:
    bins = max(_bins(a), _bins(b))
    return _padded(a, bins) + _padded(b, bins)


def _bins(counts: Block) -> int:
    return int(counts.shape[-1])


def _with_bins(call: Call, counts: Lazy, bins: int | Lazy) -> Lazy:
    """Merged counts as an array. Dask writes a size that it does not know yet as NaN."""
    chunks = (*counts.chunks, (np.nan if isinstance(bins, da.Array) else bins,))
    return mapped(call, _padded, counts, bins, dtype=np.int64, new_axis=counts.ndim, chunks=chunks)


def bincount(call: Call, x: Lazy) -> Lazy:
    """Each chunk has as many bins as it needs, so the data is read once."""
    counts = merged(mapped(call, call, x), call.axes(x), _add)
    bins = int(call.options.get("minlength", 0))
    if not x.size or (x.dtype.name in dtypes.UNSIGNED and bins > np.iinfo(x.dtype).max):
        return _with_bins(call, counts, bins)
    longest = merged(mapped(call, _bins, counts), tuple(range(counts.ndim)), max)
    return _with_bins(call, counts, longest)


def _bounds(device: str | None, block: Block) -> State:
    if block.dtype.name == "bfloat16":
        block, _ = widened(block, block.dtype)
    return kernels.nanmin(block, device=device), kernels.nanmax(block, device=device)


def _counts(call: Call, block: Block) -> Block:
    return call(block)[0]


def _counts_between(call: Call, block: Block, bounds: State, _edges: Any) -> Block:
    """It waits for the edges, so that data with no finite range fails with their error."""
    return call(block, range=None if np.isnan(bounds[0]) else bounds)[0]


def histogram(call: Call, x: Lazy) -> tuple[Lazy, Lazy]:
    bins, limits = call.options.get("bins", 10), call.options.get("range")
    known = edges_for(x.dtype.name, bins, limits)
    if limits is not None or not x.size:
        parts, edges = mapped(call, partial(_counts, call), x), da.from_array(known, chunks=-1)
    else:
        bounds = merged(
            mapped(call, partial(_bounds, call.options.get("device")), x),
            tuple(range(x.ndim)),
            partial(fieldwise, [np.fmin, np.fmax]),
        )
        spaced = partial(edges_for, x.dtype.name, bins, None)
        edges = mapped(call, spaced, bounds, dtype=known.dtype, new_axis=0, chunks=(known.shape,))
        parts = mapped(call, partial(_counts_between, call), x, bounds, edges[0])
    return _with_bins(call, merged(parts, call.axes(x), np.add), len(known) - 1), edges
