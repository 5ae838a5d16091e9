"""Fused lines on a CPU: a thread takes a line, or a vector of them, through every stage."""

from __future__ import annotations

from ...builder.formula import INNER, OUTER
from ...builder.kernel import Route
from ...fused.program import Program
from ...parameters import Settings
from ..tasks import CpuDialect
from .interleaved import Interleaved
from .keeping import CpuProgram
from .rows import Rows
from .strips import Strips

_SHORT = 48
"""Below this length, merging a vector's lanes costs more than turning the lines on their side."""
_LONGEST_INTERLEAVED = 1 << 15
"""It bounds a thread's scratch memory."""


def routes(
    dialect: CpuDialect, program: Program, settings: Settings, rest: list[Route]
) -> list[Route]:
    """`rest` are the general schedule's, which serve all but short lines if nothing is kept."""
    in_lanes = CpuProgram(program, is_side_by_side=True)
    across = Interleaved(dialect, in_lanes, settings["interleaved"])
    interleaved = [across.kernel()]
    fits, is_many = program.longest <= _LONGEST_INTERLEAVED, OUTER * INNER >= 4
    is_better = fits if "recur" in program.kinds else program.longest < _SHORT
    first = Route("interleaved", is_many & is_better, interleaved)
    if rest:
        return [first, *rest]
    rows = Rows(dialect, CpuProgram(program, is_side_by_side=False), settings["kept rows"]).kernel()
    strips = Strips(dialect, in_lanes) if in_lanes.is_filter else None
    return [
        *([Route("strips", strips.serves, [strips.kernel()])] if strips else []),
        first,
        Route("kept rows", program.in_rows, [rows]),
        Route("interleaved", fits, interleaved),
    ]
