"""Planning maps and reductions that are fused over lines."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ..language.graph import Value
from ..runtime.layout import Layout, View
from . import canonical
from .fusion import Group, kernel_of
from .maps import as_lines, copy
from .planner import NoRouteError, Planner

LONGEST = 1 << 15
"""One thread or workgroup takes a whole line, so a longer one is better cut by the templates."""


def plan(
    planner: Planner, group: Group, views: Mapping[Value, View], outs: Mapping[Value, View]
) -> list[View]:
    """Raises `NoRouteError`, having added no step, if one kernel cannot serve the group."""
    axis = _common_axis(group)
    kernel, inputs, scalars = kernel_of(group, axis)
    shape = np.broadcast_shapes(*(views[x].shape for x in inputs))
    along = len(shape) + axis
    if 0 in shape or shape[along] > LONGEST:
        raise NoRouteError

    trial = planner.nested()
    first, *others = (views[x].seen_as(views[x].layout.broadcast(shape)) for x in inputs)
    first, lines = as_lines(trial, first, [along])
    sources, strides = [], []
    for view in (first, *others):
        while (steps := _strides(view.layout, first.layout, along)) is None:
            view = copy(trial, view, first.layout.compact(view.dtype))  # this layout has them
        sources.append(view)
        strides.append(steps)

    def layout_of(value: Value) -> Layout:
        if axis in value.varies:
            return first.layout.compact(value.dtype)
        return canonical.reduced(first.layout, [along], value.dtype, keepdims=True)

    results = [planner.output(layout_of(x), outs.get(x), *sources) for x in group.outputs]
    run = planner.prepare(kernel, [*sources, *results], strides, **lines._asdict(), **scalars)
    checked = [node for node in group.nodes if node.is_checked and node.primitive.position_of]
    planner.take_over(trial)
    planner.add(run._replace(check=next(iter(checked), None)), [*sources, *results])
    return results


def _common_axis(group: Group) -> int:
    """Counted from the end. All the reductions must take lines of one shape along it."""
    reductions = [node for node in group.nodes if node.kind == "reduce"]
    (source,), axes = reductions[0].inputs, reductions[0].axes
    if not group.fits or len(axes) != 1 or any(node.axes != axes for node in reductions):
        raise NoRouteError
    axis, value_shape = axes[0] - len(source.shape), reductions[0].outputs[0].shape
    reduced = [node.inputs[0] for node in reductions]
    if not all(axis in x.varies for x in reduced):
        raise NoRouteError
    for x in (*reduced, *group.outputs):
        if x.shape != (source.shape if axis in x.varies else value_shape):
            raise NoRouteError
    return axis


def _strides(layout: Layout, dense: Layout, along: int) -> tuple[int, ...] | None:
    """A layout's strides over the (outer, n, inner) of a dense one, if three can describe it."""
    order = dense.order
    if dense.shape[along] == 1:  # all the lines count as outer ones
        order = [*(axis for axis in order if axis != along), along]
    at, found = order.index(along), []
    for axes in (order[:at], [along], order[at + 1 :]):
        merged, *more = canonical.merged_axes([layout.pick(axes), dense.pick(axes)])
        if more:
            return None
        found.append(merged.strides[0])
    return tuple(found)
