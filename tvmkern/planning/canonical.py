"""Any shape, strides and axes as one of the few forms that kernels take."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from math import prod
from typing import NamedTuple

from ..runtime.layout import Layout, Shape

POINTWISE_RANK = 4


class Lines(NamedTuple):
    """Dense memory as (batch, outer, n, inner). An operation works along `batch` and `n`."""

    batch: int
    outer: int
    n: int
    inner: int


def as_lines(
    layout: Layout, axes: Sequence[int], *, batched: bool = False, ordered: bool = False
) -> Lines | None:
    """None if the array must be copied first.

    `batched` allows the axes to lie in two groups; `ordered` needs them to run in C's order.
    """
    shape = layout.shape
    if layout.size == 0:
        kept = prod(size for axis, size in enumerate(shape) if axis not in axes)
        return Lines(1, kept, prod(shape[axis] for axis in axes), 1)
    order = [axis for axis in layout.order if shape[axis] > 1]
    along = [axis for axis in order if axis in axes]
    if not layout.is_dense or (ordered and along != sorted(along)):
        return None
    if not along:
        return Lines(1, layout.size, 1, 1)
    groups = [prod(shape[axis] for axis in group) for _, group in groupby(order, axes.__contains__)]
    if order[-1] in axes:
        groups.append(1)
    if len(groups) > 3 + batched:
        return None
    return Lines(*[1] * (4 - len(groups)), *groups)


def gathered(layout: Layout, axes: Sequence[int], **needs: bool) -> Layout:
    """A dense layout for a copy that `as_lines` accepts."""
    if as_lines(layout.compact(), axes, **needs):
        return layout.compact()
    kept = [axis for axis in layout.order if axis not in axes]
    along = [axis for axis in layout.order if axis in axes]  # the quickest order to copy in
    if not needs.get("batched"):
        along.sort()
    return Layout.dense(layout.shape, layout.dtype, kept + along)


def reduced(layout: Layout, axes: Sequence[int], dtype: str, keepdims: bool = False) -> Layout:
    """The layout in which a kernel writes one result for each slice."""
    shape = [1 if axis in axes else size for axis, size in enumerate(layout.shape)]
    result = Layout.dense(shape, dtype, layout.order)
    return result if keepdims else result.pick([a for a in range(len(shape)) if a not in axes])


class Axis(NamedTuple):
    length: int
    strides: Shape
    """In each operand."""


def merged_axes(layouts: Sequence[Layout]) -> list[Axis]:
    """For layouts of one shape, the fewest axes that visit every element.

    They are ordered by the last layout, the output's.
    """
    axes: list[Axis] = []
    for axis in layouts[-1].order:
        length, strides = layouts[-1].shape[axis], tuple(layout.strides[axis] for layout in layouts)
        if axes and axes[-1].strides == tuple(length * step for step in strides):
            axes[-1] = Axis(axes[-1].length * length, strides)
        elif length > 1:
            axes.append(Axis(length, strides))
    return axes or [Axis(1, (1,) * len(layouts))]
