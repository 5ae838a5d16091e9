"""Bringing a window's tiles in and out: of any lines, and of aligned columns."""

from __future__ import annotations

from ...builder.formula import INNER, OUTER, N, ceil_div
from ...builder.values import cast, const, select, smaller
from ...forms.windows import RADIUS, Check, Windows
from ..lines import LineTile, SharedTile, Tiling
from ..workgroup import GpuDialect, Workgroup
from .indices import clamped
from .sliding import Sliding
from .words import Words, densest, packed_lanes


def general(dialect: GpuDialect, windows: Windows, tiling: Tiling, *, long_only: bool) -> Workgroup:
    items, drift = tiling.items, len(windows.stages) * RADIUS
    useful = tiling.span * items - windows.halo
    tiles = ceil_div(N, useful)
    k = Workgroup(dialect, "tiles", tiling.blocks * tiles, tiling.threads)
    words, check = Words(k, windows), Check(k, windows)
    block, tile = k.divide(k.task, tiles)
    lines = LineTile(k, tiling, block, words.dtype, margin=items)
    start = k.let(cast("int64", tile) * k.size(useful))
    origin = k.let(start - k.size(drift))
    lines.load(
        k.buffer("x", windows.dtype),
        origin,
        k.let(lines.span * items),
        lambda value: cast(words.dtype, check.term(value)),
        words.identity(windows.stages[0]),
    )
    check.report()
    sliding = Sliding(words, lines, long_only=long_only)
    results = sliding.stages(lines.read(), [origin + lines.rank * items], staged=True)
    k.barrier()
    lines.write(results)
    lines.store(k.buffer("out", windows.result), start, k.small(useful), words.output)
    return k


def bands(dialect: GpuDialect, windows: Windows, threads: int, items: int, width: int) -> Workgroup:
    """Tiles `width` words wide. Neighbouring threads hold neighbouring columns, so each thread
    loads and stores its own items. Workgroups go across before they go down, as memory does."""
    lanes, drift = packed_lanes(windows), len(windows.stages) * RADIUS
    columns, useful = INNER // lanes, threads // width * items - windows.halo
    across, down = ceil_div(columns, width), ceil_div(N, useful)
    k = Workgroup(dialect, "bands", OUTER * down * across, threads, lanes)
    words, check = densest(k, windows), Check(k, windows)
    x, out = (
        k.buffer(name, dtype if lanes == 1 else words.dtype)
        for name, dtype in (("x", windows.dtype), ("out", windows.result))
    )
    rest, strip = k.divide(k.task, across)
    outer, tile = k.divide(rest, down)
    rank, column = k.split(k.thread, width)
    column = k.let(strip * width + column)
    start = k.let(tile * k.small(useful) + rank * items)
    stride = k.size(columns, "uint32")
    row = cast("uint32", outer) * k.size(N, "uint32") + cast("uint32", start)
    first = k.let(row * stride + cast("uint32", column))
    early = k.let(first - k.size(drift, "uint32") * stride)
    steps = [stride * const(i, "uint32") for i in range(items)]
    terms = [x[clamped(k, early + step, OUTER * N * columns)] for step in steps]
    if lanes == 1:
        terms = [cast(words.dtype, check.term(value)) for value in terms]
        check.report()
    shared = SharedTile(k, words.dtype, items, margin=items * width, pitch=width)
    results = Sliding(words, shared).stages(terms, [start - k.small(drift)])
    count = smaller(k.small(useful) - rank * items, k.small(N) - start)
    count = k.let(select(column < k.small(columns), count, 0))
    for i, (step, result) in enumerate(zip(steps, results, strict=True)):
        with k.when(count > i):
            out[cast("int64", first + step)] = words.output(result, start + i)
    return k
