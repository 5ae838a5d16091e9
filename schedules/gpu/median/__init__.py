"""Moving medians on a GPU: a thread takes a few short windows, or slides a longer one."""

from __future__ import annotations

from collections.abc import Sequence

from tvm import te

from ...builder.formula import INNER, N
from ...builder.kernel import Route
from ...forms.medians import Medians
from ...forms.windows import RADIUS
from ...parameters import Settings
from ...ranks.windows import SHORT_RADIUS
from ..workgroup import GpuDialect
from . import short, sliding

_IN_REGISTERS = (11, 31)
"""Every window costs as much as the least of these that holds it."""
_ROW = 128
"""In a shorter one, too many windows are clipped."""


def routes(dialect: GpuDialect, outputs: Sequence[te.Tensor], settings: Settings) -> list[Route]:
    form = Medians(outputs)
    is_short, are_rows = RADIUS <= SHORT_RADIUS, INNER.equals(1) & (N >= _ROW) & (N < 2**30)
    in_rows = short.in_rows(dialect, form, settings["short rows"])
    found = [
        Route("short rows", is_short & are_rows, [in_rows]),
        Route("short", is_short, [short.anywhere(dialect, form, settings["short"])]),
    ]
    for capacity in _IN_REGISTERS:
        found.append(sliding.staged(dialect, form, settings["staged rows"], capacity))
        found.append(sliding.in_registers(dialect, form, settings["registers"], capacity))
    return [*found, sliding.in_scratch(dialect, form, settings["sliding"])]
