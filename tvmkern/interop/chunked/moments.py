"""Means, variances and statistics, pooled from each chunk's moments in float64."""

from __future__ import annotations

import math
from functools import partial

import dask.array as da
import numpy as np

from ..._api import reductions as kernels
from ..._api import statistics
from ..._api.statistics import Stats
from ...runtime import dtypes
from .blocks import Block, Call, Lazy, flattened, mean_type, same_type, widened
from .reductions import BOUNDS, State, fieldwise, reduced, subtotal


def _length(call: Call, x: Lazy | Block) -> int:
    return math.prod(x.shape[axis] for axis in call.axes(x))


def _sums(call: Call, block: Block) -> State:
    """The count and the sum. Integers of up to 32 bits are summed exactly."""
    exact = block.dtype.name not in dtypes.FLOATS and block.itemsize < 8
    dtype = dtypes.to_numpy(dtypes.sum_type(block.dtype.name)) if exact else mean_type(block)
    total = subtotal(call, block, dtype).astype(np.float64)
    if call.skips_nan(block):
        return call.reduce(kernels.count_nonzero, block == block), total
    return np.int64(_length(call, block)), total


def _mean(state: State) -> State:
    return (state[1] / state[0],)


def mean(call: Call, x: Lazy) -> Lazy:
    return reduced(call, x, [mean_type(x)], _sums, partial(fieldwise, [np.add] * 2), _mean)[0]


def _moments(call: Call, block: Block) -> State:
    """Count, sum, centre, the mean's offset from the centre, and the sum of squared deviations.

    Far from zero a rounded mean is too coarse to compare chunks by, so it is kept in two parts.
    """
    block, _ = widened(block, block.dtype)
    count, total = _sums(call, block)
    centre, offset = (total / count).astype(mean_type(block)), np.zeros_like(total)
    skips = call.skips_nan(block)
    if block.itemsize > 2:  # narrower integers are never that far from zero
        offset += call.reduce(kernels.nanmean if skips else kernels.mean, block - centre)
    spread = call.reduce(kernels.nanvar if skips else kernels.var, block)
    parts = (centre.astype(np.float64), offset, spread.astype(np.float64) * count)
    return count, total, *(np.where(count > 0, each, 0) for each in parts)


def _pool(a: State, b: State) -> State:
    """Chan's formula."""
    count, gap = a[0] + b[0], (b[2] - a[2]) + (b[3] - a[3])
    step = gap * (b[0] / count)
    pooled = zip((a[2], a[3] + step, a[4] + b[4] + gap * step * a[0]), a[2:], b[2:], strict=True)
    return (
        count,
        a[1] + b[1],
        *(np.where(a[0] > 0, np.where(b[0] > 0, both, p), q) for both, p, q in pooled),
    )


def _variance(ddof: float, skips_nan: bool, root: bool, state: State) -> State:
    freedom = state[0] - ddof
    value = state[4] / np.where(freedom > 0, freedom, np.nan if skips_nan else 0)
    return (np.sqrt(value) if root else value,)


def variance(call: Call, x: Lazy) -> Lazy:
    ddof, root = float(call.options.get("ddof", 0)), call.name.endswith("std")
    finish = partial(_variance, ddof, call.skips_nan(x), root)
    return reduced(call, x, [mean_type(x)], _moments, _pool, finish)[0]


def _summary(call: Call, block: Block) -> State:
    return call.reduce(kernels.minmax, block), _moments(call, block)


def _pool_summaries(a: State, b: State) -> State:
    return BOUNDS(a[0], b[0]), _pool(a[1], b[1])


def _stats(state: State) -> State:
    bounds, moments = state
    return *bounds, *_mean(moments), *_variance(0, False, True, moments)


def stats(call: Call, x: Lazy) -> Stats:
    types = [same_type(x)] * 2 + [mean_type(x)] * 2
    low, high, average, std = reduced(call, x, types, _summary, _pool_summaries, _stats)
    return Stats(low, high, average, std, _length(call, x))


def channel_stats(call: Call, x: Lazy) -> list[Stats]:
    def by_column(table: Lazy) -> list[Stats]:
        s = statistics.stats(table, tuple(range(table.ndim - 1)), device=call.options.get("device"))
        columns = range(table.shape[-1])
        return [Stats(s.min[c], s.max[c], s.mean[c], s.std[c], s.count) for c in columns]

    channels = call.options.get("channels")
    if channels is None or channels == x.shape[-1]:
        return by_column(x)
    flat, (pixels, spare) = flattened(x), divmod(x.size, channels)
    whole = _as_pixels(flat[: pixels * channels], channels)
    found = by_column(whole)
    if spare:
        found[:spare] = by_column(da.concatenate([whole[:, :spare], flat[None, -spare:]]))
    return found


def _as_pixels(flat: Lazy, channels: int) -> Lazy:
    if not flat.size:
        return da.empty((0, channels), dtype=flat.dtype, chunks=-1)
    return flat.rechunk(max(flat.chunksize[0] // channels, 1) * channels).reshape(-1, channels)
