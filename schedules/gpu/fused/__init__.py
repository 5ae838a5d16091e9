"""Fused lines on a GPU: a team of threads takes a line through every stage."""

from __future__ import annotations

from ...builder.formula import INNER
from ...builder.kernel import Route
from ...fused.program import Program
from ...parameters import Settings
from ..workgroup import GpuDialect
from . import resident, stepping, streaming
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
    if not rest:
        return [*on_chip, streaming.route(dialect, program, settings["streaming"])]
    columns, is_wide = rest[-1], (INNER >= 16) & (program.longest_pass >= _LONG_COLUMNS)
    return [Route(columns.regime, is_wide & columns.when, columns.launches), *on_chip, *rest]
