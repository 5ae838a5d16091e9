"""Means, variances and statistics, pooled from each chunk's moments in float64."""

from __future__ import annotations

import math
from functools import partial

import dask.array as da
import numpy as np

from ...language import dtypes
from ...operations import reductions as kernels
from ...operations import statistics
from ...operations.statistics import Stats
from .blocks import Block, Call, Lazy, flattened, mean_type, same_type, widened
from .reductions import BOUNDS, State, fieldwise, reduced, subtotal

_SCALE = 2.0**-64


def _length(call: Call, x: Lazy | Block) -> int:
    return math.prod(x.shape[axis] for axis in call.axes(x))


def _sums(call: Call, block: Block) -> State:
    """The count, the sum, and the sum scaled down, for where it overflows.

    Integers of up to 32 bits are summed exactly.
    """
    exact = block.dtype.name not in dtypes.FLOATS and block.itemsize < 8
    dtype = dtypes.to_numpy(dtypes.sum_type(block.dtype.name)) if exact else mean_type(block)
    total, skips = subtotal(call, block, dtype).astype(np.float64), call.skips_nan(block)
    count = call.reduce(kernels.count_nonzero, block == block) if skips else _length(call, block)
    scaled = total * _SCALE
    if not np.isfinite(total).all():
        average = call.reduce(kernels.nanmean if skips else kernels.mean, block)
        scaled = np.where(np.isfinite(total), scaled, average.astype(np.float64) * (count * _SCALE))
    return np.asarray(count, np.int64), total, scaled


_add_sums = partial(fieldwise, [np.add] * 3)


def _mean(state: State) -> State:
    count, total, scaled = state[:3]
    return (np.where(np.isfinite(total), total / count, scaled / count / _SCALE),)


def mean(call: Call, x: Lazy) -> Lazy:
    return reduced(call, x, [mean_type(x)], _sums, _add_sums, _mean)[0]


def _moments(call: Call, block: Block) -> State:
    """The sums; a centre and the mean's offset from it; and the standard deviation.

    Far from zero a rounded mean is too coarse to compare chunks by, so it is kept in two parts.
    """
    block, _ = widened(block, block.dtype)
    sums, skips = _sums(call, block), call.skips_nan(block)
    centre, offset = _mean(sums)[0].astype(mean_type(block)), np.zeros_like(sums[1])
    if block.itemsize > 2:  # narrower integers are never that far from zero
        offset += call.reduce(kernels.nanmean if skips else kernels.mean, block - centre)
        offset = np.where(np.isfinite(offset), offset, 0)  # nor is data whose range overflows
    std = call.reduce(kernels.nanstd if skips else kernels.std, block)
    parts = (centre.astype(np.float64), offset, std.astype(np.float64))
    return *sums, *(np.where(sums[0] > 0, each, 0) for each in parts)


def _pool(a: State, b: State) -> State:
    """Chan's formula, on halves and square roots, which cannot overflow."""
    (a_centre, a_offset, a_std), (b_centre, b_offset, b_std) = a[3:], b[3:]
    a_share, b_share = a[0] / (a[0] + b[0]), b[0] / (a[0] + b[0])
    half_gap = (b_centre / 2 - a_centre / 2) + (b_offset - a_offset) / 2
    within = np.hypot(np.sqrt(a_share) * a_std, np.sqrt(b_share) * b_std)
    std = np.hypot(within, half_gap * (2 * np.sqrt(a_share * b_share)))
    half_offset = a_offset / 2 + half_gap * b_share
    half_centre = a_centre / 2 + half_offset  # the offset keeps what this rounds away
    moved = 2 * half_centre, 2 * (half_offset - (half_centre - a_centre / 2))
    pooled = zip((*moved, np.where(np.isnan(within), np.nan, std)), a[3:], b[3:], strict=True)
    return (
        *_add_sums(a[:3], b[:3]),
        *(np.where(a[0] > 0, np.where(b[0] > 0, both, p), q) for both, p, q in pooled),
    )


def _variance(ddof: float, skips_nan: bool, root: bool, state: State) -> State:
    count, freedom = state[0], state[0] - ddof
    correction = count / np.where(freedom > 0, freedom, np.nan if skips_nan else 0)
    return (state[5] * np.sqrt(correction) if root else state[5] ** 2 * correction,)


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
