"""The general schedule for CUDA, Vulkan and Metal: a workgroup takes one line, or a few."""

from __future__ import annotations

from tvm.s_tir import Schedule

from ..builder.kernel import Route
from ..forms.fold import DEPTH
from ..forms.pointwise import COLUMNS
from ..forms.stages import inputs
from ..gpu.workgroup import GpuDialect
from ..parameters import Settings
from . import problems
from .fusion import Along, fuse_lines, fuse_maps
from .problems import Express
from .seal import Sealed
from .stages import is_one
from .threads import X, Y, route

_WIDEST_WARP = 64
"""Where a device's own is not known, a smaller workgroup might leave half of it idle."""


def dense(sealed: Sealed, threads: int, unroll: int) -> Schedule:
    """Maps along consecutive elements: a workgroup for each piece of a row."""
    s, (first, second, row, column) = fuse_maps(sealed)
    piece, step, thread = s.split(column, [None, unroll, threads])
    s.bind(s.fuse(first, second), "blockIdx.z")
    s.bind(row, "blockIdx.y")
    s.bind(piece, "blockIdx.x")
    s.unroll(step)
    s.bind(thread, X)
    return s


def strided(sealed: Sealed, threads: int) -> Schedule:
    """Maps with a thread for each element."""
    s, loops = fuse_maps(sealed)
    group, thread = s.split(s.fuse(*loops), [None, threads])
    s.bind(group, "blockIdx.x")
    s.bind(thread, X)
    return s


def rows(sealed: Sealed, threads: int, unroll: int) -> Schedule:
    """A workgroup for each line. Its later passes find it in cache."""
    s, nests = fuse_lines(sealed)
    for outer, inner, along in nests:
        s.bind(s.fuse(*outer), "blockIdx.y")
        s.bind(inner, "blockIdx.x")
        _share(s, along, X, threads, unroll)
    return s


def columns(sealed: Sealed, width: int, threads: int, unroll: int) -> Schedule:
    """A workgroup for `width` lines: enough for whole memory accesses, and few to stay in cache."""
    s, nests = fuse_lines(sealed)
    for outer, inner, along in nests:
        strip, line = s.split(inner, [None, width])
        s.bind(s.fuse(*outer), "blockIdx.y")
        s.bind(strip, "blockIdx.x")
        s.bind(line, X)
        _share(s, along, Y, threads, unroll)
    return s


def _share(s: Schedule, along: list[Along], axis: str, threads: int, unroll: int) -> None:
    """Threads share each pass over a line. Unrolling keeps several loads of each in flight."""
    for loop, _, is_clipped, is_rare in along:
        tile = [threads] if is_rare else [unroll, threads]
        _, *steps, thread = s.split(loop, [None, *tile], disable_predication=is_clipped)
        for step in steps:
            s.unroll(step)
        s.bind(thread, axis)


def dense_route(dialect: GpuDialect, express: Express, settings: Settings) -> Route:
    """For rows that fill a workgroup, at any alignment."""
    consecutive, _ = problems.maps(express(DEPTH))
    threads = dialect.fit_threads(settings["dense"]["threads"])
    unroll = 2 * settings["dense"]["unroll"]
    by_pieces = route(dialect, consecutive, dense(consecutive.sealed, threads, unroll))
    return Route("dense", (threads <= COLUMNS) & by_pieces.when, by_pieces.launches)


def map_routes(dialect: GpuDialect, express: Express, settings: Settings) -> list[Route]:
    _, scattered = problems.maps(express(DEPTH))
    threads = dialect.fit_threads(settings["strided"]["threads"])
    return [
        dense_route(dialect, express, settings),
        route(dialect, scattered, strided(scattered.sealed, threads)),
    ]


def line_routes(dialect: GpuDialect, express: Express, settings: Settings) -> list[Route]:
    p, q = settings["line rows"], settings["line columns"]
    # With more inputs, fewer lines fit the cache between two passes, so each gets more threads.
    lines = sum(not is_one(x.shape[len(x.shape) // 2]) for x in inputs(express(DEPTH)).values())
    wanted = p["threads"] * min(1 << (lines - 1).bit_length(), 4)
    along = dialect.fit_threads(wanted if dialect.warp > 1 else max(wanted, _WIDEST_WARP))
    down = dialect.fit_threads(q["threads"]) // q["width"]
    by_rows, by_columns = problems.rows(express, along), problems.columns(express, down)
    return [
        route(dialect, by_rows, rows(by_rows.sealed, along, p["unroll"])),
        route(dialect, by_columns, columns(by_columns.sealed, q["width"], down, q["unroll"])),
    ]


FAMILIES = {"elementwise": map_routes, "line": line_routes}
