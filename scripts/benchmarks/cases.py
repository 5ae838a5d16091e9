"""What is measured: each family, in each regime, on the main dtypes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import tvmkern as tk

REDUCTIONS = ("sum", "mean", "max", "minmax", "argmax", "count_nonzero", "var", "stats")
NAN_REDUCTIONS = ("nanmean", "nanmax")
REGIMES = ("whole", "long rows", "rows of 4", "leading axis", "RGB")
WINDOWS = (5, 31, 301, 3001)
BINS = 256


@dataclass(frozen=True)
class Case:
    op: str
    dtype: str
    regime: str
    window: int = 0
    constant: bool = False

    @property
    def family(self) -> str:
        if self.window:
            return "window"
        named = {"cumsum": "scan", "bincount": "histogram", "histogram": "histogram"}
        return "arithmetic" if "saturating" in self.op else named.get(self.op, "reduction")

    @property
    def name(self) -> str:
        detail = f", window {self.window}" if self.window else ", constant" * self.constant
        return f"{self.op} {self.dtype}, {self.regime}{detail}"

    def layout(self, nbytes: int) -> tuple[tuple[int, ...], int]:
        """The input's shape, and the axis to work along."""
        size = nbytes // np.dtype(self.dtype).itemsize
        height = 1 << (size.bit_length() - 1) // 2
        if self.regime == "RGB" and self.family in ("scan", "window"):
            return (height, size // height // 3, 3), 1
        return {
            "whole": ((size,), 0),
            "long rows": ((height, size // height), 1),
            "rows of 4": ((size // 4, 4), 1),
            "leading axis": ((height, size // height), 0),
            "RGB": ((size // 3, 3), 0),
        }[self.regime]

    def ours(self, x: Any, axis: int, other: Any) -> Any:
        """The call as a user would write it."""
        function = getattr(tk, self.op)
        if self.family == "arithmetic":
            return lambda: function(x, other)
        if self.window:
            return lambda: function(x, self.window, axis)
        if self.op == "bincount":
            return lambda: function(x, BINS, axis=axis)
        if self.op == "histogram":
            return lambda: function(x, BINS, (0, 1), axis=axis)
        return lambda: function(x, axis)


def parts(result: Any) -> list[Any]:
    """A result as a list of arrays."""
    if isinstance(result, tk.Stats):
        return [result.min, result.max, result.mean, result.std]
    return list(result) if isinstance(result, tuple | list) else [result]


def cases(dtypes: list[str]) -> Iterator[Case]:
    for dtype in dtypes:
        is_float = "float" in dtype
        for op in (*REDUCTIONS, *(NAN_REDUCTIONS * is_float), "cumsum"):
            yield from (Case(op, dtype, regime) for regime in REGIMES)
        for op in ("moving_min", "opening"):
            yield from (Case(op, dtype, "long rows", window) for window in WINDOWS)
            yield from (Case(op, dtype, regime, 31) for regime in ("whole", "leading axis", "RGB"))
            yield Case(op, dtype, "rows of 4", 3)
        op = "histogram" if is_float else "bincount"
        yield from (Case(op, dtype, regime) for regime in ("whole", "long rows", "RGB"))
        yield Case(op, dtype, "whole", constant=True)
        if not is_float:
            yield from (Case(op, dtype, "whole") for op in ("saturating_add", "saturating_sub"))
