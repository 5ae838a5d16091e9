"""What a reduction need not read of a broadcast or sliding view, which repeats its elements."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..language import dtypes
from ..language.graph import Node
from ..runtime.layout import Layout, View


class Distinct(NamedTuple):
    """The result is that of `view` with these `options`, multiplied by `times` and broadcast."""

    view: View
    options: Mapping[str, Any]
    times: int = 1


def distinct(node: Node, x: View) -> Distinct:
    combiners, options = {*node.primitive.combiners}, node.options
    x = _without_broadcast(x, [axis for axis in range(len(x.shape)) if axis not in node.axes])
    once = _without_broadcast(x, node.axes)
    times = x.layout.size // once.layout.size
    if node.primitive.position_of:  # along one axis, the first of the repeats wins
        return Distinct(once if len(node.axes) == 1 else x, options)
    if combiners <= {"least", "greatest"}:
        return Distinct(_without_overlap(once, node.axes), options)
    if combiners == {"sum"}:  # half precision would be rounded twice, and may not hold `times`
        is_wide = dtypes.ITEMSIZE[node.outputs[0].dtype] >= 4
        return Distinct(once, options, times) if is_wide else Distinct(x, options)
    if "ddof" not in options:
        return Distinct(once, options)
    if options["ddof"] > times / 2:  # its rounding could be all that the divisor keeps
        return Distinct(x, options)
    return Distinct(once, {**options, "ddof": options["ddof"] / times})


def _without_broadcast(x: View, axes: Sequence[int]) -> View:
    for axis in axes:
        if not x.layout.strides[axis]:
            x = x.narrow(axis, 0, 1)
    return x


def _without_overlap(x: View, axes: Sequence[int]) -> View:
    """Axes of one stride, such as a sliding view's two, as the one that they slide along."""
    shape, strides = [*x.shape], x.layout.strides
    by_stride: dict[int, int] = {}
    for axis in (axis for axis in axes if shape[axis] > 1):
        if (first := by_stride.setdefault(strides[axis], axis)) != axis:
            shape[first], shape[axis] = shape[first] + shape[axis] - 1, 1
    return x.seen_as(Layout.of(shape, strides, x.dtype))
