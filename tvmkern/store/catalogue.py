"""The finite list of kernels: each operation's expression, family and type signatures."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..language.dtypes import (
    ALL,
    FLOATS,
    INTEGERS,
    NUMBERS,
    UNSIGNED,
    mean_type,
    sum_type,
    unsigned,
)
from ..language.kernel import Kernel
from ..language.primitives import PRIMITIVES, Primitive


class Row(NamedTuple):
    family: str
    """Which template schedules it."""
    file: str
    """The module of `ops` that has a function of the operation's name."""
    flops: int
    """Nominal operations for each input element."""
    signatures: tuple[tuple[str, str], ...]


def _types(
    dtypes: Iterable[str], *results: str | Callable[[str], str]
) -> tuple[tuple[str, str], ...]:
    """Each dtype with each result; with none given, the dtype is kept."""
    pairs = ((t, r if isinstance(r, str) else r(t)) for t in dtypes for r in results or (str,))
    return tuple(dict.fromkeys(pairs))


def _rows(
    names: str, family: str, file: str, flops: int, signatures: Iterable[tuple[str, str]]
) -> dict[str, Row]:
    return dict.fromkeys(names.split(), Row(family, file, flops, tuple(dict.fromkeys(signatures))))


_IN_FLOAT64 = (("float32", "float64"),)
_REALS = ("float32", "float64")
_BYTES = ("int8", "uint8")
_WIDER = tuple(t for t in NUMBERS if t not in _BYTES)
# An integer result is the same bits whether signed or not, so only unsigned ones are built.
_CONVERSIONS = [
    (t, r)
    for t, r in _types(ALL, "bool", *UNSIGNED, *FLOATS)
    if t == r in UNSIGNED or (t != r and not (t in INTEGERS and unsigned(t) == r))
]

ROWS: dict[str, Row] = {
    **_rows("sum", "reduction", "reductions", 1, _types(ALL, sum_type) + _IN_FLOAT64),
    **_rows("nansum", "reduction", "reductions", 2, _types(FLOATS) + _IN_FLOAT64),
    **_rows("mean", "reduction", "reductions", 1, _types(ALL, mean_type)),
    **_rows("nanmean", "reduction", "reductions", 3, _types(FLOATS)),
    **_rows("var", "reduction", "reductions", 5, _types(ALL, mean_type)),
    **_rows("nanvar", "reduction", "reductions", 7, _types(FLOATS)),
    **_rows("min max", "reduction", "reductions", 1, _types(ALL)),
    **_rows("nanmin nanmax", "reduction", "reductions", 2, _types(FLOATS)),
    **_rows("minmax", "reduction", "reductions", 2, _types(ALL)),
    **_rows("argmin argmax count_nonzero", "reduction", "reductions", 2, _types(ALL, "int64")),
    **_rows("nanargmin nanargmax", "reduction", "reductions", 3, _types(FLOATS, "int64")),
    **_rows("stats", "reduction", "reductions", 7, _types(ALL, mean_type)),
    **_rows("cumsum", "scan", "scans", 1, _types(ALL, sum_type) + _types(UNSIGNED) + _IN_FLOAT64),
    **_rows("bincount", "histogram", "histograms", 1, _types(INTEGERS, "int64")),
    **_rows("byte_histogram", "histogram", "histograms", 1, _types(["uint8"], "int64")),
    **_rows(
        "histogram",
        "histogram",
        "histograms",
        6,
        _types(_WIDER, "float64") + _types(FLOATS[:3], "float32"),
    ),
    **_rows("moving_min moving_max", "window", "morphology", 3, _types(NUMBERS)),
    **_rows("opening closing", "window", "morphology", 6, _types(NUMBERS)),
    **_rows("nanopening nanclosing", "window", "morphology", 6, _types(FLOATS)),
    **_rows("moving_mean", "window", "morphology", 4, _types(NUMBERS, mean_type)),
    **_rows("saturating_add saturating_sub", "elementwise", "elementwise", 2, _types(INTEGERS)),
    **_rows("subtract divide relative_spread", "elementwise", "elementwise", 1, _types(FLOATS)),
    **_rows("keep_gaps", "elementwise", "elementwise", 1, _types(FLOATS)),
    **_rows("halve", "elementwise", "elementwise", 1, _types(FLOATS[1:])),
    **_rows("distance", "elementwise", "elementwise", 1, _types(UNSIGNED)),
    **_rows(
        "midline midline_step midline_advance fill_gaps "
        "raised_mean fitted_distance codeviation add_beyond_end",
        "elementwise",
        "baselines",
        4,
        _types(_REALS),
    ),
    **_rows("is_moving is_number", "elementwise", "baselines", 4, _types(_REALS, "bool")),
    **_rows("pedestal", "reduction", "baselines", 4, _types(_REALS)),
    **_rows("sum_of_squares power_sums", "reduction", "baselines", 2, _types(_REALS) + _IN_FLOAT64),
    **_rows("convert", "elementwise", "elementwise", 0, _CONVERSIONS),
}


for _op, _row in ROWS.items():
    PRIMITIVES.setdefault(_op, Primitive(_op, "reduce" if _row.family == "reduction" else "map"))


def kernels() -> list[Kernel]:
    return [Kernel(op, *signature) for op, row in ROWS.items() for signature in row.signatures]


def has(kernel: Kernel) -> bool:
    return kernel[1:3] in ROWS[kernel.op].signatures
