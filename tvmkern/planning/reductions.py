"""Planning a reduction."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..language.graph import Node
from ..language.kernel import Kernel
from ..language.primitives import PRIMITIVES
from ..runtime.layout import View
from . import canonical
from .maps import as_lines
from .planner import Planner

_WORTH_NOT_COPYING = 1 << 22
UNSEEDED = {"seeded": False, "initial": 0}
"""The scalars of a minimum or maximum with no `initial`."""


def plan(planner: Planner, node: Node, x: View, out: View | None) -> list[View]:
    kernel = Kernel(node.op, x.dtype, node.outputs[-1].dtype)
    if node.primitive.position_of:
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
    check = node if node.is_checked else None
    return reduce(planner, kernel, x, node.axes, out, check, **node.options)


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
    in_order = bool(primitive.position_of)
    source, lines = as_lines(planner, x, axes, batched=not in_order, ordered=in_order)
    results = [
        planner.output(canonical.reduced(source.layout, axes, dtype, keepdims=True), out, source)
        for dtype in primitive.result_types(kernel.dtype, kernel.result)
    ]
    if results[0].layout.size:
        planner.launch(kernel, [source, *results], check, **lines._asdict(), **scalars)
    return results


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
