"""The calls on which a kernel's parameters are timed."""

from __future__ import annotations

from typing import NamedTuple

from ..language import dtypes
from ..language.kernel import Kernel
from ..store import catalogue

TUNABLE = [
    op
    for op, row in catalogue.ROWS.items()
    if row.file in ("reductions", "scans", "morphology")
    or op.startswith(("saturating", "bincount", "histogram"))
]
_BYTES = {"cpu": 1 << 26, "gpu": 1 << 29}


class Workload(NamedTuple):
    shape: tuple[int, ...]
    axis: int
    window: int = 0


def defaults(kernel: Kernel, kind: str) -> list[Workload]:
    """One or more for each regime that large arrays meet, too large for any cache."""
    size = _BYTES["cpu" if kind == "cpu" else "gpu"] // dtypes.ITEMSIZE[kernel.dtype]
    side = 1 << size.bit_length() // 2
    whole, pixels = Workload((size,), 0), Workload((size // 3, 3), 0)
    rows, columns = (Workload((size // side, side), axis) for axis in (1, 0))
    spectra, short = (Workload((size // n, n), 1) for n in (1020, 4))
    image = Workload((size // side // 3, side, 3), 1)
    if kernel.family == "window":
        by_window = [rows._replace(window=window) for window in (5, 21, 31, 301, 3001)]
        others = [image._replace(window=31), *(columns._replace(window=w) for w in (31, 101))]
        # One row of odd length, and columns of odd count, are never aligned.
        others += [Workload((size - 1,), 0, 31), Workload((size // side, side - 1), 0, 31)]
        return [*by_window, *others, spectra._replace(window=101), short._replace(window=3)]
    return {
        "reduction": [whole, rows, spectra, short, columns, pixels],
        "scan": [whole, rows, spectra, short, columns, image],
        "histogram": [whole, rows, pixels],
        "elementwise": [whole],
    }[kernel.family]
