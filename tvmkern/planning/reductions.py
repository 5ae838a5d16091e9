"""Planning a reduction."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import numpy as np

from .._errors import KernelNotBuiltError
from ..language.graph import Node
from ..language.kernel import Kernel
from ..language.primitives import PRIMITIVES
from ..runtime.layout import Layout, View
from ..runtime.plan import RunModule
from . import canonical, repeats
from .maps import as_lines, assign, pointwise
from .planner import NoRouteError, Planner
from .strided import Strided, as_strided, dense, side_by_side

_WORTH_NOT_COPYING = 1 << 22
SMALL_VIEW = 1 << 16
"""Up to so many bytes, a view is copied, and then sums to the very bits that its copy does."""
UNSEEDED = {"seeded": False, "initial": 0}
"""The scalars of a minimum or maximum with no `initial`."""


def plan(planner: Planner, node: Node, x: View, out: View | None) -> list[View]:
    kernel = Kernel(node.op, x.dtype, node.outputs[-1].dtype)
    is_swapped = node.options.get("swapped")
    if is_swapped and not planner.modules.takes_strides(kernel):
        raise NoRouteError
    if node.primitive.position_of and not is_swapped:
        planner.modules.foresee(Kernel(node.primitive.position_of, x.dtype, x.dtype))
        is_transposed = x.layout.is_dense and not x.layout.is_c_contiguous
        is_costly = is_transposed and x.layout.nbytes > _WORTH_NOT_COPYING
        if (
            is_costly
            and node.is_checked
            and len(node.axes) > 1
            and (found := _in_transposed(planner, node, x))
        ):
            return [found]
    if x.layout.nbytes > SMALL_VIEW and (found_once := _once_each(planner, kernel, node, x, out)):
        return found_once
    return reduce(planner, kernel, x, node.axes, out, _check(node), **node.options)


def _check(node: Node) -> Node | None:
    return node if node.is_checked else None


def _once_each(
    planner: Planner, kernel: Kernel, node: Node, x: View, out: View | None
) -> list[View] | None:
    """The results from only the distinct elements, if the view repeats some."""
    view, options, times = repeats.distinct(node, x)
    if view.shape == x.shape:
        return None
    has_every_slice = all(n == x.shape[a] for a, n in enumerate(view.shape) if a not in node.axes)
    if has_every_slice and times == 1:
        return reduce(planner, kernel, view, node.axes, out, _check(node), **options)
    trial = planner.nested()
    once = reduce(trial, kernel, view, node.axes, None, _check(node), **options)
    layouts = (canonical.reduced(x.layout, node.axes, y.dtype, keepdims=True) for y in once)
    targets = [planner.output(layout, out, x) for layout in layouts]
    for target, y in zip(targets, once, strict=True):
        if times == 1:
            assign(trial, target, y)
            continue
        factor = trial.constant(np.array(times).astype(y.dtype))
        try:
            pointwise(trial, Kernel("multiply", y.dtype, y.dtype), [y, factor], target)
        except KernelNotBuiltError:  # a bundle may hold the sum alone
            return None
    planner.take_over(trial)
    return targets


def reduce(
    planner: Planner,
    kernel: Kernel,
    x: View,
    axes: Sequence[int],
    out: View | None = None,
    check: Node | None = None,
    **scalars: Any,
) -> list[View]:
    """The results, which keep the `axes`."""
    primitive = PRIMITIVES[kernel.op]
    needs = {"batched": not primitive.position_of, "ordered": bool(primitive.position_of)}

    def results_for(source: View) -> list[View]:
        types = primitive.result_types(kernel.dtype, kernel.result)
        layouts = (canonical.reduced(source.layout, axes, dtype, keepdims=True) for dtype in types)
        return [planner.output(layout, out, source) for layout in layouts]

    if x.layout.nbytes > SMALL_VIEW and canonical.as_lines(x.layout, axes, **needs) is None:
        if strided := _readable(planner, kernel, x, axes):
            with suppress(NoRouteError):
                return _launch(planner, kernel, strided, results_for(x), check, scalars)
        if stage := _first_stage(kernel, x, axes):
            (partial,) = reduce(planner, kernel, x, stage, None, None, **scalars)
            native = scalars | {"swapped": False}
            return reduce(planner, merging(kernel), partial, axes, out, None, **native)
    source, lines = as_lines(planner, x, axes, **needs)
    if (results := results_for(source))[0].layout.size:
        _launch(planner, kernel, dense(source, lines), results, check, scalars)
    return results


def _readable(planner: Planner, kernel: Kernel, x: View, axes: Sequence[int]) -> Strided | None:
    """A GPU's kernels take no negative strides, and a bundle's may be from before they took any."""
    strided = as_strided(x, axes, ordered=bool(PRIMITIVES[kernel.op].position_of))
    if strided is None or (planner.backend.kind != "cpu" and min(strided.strides) < 0):
        return None
    return strided if planner.modules.takes_strides(kernel) else None


def _launch(
    planner: Planner,
    kernel: Kernel,
    strided: Strided,
    results: list[View],
    check: Node | None,
    scalars: Mapping[str, Any],
) -> list[View]:
    if planner.backend.kind == "cpu" and planner.modules.takes_strides(kernel):
        strided = side_by_side(strided)
    source, lines, strides, subentries, offsets = strided
    symbols = {**lines._asdict(), "subentries": subentries, "swapped": False, **scalars}
    count = lines.outer * lines.inner
    by_alignment: dict[tuple[int, ...], RunModule] = {}
    steps = []
    for index, offset in enumerate(offsets):
        operands = [source.seen_as(source.layout, offset), *results]
        if len(offsets) > 1:
            operands[0].layout = Layout.dense((math.prod(lines),), source.dtype)
            operands[1:] = (
                y.seen_as(Layout.dense((count,), y.dtype), index * count) for y in results
            )
        if (skews := tuple(view.address & 15 for view in operands)) not in by_alignment:
            run = planner.prepare(kernel, operands, [strides], **symbols)
            by_alignment[skews] = run._replace(check=check)
        steps.append((by_alignment[skews], operands))
    for step in steps:
        planner.add(*step)
    return results


def merging(kernel: Kernel) -> Kernel:
    """The reduction that joins a kernel's results for parts of a slice."""
    adds = PRIMITIVES[kernel.op].combiners == ("sum",)
    return Kernel("sum" if adds else kernel.op, kernel.result, kernel.result)


