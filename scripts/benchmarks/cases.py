"""What is measured: each family, in each regime, on the main dtypes."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import tvmkern as tk

REDUCTIONS = ("sum", "mean", "max", "minmax", "argmax", "count_nonzero", "var", "stats")
NAN_REDUCTIONS = ("nanmean", "nanmax")
REGIMES = ("whole", "long rows", "rows of 4", "leading axis", "RGB")
MASKED_REGIMES = ("whole", "long rows", "leading axis")
FAMILIES = ("reduction", "scan", "histogram", "window", "arithmetic")
WINDOWS = (5, 31, 301, 3001)
BINS = 256
_CHANNELS = (400, 3000)


@dataclass(frozen=True)
class Case:
    op: str
    dtype: str
    regime: str
    window: int = 0
    constant: bool = False
    option: str = ""
    """One of NumPy's further arguments; or "bool", for such input."""
    is_round: bool = False
    """Whether its sizes are powers of two, which is the best case."""

    @property
    def family(self) -> str:
        if self.window:
            return "window"
        named = {"cumsum": "scan", "bincount": "histogram", "histogram": "histogram"}
        return "arithmetic" if "saturating" in self.op else named.get(self.op, "reduction")

    @property
    def name(self) -> str:
        detail = f", window {self.window}" if self.window else ", constant" * self.constant
        option = f", {self.option}" if self.option else ""
        return f"{self.op} {self.dtype}, {self.regime}{detail}{option}" + ", 2ⁿ" * self.is_round

    @property
    def reads(self) -> float:
        """The size of all its inputs, over that of the array from which they are made."""
        byte = 1 / np.dtype(self.dtype).itemsize
        weights = 4 * byte if self.op == "bincount" else 1
        further = {"where": byte, "weights": weights, "bool": byte - 1}
        return 1 + (self.family == "arithmetic") + further.get(self.option, 0)

    def with_option(self, x: Any, axis: int, other: Any) -> tuple[Any, dict[str, Any]]:
        """The input and the keywords that tvmkern, NumPy and CuPy share."""
        top = 1 if "float" in self.dtype else BINS
        if self.option == "where":  # NumPy is quickest on long stretches of selected elements
            initial = {"initial": 0} if self.op == "max" else {}
            return x, {"axis": axis, "where": other < top * 0.995, **initial}
        if self.op == "bincount":
            weights = {"weights": other.astype("float32")} if self.option == "weights" else {}
            return x if weights else x < top // 2, weights
        return x, {
            "edges": {"bins": np.linspace(0, 1, BINS + 1, dtype="float32") ** 2 * top},
            "weights": {"bins": BINS, "range": (0, top), "weights": other},
            "density": {"bins": BINS, "range": (0, top), "density": True},
        }[self.option]

    def _grid(self, size: int) -> tuple[int, int]:
        """The height and width of about so many elements. The case's name seeds the width."""
        if self.is_round:
            height = 1 << (size.bit_length() - 1) // 2
            return height, size // height
        ends = max(_CHANNELS[0], self.window), max(_CHANNELS[1], 2 * self.window)
        drawn = int(np.random.default_rng(zlib.crc32(self.name.encode())).integers(*ends))
        width = odd(min(drawn, 2 * math.isqrt(size)))
        return odd(size // width), width

    def layout(self, nbytes: int) -> tuple[tuple[int, ...], int]:
        """The input's shape, and the axis to work along."""
        channels = {"RGB": 3, "rows of 4": 4}.get(self.regime, 1)
        height, width = self._grid(nbytes // np.dtype(self.dtype).itemsize // channels)
        if self.regime == "RGB" and self.family in ("scan", "window"):
            return (height, width, 3), 1
        return {
            "whole": ((height * width,), 0),
            "long rows": ((height, width), 1),
            "rows of 4": ((height * width, 4), 1),
            "leading axis": ((height, width), 0),
            "RGB": ((height * width, 3), 0),
        }[self.regime]

    def ours(self, x: Any, axis: int, other: Any) -> Any:
        """The call as a user would write it."""
        function = getattr(tk, self.op)
        if self.option:
            x, options = self.with_option(x, axis, other)
            return lambda: function(x, **options)
        if self.family == "arithmetic":
            return lambda: function(x, other)
        if self.window:
            return lambda: function(x, self.window, axis)
        if self.op == "bincount":
            return lambda: function(x, BINS, axis=axis)
        if self.op == "histogram":
            return lambda: function(x, BINS, (0, 1), axis=axis)
        return lambda: function(x, axis)


def odd(count: int) -> int:
    return (count - 1) | 1


def parts(result: Any) -> list[Any]:
    """A result as a list of arrays."""
    if isinstance(result, tk.Stats):
        return [result.min, result.max, result.mean, result.std]
    return list(result) if isinstance(result, tuple | list) else [result]


def cases(dtypes: list[str], *, all_round: bool = False) -> Iterator[Case]:
    for dtype in dtypes:
        if all_round:
            yield from (replace(case, is_round=True) for case in _on_odd_sizes(dtype))
            continue
        yield from _on_odd_sizes(dtype)
        for op, window in (("sum", 0), ("cumsum", 0), ("opening", 31)):
            yield Case(op, dtype, "long rows", window, is_round=True)


def _on_odd_sizes(dtype: str) -> Iterator[Case]:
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
    yield Case(op, dtype, "whole", option="weights")
    yield Case(op, dtype, "whole", constant=True, option="weights")
    yield Case(op, dtype, "whole", option="density" if is_float else "bool")
    yield Case("histogram", dtype, "whole", option="edges")
    for op in ("sum", "mean", "max", "var"):
        yield from (Case(op, dtype, regime, option="where") for regime in MASKED_REGIMES)
    if not is_float:
        yield from (Case(op, dtype, "whole") for op in ("saturating_add", "saturating_sub"))
