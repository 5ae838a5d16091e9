"""Fused lines on a GPU: a team of threads takes a line through every stage."""

from __future__ import annotations

from dataclasses import replace

from ...builder.formula import INNER
from ...builder.kernel import Route
from ...fused.program import Program
from ...parameters import Settings
from ..workgroup import GpuDialect
from . import long_rows, resident, stepping, streaming, strips
from .pieces import PieceProgram
from .recurrences import TeamProgram

_LONG_COLUMNS = 256
"""From this length on, too few columns fit a workgroup's registers for whole memory accesses."""


def routes(
    dialect: GpuDialect, plain: Program, settings: Settings, rest: list[Route]
) -> list[Route]:
    """`rest` are the general schedule's, which serve the long lines if nothing is kept."""
    program = TeamProgram(plain)
    is_crowded = dialect.is_short_of_shared and program.summaries  # a solve keeps several lines
    on_chip = [] if is_crowded else resident.routes(dialect, program, settings)
    if program.has_serial_steps and (swept := stepping.SweptProgram(plain)).is_one_sweep:
        rows = stepping.along_rows(dialect, swept, settings["stepping rows"])
        on_chip = [*rows, *on_chip] if dialect.is_short_of_shared else [*on_chip, *rows]
        on_chip.insert(0, stepping.down_columns(dialect, swept, settings["stepping"]))
    is_wide = (INNER >= 16) & (program.longest_pass >= _LONG_COLUMNS)
    if (filters := PieceProgram(plain)).can_be_cut:
        down = strips.route(dialect, filters, settings["strips"])
        is_better = INNER > 1 if dialect.is_short_of_shared and filters.short_lines else is_wide
        along = long_rows.routes(dialect, filters, settings["long rows"])
        on_chip = [replace(down, when=is_better & down.when), *on_chip, *along, down]
        if not dialect.max_iterations:  # strips then serve any problem
            return on_chip
    if not rest:
        return [*on_chip, streaming.route(dialect, program, settings["streaming"])]
    return [replace(rest[-1], when=is_wide & rest[-1].when), *on_chip, *rest]
