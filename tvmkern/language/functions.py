"""The language's functions besides the elementwise ones. Each adds one node to the graph."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from . import dtypes
from .graph import UNKNOWN, Node
from .tracer import Tracer

# Primitives


def reduce(
    op: str, x: Tracer, axes: Sequence[int], result: str, *, is_checked: bool = True, **options: Any
) -> list[Tracer]:
    """A reduction's results. They keep the `axes`, at length 1."""
    node = Node(op, (x.value,), tuple(axes), options, is_checked=is_checked)
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    varies = x.value.varies - {axis - x.ndim for axis in axes}
    types = node.primitive.result_types(x.dtype, result)
    return [Tracer(node.give(shape, dtype, varies), x.order) for dtype in types]


def scan(op: str, x: Tracer, axis: int | None, result: str, **options: Any) -> Tracer:
    """With no axis, over all the elements in C's order, giving one line."""
    node = Node(op, (x.value,), tuple(range(x.ndim)) if axis is None else (axis,), options)
    return Tracer(node.give((x.size,) if axis is None else x.shape, result), x.order)


def window(
    op: str,
    x: Tracer,
    axis: int,
    result: str,
    *,
    is_checked: bool = False,
    attempt: Mapping[str, Any] | None = None,
    **options: Any,
) -> Tracer:
    """A moving window, whose `radius` is among the options."""
    node = Node(op, (x.value,), (axis,), options, attempt or {}, is_checked)
    return Tracer(node.give(x.shape, result), x.order)


def count(
    op: str,
    x: Tracer,
    axes: Sequence[int],
    length: int | None,
    weights: Tracer | None = None,
    result: str | None = None,
    **options: Any,
) -> Tracer:
    """Counts over the `axes`, in a new last axis. Its `length` is None if the data decides it.

    `weights` broadcast to `x`. Their sums are floats or uint64, and by default as narrow as may be.
    """
    node = Node(op, (x.value,) if weights is None else (x.value, weights.value), (*axes,), options)
    if weights is None:
        result = "int64"
    elif result is None:
        result = dtypes.working_type(weights.dtype) if weights.dtype in dtypes.FLOATS else "uint64"
    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    return Tracer(node.give([*kept, UNKNOWN if length is None else length], result))


# Arrays from the host


def table(values: Any, dtype: str, like: Tracer | None = None, axis: int = 0) -> Tracer:
    """Numbers that are uploaded: one, or a line that lies along an axis of `like`."""
    data = np.array(values, dtype)
    if like is None:
        return Tracer(Node("table", options={"data": data}).give((), dtype))
    data = data.reshape([-1 if each == axis else 1 for each in range(like.ndim)])
    return Tracer(Node("table", options={"data": data}).give(data.shape, dtype, [axis - like.ndim]))


def uniform(number: Any, dtype: str, ndim: int) -> Tracer:
    """A number as the same value for every line, such as a loop may start from."""
    data = np.full((1,) * ndim, number, dtype)
    return Tracer(Node("table", options={"data": data}).give(data.shape, dtype, ()))


def zeros(shape: Sequence[int], dtype: str) -> Tracer:
    zero = np.zeros((), dtypes.unsigned(dtype))
    return Tracer(Node("table", options={"data": zero}).give(shape, dtype))


# Views


def stored(x: Tracer, warning: str | None = None) -> Tracer:
    """`x`, written to memory: no kernel computes both it and what follows from it."""
    node = Node("stored", (x.value,), warning=warning)
    return Tracer(node.give(x.shape, x.dtype, x.value.varies), x.order)


def converted(x: Tracer, dtype: str) -> Tracer:
    """`astype` in a kernel of its own, so that the kernels around it serve many dtypes."""
    return x if dtype == x.dtype else stored(stored(x).astype(dtype))


def bits(x: Tracer, dtype: str) -> Tracer:
    """The same bits as another type of the same width."""
    return Tracer(Node("bits", (x.value,)).give(x.shape, dtype, x.value.varies), x.order)


def squeeze(x: Tracer, axes: Sequence[int]) -> Tracer:
    """Without these axes, which have length 1."""
    shape = [size for axis, size in enumerate(x.shape) if axis not in axes]
    return Tracer(Node("squeeze", (x.value,), tuple(axes)).give(shape, x.dtype))


def moved(x: Tracer, axis: int) -> Tracer:
    """With its last axis in the place of `axis`."""
    shape = (*x.shape[:axis], x.shape[-1], *x.shape[axis:-1])
    return Tracer(Node("moved", (x.value,), options={"axis": axis}).give(shape, x.dtype))


def leading(x: Tracer, axis: int | None, **labels: Any) -> Tracer:
    """With a new first axis, which takes the elements along `axis` and leaves that at length 1.

    A DataArray gets its `name` and `coordinates` from the labels.
    """
    shape = [1 if each == axis else size for each, size in enumerate(x.shape)]
    node = Node("leading", (x.value,), () if axis is None else (axis,), labels)
    return Tracer(node.give([1 if axis is None else x.shape[axis], *shape], x.dtype))


def joined(x: Tracer, axes: Sequence[int]) -> Tracer:
    """With each slice over the `axes` as one line along the first of them, in any order."""
    if len(axes) == 1:
        return x
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    shape[axes[0]] = math.prod(x.shape[axis] for axis in axes)
    varies = x.value.varies - {axis - x.ndim for axis in axes[1:]}
    return Tracer(Node("joined", (x.value,), tuple(axes)).give(shape, x.dtype, varies), x.order)


def flatten(x: Tracer) -> Tracer:
    """All the elements, in C's order."""
    node = Node("flatten", (x.value,), tuple(range(x.ndim)))
    return Tracer(node.give([math.prod(x.shape)], x.dtype))


def interleaved(flat: Tracer, channels: int, pixels: int, used: int) -> Tracer:
    """Flat data (RGBRGB...) as a table of so many pixels, with their first `used` channels."""
    node = Node("interleaved", (flat.value,), (0,), {"channels": channels})
    return Tracer(node.give((pixels, used), flat.dtype))
