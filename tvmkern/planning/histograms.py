"""Planning counts. The host works out edges and tables; kernels do all the counting."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..language import dtypes
from ..language.bins import MAX_BINS, edges_for
from ..language.graph import UNKNOWN, Node
from ..language.kernel import Kernel
from ..runtime.context import KEPT_CONSTANT
from ..runtime.layout import Layout, View
from . import canonical
from .binning import BYTE_VALUES, binning_for, kernels_for
from .maps import as_lines, mapped, zeros
from .planner import Planner
from .reductions import UNSEEDED, reduce

_FEW_SLICES = 64


def plan(planner: Planner, node: Node, x: View, out: View | None) -> list[View]:
    return (_bincount if node.op == "bincount" else _histogram)(planner, node, x, out)


def numbers(planner: Planner, x: View) -> np.ndarray[Any, Any]:
    """A copy on the host, in a dtype that NumPy has."""
    if x.dtype != "bfloat16":
        return planner.read(x)
    upper_halves = planner.read(x.retyped("uint16")).astype(np.uint32)
    upper_halves <<= 16
    return upper_halves.view(np.float32)


def _count(
    planner: Planner,
    kernel: Kernel,
    inputs: Sequence[View],
    axes: Sequence[int],
    out: View | None,
    bins: int,
    **scalars: Any,
) -> View:
    """The inputs are any table, and then what is counted."""
    x, lines = as_lines(planner, inputs[-1], axes)
    kept = canonical.reduced(x.layout, axes, "int64")
    layout = Layout.dense((*kept.shape, bins), "int64", [*kept.order, len(kept.shape)])
    if not (x.layout.size and bins):
        return zeros(planner, layout)
    counts = planner.output(layout, out, x)
    planner.launch(kernel, [*inputs[:-1], x, counts], **lines._asdict(), bins=bins, **scalars)
    return counts


def _bounding_kernels(dtype: str) -> list[Kernel]:
    ops = ("minmax", "nanmin", "nanmax") if dtype in dtypes.FLOATS else ("minmax",)
    return [Kernel(op, dtype, dtype) for op in ops]


def _bounds(planner: Planner, x: View) -> list[Any]:
    """The least and greatest value that is not NaN."""

    def found_by(kernel: Kernel) -> list[Any]:
        results = reduce(planner, kernel, x, range(len(x.shape)), None, None, **UNSEEDED)
        return [numbers(planner, each).flat[0] for each in results]

    both, *skipping_nan = _bounding_kernels(x.dtype)
    low, high = found_by(both)
    return [low, high] if low == low else [found_by(kernel)[0] for kernel in skipping_nan]


def _bincount(planner: Planner, node: Node, x: View, out: View | None) -> list[View]:
    kernel, axes, bins = Kernel("bincount", x.dtype, "int64"), node.axes, node.options["minlength"]
    planner.modules.foresee(*_bounding_kernels(x.dtype))
    if node.outputs[0].shape[-1] != UNKNOWN:
        return [_count(planner, kernel, [x], axes, out, bins)]
    if x.dtype == "uint8" and canonical.reduced(x.layout, axes, "int64").size <= _FEW_SLICES:
        # Counting every value and dropping the empty last bins spares a read of the data.
        counts = _count(planner, kernel, [x], axes, None, BYTE_VALUES)
        used = np.flatnonzero(planner.read(counts).reshape(-1, BYTE_VALUES).any(axis=0))
        return [counts.narrow(len(counts.shape) - 1, 0, max(bins, int(used.max(initial=0)) + 1))]
    low, high = map(int, _bounds(planner, x))
    if low < 0:
        raise ValueError(f"bincount takes no negative values, but the input holds {low}")
    if high >= MAX_BINS:
        raise ValueError(f"bincount has at most {MAX_BINS} bins, but the input holds {high}")
    return [_count(planner, kernel, [x], axes, out, max(bins, high + 1))]


def _histogram(planner: Planner, node: Node, x: View, out: View | None) -> list[View]:
    bins, limits, clamp = (node.options[name] for name in ("bins", "limits", "clamp"))
    if (dtype := node.outputs[1].dtype) not in planner.backend.dtypes:
        raise TypeError(f"{planner.backend} has no {dtype}, which the edges for {x.dtype} need")
    planner.modules.foresee(*_bounding_kernels(x.dtype), *kernels_for(x.dtype))
    found = _bounds(planner, x) if limits is None and x.layout.size else []
    edges, kernel, table, scalars, unit = binning_for(
        x.dtype, edges_for(x.dtype, bins, limits, found), limits, clamp
    )
    if unit == 2:
        x = mapped(planner, Kernel("halve", x.dtype, x.dtype), [x], None)
    elif unit != 1:
        divisor = planner.constant(np.array(unit))
        x = mapped(planner, Kernel("divide", x.dtype, x.dtype), [x, divisor], None)
    # Few edges are uploaded once for many calls. Many take little more memory than the results.
    place = planner.constant if edges.nbytes <= KEPT_CONSTANT else planner.upload
    edges_there = place(edges)
    inputs = [edges_there if table is edges else place(table), x.retyped(kernel.dtype)]
    del edges, table
    return [_count(planner, kernel, inputs, node.axes, None, bins, **scalars), edges_there]
