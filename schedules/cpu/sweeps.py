"""Prefetching for a kernel that reads straight through a long stretch of memory: a *sweep*.

One stream leaves part of a core's bandwidth unused. So memory is taken as blocks of several
streams, and each cache line that is read asks for one of the next block, whose streams take turns.
"""

from __future__ import annotations

from ..builder.formula import Formula, Size, choose, most
from ..builder.kernel import Buffer
from ..builder.values import Expr, div, itemsize
from .slices import STREAMS
from .tasks import CACHE_LINE, CpuDialect, Tasks

_STREAM = 1 << 14
_SHORTEST = 1 << 24
"""In bytes. Fewer may lie in the cache, where finding the streams' places only costs time."""
_SHORTEST_ROW = 256
"""In elements. Shorter rows take longer to finish than to read."""


def gains(dialect: CpuDialect) -> bool:
    """It has been measured only with AVX2."""
    return dialect.vector_bytes == 32


def is_sweep(dtype: str, rows: Size, pitch: Size, length: Size, step: Size = 1) -> Formula:
    """Whether reading those rows in turn is one. A line in a gap asks for nothing, so the gaps
    between them must be small."""
    length = most(length, 0)
    span = length * step
    adjoin = (length >= _SHORTEST_ROW) & (7 * span <= 8 * pitch) & (8 * pitch <= 9 * span)
    return choose(adjoin, rows, 1) * span * itemsize(dtype) > _SHORTEST


def prefetch(k: Tasks, buffer: Buffer, index: Expr, count: int) -> None:
    """For a load of `count` elements from `index` on."""
    line, stream = (size // itemsize(buffer.dtype) for size in (CACHE_LINE, _STREAM))
    block = STREAMS * stream
    for at in (index + offset for offset in range(0, count, line)):
        depth, turn = k.split(div(at & (block - 1), line), STREAMS)
        k.prefetch_far(buffer, (at & -block) + block + turn * stream + depth * line, 1)
