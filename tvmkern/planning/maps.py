"""Planning elementwise kernels, and the copies and conversions that other rules need."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import prod

import numpy as np

from ..language import dtypes
from ..language.kernel import Kernel
from ..runtime.layout import Layout, View
from . import canonical
from .canonical import POINTWISE_RANK
from .planner import Planner

_MOST_LAUNCHES = 256


def mapped(
    planner: Planner, kernel: Kernel, inputs: Sequence[View], out: View | None, **scalars: float
) -> View:
    """With broadcasting. The result's axes lie in the order of a full-sized operand's."""
    shape = np.broadcast_shapes(*(view.shape for view in inputs))
    guides = [view for view in (out, *inputs) if view is not None and view.shape == shape]
    layout = (guides[0].layout if guides else Layout.dense(shape, "bool")).compact(kernel.result)
    target = planner.output(layout, out, *inputs, in_place=True)
    if kernel.op == "convert":
        return assign(planner, target, *inputs)
    return pointwise(planner, kernel, inputs, target, **scalars)


def pointwise(
    planner: Planner, kernel: Kernel, inputs: Sequence[View], out: View, **symbols: float
) -> View:
    """Launch an elementwise kernel, whose inputs broadcast to `out`."""
    if not out.layout.size:
        return out
    views = [*inputs, out]
    axes = canonical.merged_axes([view.layout.broadcast(out.shape) for view in views])
    # Axes beyond the kernel's rank are looped over here, so they should be the shortest.
    by_length = sorted(range(len(axes) - 1), key=lambda axis: axes[axis].length)
    looped = by_length[: max(len(axes) - POINTWISE_RANK, 0)]
    inside = [axis for i, axis in enumerate(axes) if i not in looped]
    inside[:0] = [canonical.Axis(1, (0,) * len(views))] * (POINTWISE_RANK - len(inside))
    symbols |= {f"extent{i}": axis.length for i, axis in enumerate(inside)}
    strides = list(zip(*(axis.strides for axis in inside), strict=True))
    by_alignment = {}
    for index in product(*(range(axes[axis].length) for axis in looped)):
        offsets = [
            sum(i * axes[axis].strides[operand] for i, axis in zip(index, looped, strict=True))
            for operand in range(len(views))
        ]
        moved = [view.seen_as(view.layout, at) for view, at in zip(views, offsets, strict=True)]
        if (skews := tuple(view.address & 15 for view in moved)) not in by_alignment:
            by_alignment[skews] = planner.prepare(kernel, moved, strides, **symbols)
        planner.add(by_alignment[skews], moved, in_place=not looped)
    return out


def conversion(dtype: str, result: str) -> Kernel:
    """Where signs make no difference, an unsigned kernel serves for both."""
    bits, result_bits = (dtypes.unsigned(x) if x in dtypes.SIGNED else x for x in (dtype, result))
    if bits == result_bits:
        return Kernel("convert", dtypes.unsigned(dtype), dtypes.unsigned(dtype))
    return Kernel("convert", dtype, result_bits)


def assign(planner: Planner, out: View, source: View) -> View:
    """`out[...] = source`, converting as `astype` does. The two coincide, or do not overlap."""
    kernel = conversion(source.dtype, out.dtype)
    pointwise(planner, kernel, [source.retyped(kernel.dtype)], out.retyped(kernel.result))
    return out


def copy(planner: Planner, view: View, layout: Layout | None = None) -> View:
    return assign(planner, planner.empty(layout or view.layout.compact()), view)


def zeros(planner: Planner, layout: Layout) -> View:
    zero = planner.constant(np.zeros((), dtypes.unsigned(layout.dtype)))
    return assign(planner, planner.empty(layout), zero.retyped(layout.dtype))


def as_lines(
    planner: Planner, x: View, axes: Sequence[int], **needs: bool
) -> tuple[View, canonical.Lines]:
    """`x` in canonical form along `axes`; copied only if its layout leaves no other way."""
    if (lines := canonical.as_lines(x.layout, axes, **needs)) is not None:
        return x, lines
    gathered = _transposed(planner, x, canonical.gathered(x.layout, axes, **needs))
    return as_lines(planner, gathered, axes, **needs)


def _transposed(planner: Planner, x: View, layout: Layout) -> View:
    """A copy. Very many axes are put in place a few at a time, with one launch for each pass."""
    order = layout.order
    for placed in range(1, len(order)):
        lengths = sorted(axis.length for axis in canonical.merged_axes([x.layout, layout]))
        if not x.layout.is_dense or prod(lengths[:-POINTWISE_RANK]) <= _MOST_LAUNCHES:
            break
        rest = [axis for axis in x.layout.order if axis not in order[:placed]]
        if (nearer := Layout.dense(x.shape, x.dtype, order[:placed] + rest)) != x.layout:
            x = copy(planner, x, nearer)
    return copy(planner, x, layout)