def _first_stage(kernel: Kernel, x: View, axes: Sequence[int]) -> list[int]:
    """For a sum or an extreme over more groups of axes than a problem has, the first two groups.

    Each stage must keep the precision, so the result's type is one that is computed in.
    """
    has_stages = kernel.op in ("sum", "nansum", "min", "max", "nanmin", "nanmax")
    if not has_stages or kernel.dtype != kernel.result or "16" in kernel.result:
        return []
    order = [axis for axis in x.layout.order if x.shape[axis] > 1]
    groups = [[*group] for is_reduced, group in groupby(order, axes.__contains__) if is_reduced]
    return groups[0] + groups[1] if len(groups) > 2 and x.layout.is_dense else []


def _in_transposed(planner: Planner, node: Node, x: View) -> View | None:
    """The first extreme in C's order, without a copy: find its row, then search only that row."""

    def position_in(view: View) -> int:
        kernel, axes = Kernel(node.op, x.dtype, "int64"), range(len(view.shape))
        return int(planner.read(*reduce(planner, kernel, view, axes, None, node)).item())

    ndim = len(x.shape)
    cut = min(range(1, ndim), key=lambda cut: math.prod(x.shape[:cut]) + math.prod(x.shape[cut:]))
    trailing = range(cut, ndim)
    if len(node.axes) < ndim or canonical.as_lines(x.layout, trailing, batched=True) is None:
        return None
    extreme = Kernel(node.primitive.position_of, x.dtype, x.dtype)
    row = position_in(*reduce(planner, extreme, x, trailing, None, None, **UNSEEDED))
    corner = zip(np.unravel_index(row, x.shape[:cut]), x.layout.strides, strict=False)
    rest = x.seen_as(x.layout.pick(trailing), sum(int(i) * step for i, step in corner))
    position = row * rest.layout.size + position_in(rest)
    return planner.constant(np.full((1,) * ndim, position, np.int64))
