"""Reductions and statistics on views."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..language import arguments, dtypes
from ..language.kernel import Kernel
from ..runtime.layout import Layout, View
from ..runtime.site import Site
from ..store import catalogue
from . import canonical

_WORTH_NOT_COPYING = 1 << 22
MAX_CHANNELS = 1 << 20


def reduce(
    site: Site,
    out: View | None,
    x: View,
    kernel: Kernel,
    axes: Sequence[int],
    keepdims: bool = False,
    results: Sequence[str] | None = None,
    **scalars: float,
) -> list[View]:
    """Run a reduction's module. `results` are its outputs' dtypes, if it has several."""
    finds_place = "arg" in kernel.op
    source, lines = site.lines(x, axes, batched=not finds_place, ordered=finds_place)
    layouts = [
        canonical.reduced(source.layout, axes, dtype, keepdims)
        for dtype in results or [kernel.result]
    ]
    outputs = [site.output(layout, out, source) for layout in layouts]
    if layouts[0].size and site.run(
        kernel, [source, *outputs], watch=True, **lines._asdict(), **scalars
    ):
        raise ValueError(f"{kernel.op}: All-NaN slice encountered")
    return outputs


def read_numbers(site: Site, x: View) -> np.ndarray[Any, Any]:
    """A copy on the host, in a dtype that NumPy has."""
    return site.read(site.copy(x, x.layout.compact("float32")) if x.dtype == "bfloat16" else x)


def _op_for(op: str, x: View) -> str:
    """Only floats have NaN to skip."""
    return op if x.dtype in dtypes.FLOATS else op.removeprefix("nan")


def _length(x: View, axes: Sequence[int]) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _nonempty_axes(op: str, x: View, axis: Any) -> tuple[int, ...]:
    axes = canonical.axes_of(axis, len(x.shape))
    if not _length(x, axes):
        raise ValueError(f"{op} over an empty axis has no value (shape {x.shape}, axis={axis})")
    return axes


def total(
    site: Site, out: View | None, x: View, axis: Any, keepdims: bool, op: str, dtype: Any
) -> View:
    axes = canonical.axes_of(axis, len(x.shape))
    op, result = (
        _op_for(op, x),
        dtypes.sum_type(x.dtype) if dtype is None else dtypes.name_of(dtype),
    )
    if catalogue.has(Kernel(op, x.dtype, result)):
        return reduce(site, out, x, Kernel(op, x.dtype, result), axes, keepdims)[0]
    # NumPy converts each element first. Between integers, wrapping afterwards comes to the same.
    if x.dtype in dtypes.FLOATS or result not in dtypes.INTEGERS:
        if op == "nansum":  # over no axes, it turns NaN into 0
            x = total(site, None, x, (), False, op, None)
        x = site.copy(x, x.layout.compact(result))
    wide = total(site, None, x, axes, keepdims, "sum", None)
    return wide if wide.dtype == result else site.copy(wide, wide.layout.compact(result))


def mean(site: Site, out: View | None, x: View, axis: Any, keepdims: bool, op: str) -> View:
    kernel = Kernel(_op_for(op, x), x.dtype, dtypes.mean_type(x.dtype))
    return reduce(site, out, x, kernel, _nonempty_axes(op, x, axis), keepdims)[0]


def variance(
    site: Site,
    out: View | None,
    x: View,
    axis: Any,
    keepdims: bool,
    op: str,
    ddof: float,
    root: bool,
) -> View:
    kernel = Kernel(_op_for(op, x), x.dtype, dtypes.mean_type(x.dtype))
    axes = canonical.axes_of(axis, len(x.shape))
    ddof = float(arguments.number("ddof", ddof))
    return reduce(site, out, x, kernel, axes, keepdims, ddof=ddof, root=root)[0]


def extreme(
    site: Site,
    out: View | None,
    x: View,
    axis: Any,
    keepdims: bool,
    op: str,
    seed: list[Any] | None,
) -> View:
    """`seed` holds `initial`, in a list so that calls that give one are not remembered."""
    kernel = Kernel(_op_for(op, x), x.dtype, x.dtype)
    if seed is None:
        return reduce(
            site, out, x, kernel, _nonempty_axes(op, x, axis), keepdims, seeded=False, initial=0
        )[0]
    given = arguments.number("initial", *seed)
    try:
        initial = np.array(given, "float32" if x.dtype == "bfloat16" else x.dtype).item()
    except (OverflowError, ValueError) as error:
        raise type(error)(f"initial={given} does not fit {x.dtype}") from None
    axes = canonical.axes_of(axis, len(x.shape))
    return reduce(site, out, x, kernel, axes, keepdims, seeded=True, initial=initial)[0]


def minmax(site: Site, out: None, x: View, axis: Any, keepdims: bool) -> tuple[View, ...]:
    kernel = Kernel("minmax", x.dtype, x.dtype)
    return tuple(
        reduce(site, None, x, kernel, _nonempty_axes("minmax", x, axis), keepdims, [x.dtype] * 2)
    )


def count_nonzero(site: Site, out: View | None, x: View, axis: Any, keepdims: bool) -> View:
    kernel = Kernel("count_nonzero", x.dtype, "int64")
    return reduce(site, out, x, kernel, canonical.axes_of(axis, len(x.shape)), keepdims)[0]


def place(site: Site, out: View | None, x: View, axis: Any, keepdims: bool, op: str) -> View:
    if isinstance(axis, tuple | list):
        raise TypeError(f"{op} takes one axis, not a {type(axis).__name__}")
    axes, op = _nonempty_axes(op, x, axis), _op_for(op, x)
    transposed = x.layout.is_dense and not x.layout.is_c_contiguous
    if axis is None and transposed and x.layout.nbytes > _WORTH_NOT_COPYING:
        found = _place_in_transposed(site, x, op)
        if found is not None:
            return site.copy(site.constant(np.full((1,) * len(axes) * keepdims, found, np.int64)))
    return reduce(site, out, x, Kernel(op, x.dtype, "int64"), axes, keepdims)[0]


def _place_in_transposed(site: Site, x: View, op: str) -> int | None:
    """The first extreme in C's order, without a copy: find its row, then search only that row."""
    cuts = range(1, len(x.shape))
    cut = min(cuts, key=lambda cut: math.prod(x.shape[:cut]) + math.prod(x.shape[cut:]))
    trailing = range(cut, len(x.shape))
    if canonical.as_lines(x.layout, trailing, batched=True) is None:
        return None
    by_row = extreme(site, None, x, tuple(trailing), False, op.replace("arg", ""), None)
    row = int(site.read(place(site, None, by_row, None, False, op)))
    offset = sum(
        int(i) * step
        for i, step in zip(np.unravel_index(row, x.shape[:cut]), x.layout.strides, strict=False)
    )
    rest = x.seen_as(x.layout.pick(trailing), offset)
    return row * rest.layout.size + int(site.read(place(site, None, rest, None, False, op)))


