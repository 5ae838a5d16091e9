"""A moving box: minima or maxima over windows along both `n` and `inner`.

The form is that of `windows.py`, with no gaps, and with an output that does not use its place. With
the scalar `column_radius`, each window is followed by

    across[o, j, c]  the same extreme of that window, over a centred and clipped stretch of c

which the next stage reads in its stead. A template may take the two in either order.
"""

from __future__ import annotations

from collections.abc import Sequence

from tvm import te

from ..builder.formula import symbol
from ..builder.nodes import same
from .matching import axes, require
from .stages import bodies, tagged
from .windows import Windows

COLUMN_RADIUS = symbol("column_radius")


class Boxes(Windows):
    def __init__(self, outputs: Sequence[te.Tensor]) -> None:
        super().__init__(outputs)
        require(not self.gaps, "a box has no gaps")
        self._match.reads(bodies([self.out]), {self.ends[-1]: axes(self.out)})
        self.column_halo = 2 * len(self.stages) * COLUMN_RADIUS

    def _ends(self, outputs: Sequence[te.Tensor]) -> list[te.Tensor]:
        match, ends = self._match, tagged(outputs, "across")
        require(len(ends) == len(self.stages), "each window has one across it")
        for down, end in zip(self.stages, ends, strict=True):
            across = match.reduction(end, self.x.shape)
            is_alike = (down.is_min and across.is_min) or (down.is_max and across.is_max)
            require(is_alike and across.dtypes == down.dtypes, "a box takes one plain extreme")
            o, j, c = axes(end)
            term = down.tensor(o, j, self._along(across, c, match.inner, "column_radius"))
            require(same(across.sources, [term]), "across reads its window")
        return ends
