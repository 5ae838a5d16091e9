"""Choosing kernels by the operation and dtype names that users know."""

from __future__ import annotations

from collections.abc import Sequence

from . import catalogue, dtypes
from .catalogue import Kernel
from .targets import Target

_WINDOWS = ("moving_min", "moving_max")
_NEEDS: dict[str, tuple[str, ...]] = {
    "nansum": ("nansum", "sum"),
    "nanmean": ("nanmean", "mean"),
    "std": ("var",),
    "nanvar": ("nanvar", "var"),
    "nanstd": ("nanvar", "var"),
    "nanmin": ("nanmin", "min"),
    "nanmax": ("nanmax", "max"),
    "argmin": ("argmin", "min"),
    "argmax": ("argmax", "max"),
    "nanargmin": ("nanargmin", "nanmin", "argmin", "min"),
    "nanargmax": ("nanargmax", "nanmax", "argmax", "max"),
    "stats": ("stats", "subtract", "distance", "relative_spread"),
    "channel_stats": ("stats", "subtract", "distance", "relative_spread"),
    "bincount": ("bincount", "minmax"),
    "histogram": ("histogram", "byte_histogram", "minmax", "nanmin", "nanmax"),
    "opening": ("opening", *_WINDOWS),
    "tophat_baseline": ("opening", *_WINDOWS),
    "closing": ("closing", *_WINDOWS),
    "white_tophat": ("opening", *_WINDOWS, "subtract", "saturating_sub"),
    "moving_mean": ("moving_mean", "divide"),
}
"""The catalogue's operations that a public one may launch, besides copies; the main one first."""

_ON_BITS = ("cumsum", "distance", "byte_histogram")
"""Their unsigned kernels serve the signed type of the same width too."""
_COPIES = [Kernel("convert", dtype, dtype) for dtype in dtypes.UNSIGNED]


def select(ops: Sequence[str], types: Sequence[str], target: Target) -> list[Kernel]:
    """The kernels that those operations need on those dtypes. An empty list stands for all."""
    for op in ops:
        if op not in _NEEDS and op not in catalogue.ROWS:
            raise ValueError(
                f"unknown operation {op!r}; use one of {', '.join(sorted({*_NEEDS, *catalogue.ROWS}))}"
            )
    for dtype in types:
        if dtype not in dtypes.ALL:
            raise ValueError(f"unknown dtype {dtype!r}; use one of {', '.join(dtypes.ALL)}")
    needed = {each for op in ops for each in _NEEDS.get(op, (op,))} or set(catalogue.ROWS)

    def wanted(kernel: Kernel) -> bool:
        serving = set(types or dtypes.ALL)
        if (
            kernel.op in _ON_BITS and kernel.dtype == kernel.result
        ) or kernel.op == "byte_histogram":
            serving |= {dtypes.unsigned(dtype) for dtype in serving if dtype not in dtypes.FLOATS}
        if kernel.op == "relative_spread":
            serving = set(map(dtypes.mean_type, serving))
        return kernel.op in needed and kernel.dtype in serving and {*kernel[1:]} <= {*target.dtypes}

    chosen = [kernel for kernel in catalogue.kernels() if wanted(kernel)]
    if not chosen:
        raise ValueError(
            f"{target} has no kernel for {', '.join(ops) or 'any operation'} on {', '.join(types)}"
        )
    return list(dict.fromkeys(chosen + _COPIES))
