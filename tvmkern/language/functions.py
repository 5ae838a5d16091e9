"""The language's functions besides the elementwise ones. Each adds one node to the graph."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import dtypes
from .graph import LITERALS, UNKNOWN, Iteration, Node, Value, nodes_of
from .tracer import Tracer, where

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


def count(op: str, x: Tracer, axes: Sequence[int], length: int | None, **options: Any) -> Tracer:
    """Counts over the `axes`, in a new last axis. Its `length` is None if the data decides it."""
    node = Node(op, (x.value,), tuple(axes), options)
    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    return Tracer(node.give([*kept, UNKNOWN if length is None else length], "int64"))


def iterate(
    step: Callable[[Tracer], tuple[Tracer, Tracer]], start: Tracer, max_iter: int
) -> Tracer:
    """Repeat `state, done = step(state)` at most `max_iter` times. Each line stops on its own."""
    state = Tracer(Node("state").give(start.shape, start.dtype, start.value.varies), start.order)
    update, done = step(state)
    if (update.shape, update.dtype) != (start.shape, start.dtype):
        raise TypeError("a step must keep its state's shape and dtype")
    was_done = Tracer(Node("state").give(done.shape, "bool", done.value.varies), done.order)
    states = (state.value, was_done.value)
    updates = (where(was_done, state, update).value, (was_done | done).value)
    loop = Iteration(states, updates, _unchanging(states, updates), max_iter)
    node = Node("iterate", (start.value, *loop.captured), options={"loop": loop})
    return Tracer(node.give(start.shape, start.dtype, start.value.varies), start.order)


def _unchanging(states: Sequence[Value], updates: Sequence[Value]) -> tuple[Value, ...]:
    """The arrays that a loop's body reads, and that do not depend on its states."""
    changing = {state.node for state in states}
    captured: dict[Value, None] = {}
    for node in nodes_of(updates):
        if any(x.node in changing for x in node.inputs):
            captured |= dict.fromkeys(x for x in node.inputs if x.node not in changing)
            changing.add(node)
    return tuple(x for x in captured if x.node.op not in LITERALS)


# Arrays from the host


def table(values: Any, dtype: str, like: Tracer | None = None, axis: int = 0) -> Tracer:
    """Numbers that are uploaded: one, or a line that lies along an axis of `like`."""
    data = np.array(values, dtype)
    if like is None:
        return Tracer(Node("table", options={"data": data}).give((), dtype))
    data = data.reshape([-1 if each == axis else 1 for each in range(like.ndim)])
    return Tracer(Node("table", options={"data": data}).give(data.shape, dtype, [axis - like.ndim]))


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


def narrow(x: Tracer, axis: int, start: int, length: int) -> Tracer:
    """`length` elements along an axis, from `start` on."""
    node = Node("slice", (x.value,), (axis,), {"start": start, "length": length})
    return Tracer(node.give((*x.shape[:axis], length, *x.shape[axis + 1 :]), x.dtype), x.order)


def squeeze(x: Tracer, axes: Sequence[int]) -> Tracer:
    """Without these axes, which have length 1."""
    shape = [size for axis, size in enumerate(x.shape) if axis not in axes]
    return Tracer(Node("squeeze", (x.value,), tuple(axes)).give(shape, x.dtype))


def flatten(x: Tracer) -> Tracer:
    """All the elements, in C's order."""
    node = Node("flatten", (x.value,), tuple(range(x.ndim)))
    return Tracer(node.give([math.prod(x.shape)], x.dtype))


def interleaved(flat: Tracer, channels: int, pixels: int, used: int) -> Tracer:
    """Flat data (RGBRGB...) as a table of so many pixels, with their first `used` channels."""
    node = Node("interleaved", (flat.value,), (0,), {"channels": channels})
    return Tracer(node.give((pixels, used), flat.dtype))
