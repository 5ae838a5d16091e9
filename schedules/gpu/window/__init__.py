"""Moving windows on a GPU, with every stage of an opening fused in shared memory."""

from __future__ import annotations

from collections.abc import Sequence

from tvm import te

from ...builder.formula import (
    INNER,
    OUTER,
    Formula,
    N,
    Size,
    ceil_div,
    choose,
    clamp,
    least,
    round_up,
)
from ...builder.kernel import Route
from ...builder.values import itemsize
from ...forms.windows import Windows
from ...parameters import Parameters, Settings
from ..lines import GROUP, Tiling
from ..vectors import QUAD, is_aligned
from ..workgroup import SECTOR, GpuDialect
from . import joined, pyramid, short, strips, tiles
from .indices import FITS_32_BITS
from .sliding import is_long
from .teams import UNUSABLE, best_team_size
from .words import packed_lanes, staged_type

_LONG_ROWS = INNER.equals(1) & (N >= 256)
_JOINED_COST = 130
"""Of a place in a tile of joined rows, as a percentage of one in a strip, on an H100."""


def routes(dialect: GpuDialect, outputs: Sequence[te.Tensor], settings: Settings) -> list[Route]:
    windows = Windows(outputs)
    end_to_end, fills = _joined(dialect, windows, settings["rows"])
    found = _aligned(dialect, windows, settings, fills * 100 // _JOINED_COST)
    found += [end_to_end, *_general(dialect, windows, settings)]
    if len(windows.stages) == 1:
        found.append(Route("huge", 1, pyramid.launches(dialect, windows, settings["huge"])))
    return found


def _fit_threads(dialect: GpuDialect, wanted: int, each: int, margin: int, size: int) -> int:
    """For a tile with `each` words a thread, their totals and a margin, of `size` bytes a word."""
    room = ((dialect.shared_bytes - 16) // size - margin) // (each + 1)  # arrays are aligned
    return min(wanted, dialect.max_threads, room // GROUP * GROUP)


def _joined(dialect: GpuDialect, windows: Windows, p: Parameters) -> tuple[Route, Formula]:
    """With the percentage of its tiles' places that give a result; 0 where it does not serve."""
    items, size = p["items"], itemsize(staged_type(windows))
    threads = _fit_threads(dialect, p["threads"], items, joined.margin(p["threads"] * items), size)
    when = INNER.equals(1) & (items <= N) & (N < 2**30)
    when = when & (windows.halo <= 2 * joined.margin(threads * items))
    kernel = joined.kernel(dialect, windows, threads, items)
    fills = choose(when, OUTER * N * 100 // (kernel.tasks * threads * items), 0)
    return Route("rows", when, [kernel]), fills


def _aligned(
    dialect: GpuDialect, windows: Windows, settings: Settings, least_fill: Size
) -> list[Route]:
    """The routes that move several elements at once, for types of up to 32 bits."""
    if max(map(itemsize, (windows.dtype, windows.term_type, windows.result))) > 4:
        return []
    lanes = packed_lanes(windows)

    def aligned(count: int) -> Formula:
        return is_aligned("x", windows.dtype, count) & is_aligned("out", windows.result, count)

    def by_strips(regime: str, share: int, *, long_only: bool = False) -> Route:
        """For rows and interleaved channels, with halos of up to `share` percent of a tile."""
        p = settings[regime]
        items = p["items"]
        threads = _fit_threads(dialect, p["threads"], items + 1, items, 4)
        cut = strips.Cut(windows, threads, items)
        # Four channels would meet in one bank of shared memory.
        when = (INNER < 8) & (INNER % 4 > 0) & (N * INNER >= 256)
        when = when & aligned(QUAD) & FITS_32_BITS & (cut.yields >= 100 - share)
        if lanes == 1:
            when = when & (cut.fills >= least_fill)
        kernel = strips.kernel(dialect, cut, long_only=long_only)
        kernel.residents = p.get("residents", 1)
        return Route(regime, when & (is_long(items) if long_only else 1), [kernel])

    def by_bands(regime: str, share: int, suits: Size = 1, *, is_loose: bool = False) -> Route:
        p = settings[regime]
        items, width = p["items"], p["width"]
        threads = _fit_threads(dialect, p["threads"], items, items * width, 4)
        height, columns = threads // width * items, INNER // lanes
        is_filled = 3 * round_up(columns, width) <= 4 * columns
        has_words = INNER.divisible(lanes) & aligned(lanes) & is_filled
        is_wide = columns >= width if is_loose else (INNER > 1) & has_words
        when = is_wide & (2 * (N + windows.halo) >= height) & FITS_32_BITS
        kernel = tiles.bands(dialect, windows, threads, items, width, is_loose=is_loose)
        kernel.residents = p.get("residents", 1)
        return Route(regime, when & suits & (windows.halo * 100 <= height * share), [kernel])

    is_quad = INNER.equals(1) & N.equals(QUAD) & aligned(QUAD)
    # Neighbouring bands share the sectors at their edges, so wider ones waste less.
    is_ragged = INNER * itemsize(windows.dtype) % SECTOR > 0
    has_room = lanes == 1 and dialect.warp > 1 and not dialect.is_short_of_shared
    return [
        Route("quads", is_quad, [short.quads(dialect, windows, settings["quads"])]),
        by_strips("long strips", 33, long_only=True),
        by_strips("strips", 33),
        by_strips("wide strips", 80, long_only=True),
        *([by_bands("ragged bands", 33, is_ragged)] if has_room else []),
        by_bands("bands", 33),
        by_bands("wide bands", 75),
        *([by_bands("loose bands", 60, is_loose=True)] if lanes > 1 else []),
    ]


def _general(dialect: GpuDialect, windows: Windows, settings: Settings) -> list[Route]:
    halo, size = windows.halo, itemsize(staged_type(windows))

    def tiled(regime: str, when: Size, share: int, *, long_only: bool = False) -> Route:
        """For whole lines that fit a tile, or halos that take up to `share` percent of one."""
        p = settings[regime]
        items = p["items"]
        threads = _fit_threads(dialect, p["threads"], items, items, size)
        whole_line = ceil_div(N + halo, items)
        if "width" in p:
            adjacent = clamp(threads // ceil_div(3 * halo + 1, items), 1, least(INNER, p["width"]))
            tiling = Tiling(threads, items, least(whole_line, threads // adjacent), "strided")
        else:
            tiling = Tiling(threads, items, _best_span(threads, items, halo), "rows")
        fits = (whole_line <= threads) | (halo * 100 <= threads * items * share)
        kernel = tiles.general(dialect, windows, tiling, long_only=long_only)
        return Route(regime, fits & when & (is_long(items) if long_only else 1), [kernel])

    p = settings["columns"]
    narrow_enough = halo * 3 * least(INNER, 8) <= p["threads"] * p["items"]
    is_short = INNER.equals(1) & (settings["short"]["items"] >= N)
    return [
        Route("short", is_short, [short.rows(dialect, windows, settings["short"])]),
        tiled("columns", choose(_LONG_ROWS, 0, narrow_enough), 33),
        tiled("wide rows", INNER.equals(1), 80, long_only=True),
        tiled("wide columns", 1, 80),
    ]


def _best_span(threads: int, items: int, halo: Formula) -> Formula:
    """Of the spans that rows allow, the one that needs the fewest workgroups."""

    def workgroups(span: int) -> Formula:
        count = ceil_div(OUTER, threads // span) * ceil_div(N, span * items - halo)
        return choose(halo < span * items, count, UNUSABLE)

    return best_team_size(threads, workgroups)
