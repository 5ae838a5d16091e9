"""The general schedule for CPUs: threads take lines, and vectors go along or across them."""

from __future__ import annotations

from dataclasses import replace

from tvm.s_tir import Schedule

from ..builder.formula import INNER, most
from ..builder.kernel import Route
from ..builder.values import itemsize
from ..cpu import sweeps
from ..cpu.tasks import CACHE_LINE, CpuDialect
from ..forms.fold import DEPTH
from ..forms.stages import element_type, inputs, results, upstream
from ..parameters import Parameters, Settings
from . import problems
from .fusion import fuse_lines, fuse_maps
from .lanes import route
from .nest import LANES, PREFETCH, ROWS_AHEAD, TAIL
from .problems import Express, Problem
from .seal import Sealed
from .stages import is_one

_PIECE = 1 << 15
"""The elements of a long row that make one task."""
_STRIP = 256
_MOST_LANES = 64
"""Along a line. More would only lengthen the merge of a reduction's lanes."""


def dense(sealed: Sealed, vector: int, p: Parameters) -> Schedule:
    """Maps along consecutive elements."""
    lanes = vector * p["unroll"]
    s, (*rows, column) = fuse_maps(sealed)
    piece, _, lane = s.split(column, [None, _PIECE // lanes, lanes])
    for loop in (*rows, piece):
        s.parallel(loop)
    s.vectorize(lane)
    s.annotate(lane, TAIL, vector)
    s.annotate(lane, PREFETCH, p["prefetch"])
    return s


def strided(sealed: Sealed) -> Schedule:
    """Maps down all rows a strip at a time, so that a transposed operand stays in cache."""
    s, (*rows, column) = fuse_maps(sealed)
    strip, _ = s.split(column, [None, _STRIP])
    s.reorder(strip, *rows)
    for loop in (strip, *rows):
        s.parallel(loop)
    return s


def rows(sealed: Sealed, lanes: int, p: Parameters) -> Schedule:
    """A task for each line. Its later passes find it in cache."""
    s, nests = fuse_lines(sealed)
    for outer, inner, along in nests:
        for loop in (*outer, inner):
            s.parallel(loop)
        for loop, is_reduction, is_clipped, _ in along:
            _, lane = s.split(loop, [None, lanes], disable_predication=is_clipped)
            if is_reduction:
                s.annotate(lane, LANES, 1)
            else:
                s.vectorize(lane)
            s.annotate(lane, PREFETCH, p["prefetch"])
    return s


def columns(sealed: Sealed, lanes: int, p: Parameters) -> Schedule:
    """A lane for each line, so that no lanes are ever merged."""
    s, nests = fuse_lines(sealed)
    for outer, inner, _ in nests:
        strip, lane = s.split(inner, [None, lanes])
        for loop in (*outer, strip):
            s.parallel(loop)
        s.vectorize(lane)
        s.annotate(lane, ROWS_AHEAD, p["rows_ahead"])
    return s


def map_routes(dialect: CpuDialect, express: Express, settings: Settings) -> list[Route]:
    outputs, p = express(DEPTH), settings["dense"]
    consecutive, scattered = problems.maps(outputs)
    vector = min(dialect.lanes(element_type(x)) for x in upstream(outputs))
    return [
        route(dialect, consecutive, dense(consecutive.sealed, vector, p)),
        route(dialect, scattered, strided(scattered.sealed)),
    ]


def line_routes(dialect: CpuDialect, express: Express, settings: Settings) -> list[Route]:
    outputs, p, q = express(DEPTH), settings["line rows"], settings["line columns"]
    operands = [*inputs(outputs).values(), *results(outputs)]
    dtypes = [element_type(x) for x in operands if not is_one(x.shape[len(x.shape) // 2])]
    vector = min(map(dialect.lanes, dtypes), default=dialect.lanes("float32"))
    along, across = (min(vector * each["unroll"], _MOST_LANES) for each in (p, q))
    by_rows, by_columns = problems.rows(express, along), problems.columns(express, 1)
    by_line = rows(by_rows.sealed, along, p)
    found = [route(dialect, x, by_line) for x in (*_in_a_sweep(dialect, by_rows), by_rows)]
    covering = CACHE_LINE // min(map(itemsize, dtypes), default=4)
    if across < covering:  # such a strip would fetch each cache line of a mask several times
        wide = replace(by_columns, when=(4 * covering <= INNER) & by_columns.when)
        nearer = {**q, "rows_ahead": q["rows_ahead"] // 2}
        found.append(route(dialect, wide, columns(wide.sealed, covering, nearer)))
    return [*found, route(dialect, by_columns, columns(by_columns.sealed, across, q))]


def _in_a_sweep(dialect: CpuDialect, problem: Problem) -> list[Problem]:
    """It has a kernel of its own, since even a test for it costs short lines a sixth more time."""
    swept = {
        name: sweeps.is_sweep(
            element_type(x), problem.shape(name)[0], problem.strided[name][0], problem.shortest_line
        )
        for x in problem.sealed.stages.inputs
        if (name := x.op.name) in problem.strided and not is_one(x.shape[1])
    }
    if not (swept and sweeps.gains(dialect)):
        return []
    return [replace(problem, when=most(0, *swept.values()) & problem.when, swept=swept)]


FAMILIES = {"elementwise": map_routes, "line": line_routes}
