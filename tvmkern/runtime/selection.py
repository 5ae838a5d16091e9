"""Choosing kernels by the operation and dtype names that users know."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..language import dtypes
from ..language.kernel import Kernel
from ..store import catalogue
from ..store.bundle import TELLTALES
from ..store.targets import Target
from .metal import selfcheck

_WINDOWS = ("moving_min", "moving_max")
_OPENING = ("opening", "nanopening", "keep_gaps", *_WINDOWS)
_NEEDS: dict[str, tuple[str, ...]] = {
    "std": ("var",),
    "nanstd": ("nanvar",),
    "argmin": ("argmin", "min"),
    "argmax": ("argmax", "max"),
    "nanargmin": ("nanargmin", "nanmin"),
    "nanargmax": ("nanargmax", "nanmax"),
    "channel_stats": ("stats",),
    "bincount": ("bincount", "minmax"),
    "histogram": ("histogram", "minmax", "nanmin", "nanmax", "divide", "halve"),
    "opening": _OPENING,
    "tophat_baseline": _OPENING,
    "closing": ("closing", "nanclosing", "keep_gaps", *_WINDOWS),
    "white_tophat": (*_OPENING, "subtract", "saturating_sub"),
    "moving_mean": ("moving_mean", "divide"),
}
"""The catalogue's operations that a public one launches on its input's dtype, the main one first.

One that is not listed launches only its namesake.
"""

_BASELINES = {
    "mor_baseline": (*_OPENING, "midline"),
    "imor_baseline": (
        *_OPENING,
        *("midline", "midline_step", "midline_advance", "sum_of_squares", "fill_gaps"),
        *("pedestal", "subtract", "power_sums", "is_moving", "raised_mean"),
    ),
    "rolling_ball_baseline": (
        *_OPENING,
        *("pedestal", "subtract", "moving_mean", "raised_mean", "is_number"),
        *("fitted_distance", "nanmean", "nanvar", "codeviation", "add_beyond_end"),
    ),
}
"""These launch theirs on float32 or float64, to which they convert their input."""


def select(ops: Sequence[str], types: Sequence[str], target: Target) -> list[Kernel]:
    """The kernels that those operations need on those dtypes. An empty list stands for all.

    A `dtype=` argument is provided for if it is among the dtypes too.
    """
    known = {*_NEEDS, *_BASELINES, *catalogue.ROWS}
    for kind, names, choices in (("operation", ops, sorted(known)), ("dtype", types, dtypes.ALL)):
        if unknown := [name for name in names if name not in choices]:
            raise ValueError(f"unknown {kind} {unknown[0]!r}; use one of {', '.join(choices)}")
    needed: set[Kernel] = set()
    for op in ops or known:
        for dtype in types or dtypes.ALL:
            kernels = list(_needs(op, dtype, types or dtypes.ALL))
            if any(each.op == kernels[0].op and _fits(each, target) for each in kernels):
                needed.update(kernels)
    if not needed:
        raise ValueError(
            f"{target} has no kernel for {', '.join(ops) or 'any operation'} on {', '.join(types)}"
        )
    if target.kind == "metal":  # a Mac is not offered as a device until these have run
        needed.update(selfcheck.KERNELS)
    # Odd layouts and `out=` are served by copying inputs and results.
    needed |= {_conversion(dtype, dtype) for kernel in needed for dtype in kernel[1:3]}
    return [kernel for kernel in catalogue.kernels() if kernel in needed and _fits(kernel, target)]


def successors(held: Sequence[Kernel], target: Target) -> list[Kernel]:
    """The kernels that serve, today, every call that those of a bundle served when it was built."""
    needed = set(held)
    # An opening alone does not show that a bundle was meant for `white_tophat`.
    for op in TELLTALES.keys() - {"white_tophat"}:
        if types := [kernel.dtype for kernel in held if kernel.op == TELLTALES[op]]:
            needed.update(select([op], types, target))
    return [kernel for kernel in catalogue.kernels() if kernel in needed]


def _fits(kernel: Kernel, target: Target) -> bool:
    return kernel.dtypes <= {*target.dtypes}


def _on(dtype: str, *ops: str) -> list[Kernel]:
    rows = catalogue.ROWS
    return [Kernel(op, *types) for op in ops for types in rows[op].signatures if types[0] == dtype]


def _bits(dtype: str) -> str:
    """Where signs make no difference, an unsigned kernel serves for both."""
    return dtypes.unsigned(dtype) if dtype in dtypes.INTEGERS else dtype


def _conversion(dtype: str, result: str) -> Kernel:
    if _bits(dtype) == _bits(result):
        return Kernel("convert", dtypes.unsigned(dtype), dtypes.unsigned(dtype))
    return Kernel("convert", dtype, _bits(result))


def _needs(op: str, dtype: str, results: Sequence[str]) -> Iterator[Kernel]:
    """The main kernel first; nothing if the operation does not take the dtype."""
    if op in _BASELINES:
        yield from _baseline_needs(op, dtype) if dtype != "bool" else ()
        return
    is_float, size = dtype in dtypes.FLOATS, dtypes.ITEMSIZE[dtype]
    if op.startswith("nan") and not is_float:
        op = op.removeprefix("nan")
    main, *others = _NEEDS.get(op, (op,))
    first = _on(dtype, main)
    if op == "histogram" and dtype in ("int8", "uint8"):
        first = _on("uint8", "byte_histogram")
    if not first:
        return
    yield from first + _on(dtype, *others)

    if dtype == "bfloat16" and first[0].family in ("window", "histogram"):
        yield _conversion(dtype, "float32")  # to be read on the host
    if main == "stats":
        yield from _on(dtype, "subtract") or _on(dtypes.unsigned(dtype), "distance")
        yield from _on(dtypes.mean_type(dtype), "relative_spread")
    elif op == "moving_mean" and is_float and size == 2:
        yield from _needs(op, "float32", ())
        yield from (_conversion(dtype, "float32"), _conversion("float32", dtype))
    elif op in ("sum", "nansum", "cumsum"):
        for result in {*results, dtypes.sum_type(dtype)}:
            yield from _accumulation_needs(op, dtype, result)


def _accumulation_needs(op: str, dtype: str, result: str) -> Iterator[Kernel]:
    yield _conversion(dtype, result)
    if op == "cumsum":
        if result == "bool":
            yield from (*_on("bool", op), _conversion("int64", "bool"))
        yield Kernel(op, _bits(result), _bits(result))
    elif not catalogue.has(Kernel(op, dtype, result)):
        converts_first = dtype in dtypes.FLOATS or result not in dtypes.INTEGERS
        summed = result if converts_first else dtype
        wide = dtypes.sum_type(summed)
        yield from (Kernel("sum", summed, wide), _conversion(wide, result))


def _baseline_needs(op: str, dtype: str) -> Iterator[Kernel]:
    result = dtypes.mean_type(dtype)
    real = "float64" if result == "float64" else "float32"
    yield from _on(real, *_BASELINES[op])
    yield from _on(dtype, "moving_min")  # names the place of a value that is not finite
    yield from (_conversion(dtype, real), _conversion(real, result))
    if op == "imor_baseline":
        yield from (*_on("float64", "is_moving"), _conversion(real, "float64"))
    if op == "rolling_ball_baseline":
        yield from _on("bool", "argmax")
