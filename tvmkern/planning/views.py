"""Planning the nodes that only see memory in another way."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..language.graph import Node, Shape
from ..runtime.layout import Layout, View
from .maps import copy
from .planner import Planner


def plan(planner: Planner, node: Node, sources: Sequence[View]) -> View:
    (value,), (x, *others) = node.outputs, sources
    ndim = len(value.shape)
    match node.op:
        case "stored" | "bits":
            return x.retyped(value.dtype)
        case "slice":
            (axis,), start, step = node.axes, node.options["start"], node.options["step"]
            return _with_axis(x, axis, value.shape[axis], step, start)
        case "repeat":
            padded = x.seen_as(x.layout.broadcast((1,) * (ndim - len(x.shape)) + x.shape))
            return _with_axis(padded, node.axes[0], value.shape[node.axes[0]], 0)
        case "shared":
            return x.seen_as(Layout.of(value.shape, x.layout.strides * ndim, x.dtype))
        case "spread":
            axis = node.options["axis"]
            shape = lines_shape([x, *others], axis - ndim, value.shape[axis])
            return x.seen_as(x.layout.broadcast(shape))
        case "squeeze":
            kept = [axis for axis in range(len(x.shape)) if axis not in node.axes]
            return x.seen_as(x.layout.pick(kept))
        case "moved":
            axis = node.options["axis"]
            return x.seen_as(x.layout.pick([*range(axis), ndim - 1, *range(axis, ndim - 1)]))
        case "leading":
            steps = [x.layout.strides[axis] for axis in node.axes] or [0]
            return x.seen_as(Layout.of(value.shape, (*steps, *x.layout.strides), x.dtype))
        case "joined":
            return _joined(planner, x, node.axes)
        case "flatten":
            if not x.layout.is_c_contiguous:
                x = copy(planner, x, Layout.dense(x.shape, x.dtype))
            return x.seen_as(Layout.dense(value.shape, x.dtype))
    assert node.op == "interleaved"
    (step,) = x.layout.strides
    return x.seen_as(Layout.of(value.shape, (node.options["channels"] * step, step), x.dtype))


def _joined(planner: Planner, x: View, axes: Sequence[int]) -> View:
    """The line takes the elements as they lie. It is copied if no one stride leads through them."""
    along = [axis for axis in x.layout.order if axis in axes]
    length = math.prod(x.shape[axis] for axis in along)
    if (line := x.layout.pick(along).reshaped((length,))) is None:
        order = [*(axis for axis in x.layout.order if axis not in axes), *along]
        return _joined(planner, copy(planner, x, Layout.dense(x.shape, x.dtype, order)), axes)
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    strides = list(x.layout.strides)
    shape[axes[0]], strides[axes[0]] = length, line.strides[0]
    return x.seen_as(Layout.of(shape, strides, x.dtype))


def lines_shape(views: Sequence[View], axis: int, length: int, ndim: int = 0) -> Shape:
    """That of all the lines which the views have between them, along an axis from the end."""
    ndim = max(ndim, -axis, *(len(view.shape) for view in views))
    shapes = [[1] * (ndim - len(view.shape)) + [*view.shape] for view in views]
    for shape in shapes:
        shape[axis] = 1
    joint = [*np.broadcast_shapes((1,) * ndim, *shapes)]
    joint[axis] = length
    return tuple(joint)


def _with_axis(x: View, axis: int, length: int, step: int, start: int = 0) -> View:
    shape, strides = list(x.shape), list(x.layout.strides)
    shape[axis], strides[axis] = length, step * strides[axis]
    return x.seen_as(Layout.of(shape, strides, x.dtype), start * x.layout.strides[axis])


def source_of(node: Node, out: View) -> View | None:
    """Where a view's input must be written for the view to be `out`, if that can be done."""
    if node.op in ("stored", "bits"):
        return out.retyped(node.inputs[0].dtype)
    if node.op != "squeeze":
        return None
    shape, strides = list(out.shape), list(out.layout.strides)
    for axis in sorted(node.axes):
        shape.insert(axis, 1)
        strides.insert(axis, 0)
    return out.seen_as(Layout.of(shape, strides, out.dtype))