def stats(site: Site, out: None, x: View, axis: Any) -> tuple[Any, ...]:
    """min, max, mean, std and count."""
    axes, real = canonical.axes_of(axis, len(x.shape)), dtypes.mean_type(x.dtype)
    results = [x.dtype, x.dtype, real, real]
    if not _length(x, axes):
        return (*(site.zeros(canonical.reduced(x.layout, axes, dtype)) for dtype in results), 0)
    return (
        *reduce(site, None, x, Kernel("stats", x.dtype, real), axes, False, results),
        _length(x, axes),
    )


def channel_stats(site: Site, out: None, x: View, channels: int | None) -> tuple[Any, ...]:
    """`stats` of the whole pixels; after a partial one, also of the channels that it has."""
    if not x.shape:
        raise ValueError("channel_stats needs an array with at least one axis")
    if channels is None and x.shape[-1] > MAX_CHANNELS:
        raise ValueError(
            f"channels is by default the last axis's length, {x.shape[-1]}, but may be at most "
            f"{MAX_CHANNELS}; for flat RGB data pass channels=3"
        )
    if channels in (None, x.shape[-1]):
        return stats(site, None, x, tuple(range(len(x.shape) - 1)))
    assert channels is not None
    if not x.layout.is_c_contiguous:
        x = site.copy(x, Layout.dense(x.shape, x.dtype))
    pixels, spare = divmod(x.layout.size, channels)
    found = stats(site, None, x.seen_as(Layout.dense((pixels, channels), x.dtype)), 0)
    if spare:
        found += stats(
            site, None, x.seen_as(Layout.of((pixels + 1, spare), (channels, 1), x.dtype)), 0
        )
    return found


def spread(site: Site, out: None, high: View, low: View) -> View:
    """`high - low`. For integers it is unsigned, so that it always fits."""
    if high.dtype in dtypes.FLOATS:
        return site.pointwise("subtract", [high, low], site.empty(high.layout.compact()))
    bits = dtypes.unsigned(high.dtype)
    return site.pointwise(
        "distance", [high.retyped(bits), low.retyped(bits)], site.empty(high.layout.compact(bits))
    )


def relative_spread(site: Site, out: None, std: View, average: View) -> View:
    return site.pointwise("relative_spread", [std, average], site.empty(std.layout.compact()))
