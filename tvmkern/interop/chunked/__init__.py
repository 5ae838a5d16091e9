"""Dask arrays: each operation as a lazy graph whose tasks run kernels on NumPy chunks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import dask.array as da

from . import arithmetic, checks, histograms, moments, reductions, scans, windows
from .blocks import Call, without_empty_chunks

_ROWS: dict[str, Callable[..., Any]] = {
    "sum nansum": reductions.total,
    "count_nonzero": reductions.count_nonzero,
    "min max nanmin nanmax": reductions.extreme,
    "minmax": reductions.minmax,
    "argmin argmax nanargmin nanargmax": reductions.place,
    "mean nanmean": moments.mean,
    "var std nanvar nanstd": moments.variance,
    "stats": moments.stats,
    "channel_stats": moments.channel_stats,
    "bincount": histograms.bincount,
    "histogram": histograms.histogram,
    "cumsum": scans.cumsum,
    " ".join(windows.RADII): windows.slide,
    "saturating_add saturating_sub _spread _relative_spread": arithmetic.binary,
}
_GRAPHS = {name: graph for names, graph in _ROWS.items() for name in names.split()}


def call(function: Callable[..., Any], operands: dict[str, Any], options: dict[str, Any]) -> Any:
    options = checks.checked(function, operands, options)
    arrays = [without_empty_chunks(x) if isinstance(x, da.Array) else x for x in operands.values()]
    return _GRAPHS[function.__name__](Call(function, options), *arrays)
