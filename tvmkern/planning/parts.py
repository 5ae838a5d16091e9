"""Planning sums and extremes of mapped terms, along lines too long for one of a GPU's workgroups.

A fused kernel takes parts of each line as lines of their own, and a plain reduction merges their
results. So the terms are never stored.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ..language import dtypes
from ..language.graph import Node, Value, nodes_of
from ..language.kernel import Kernel
from ..runtime.layout import Layout, View
from . import lines, reductions
from .fusion import Group, is_map, kernel_of
from .maps import assign
from .planner import NoRouteError, Planner

_PART = 4096
_FEW_COLUMNS = 16
"""Fewer would leave a workgroup's threads idle."""


def plan(planner: Planner, group: Group, found: dict[Value, View]) -> None:
    """Add the results of the group's reductions to `found`. Raises `NoRouteError`."""
    reduces = [node for node in group.primitives if not is_map(node)]
    axes = {tuple(a - len(node.outputs[0].shape) for a in node.axes) for node in reduces}
    if not all(map(_merges, reduces)) or [*map(len, axes)] != [1]:
        raise NoRouteError
    ((axis,),) = axes
    passes = [*_passes(reduces, {*group.inputs})]
    if not all(each.fits and len(each.primitives) > 1 for each in passes):
        raise NoRouteError
    planner.modules.foresee(*(kernel_of(x, axis).kernel for x in passes), *map(_merging, reduces))
    lengths = {node.inputs[0].shape[axis] for node in reduces}
    if planner.backend.kind == "cpu" or len(lengths) > 1 or max(lengths) <= lines.LONGEST:
        raise NoRouteError
    for each in passes:
        found.update(
            zip(each.outputs, _in_parts(planner, each, found, axis, *lengths), strict=True)
        )


def _merges(node: Node) -> bool:
    """Whether its results for parts merge without loss."""
    if node.kind != "reduce":
        return False
    result, combiners = node.outputs[0].dtype, node.primitive.combiners
    is_wide = dtypes.ITEMSIZE[result] >= 4 and dtypes.sum_type(result) == result
    return combiners in (("least",), ("greatest",)) or (combiners == ("sum",) and is_wide)


def _merging(node: Node) -> Kernel:
    return reductions.merging(Kernel(node.op, node.inputs[0].dtype, node.outputs[0].dtype))


def _passes(reduces: Sequence[Node], known: set[Value]) -> Iterator[Group]:
    """Each has the reductions that wait for no other, and computes their terms from the inputs."""
    while left := [node for node in reduces if node.outputs[0] not in known]:
        ready = [x.outputs[0] for x in left if not {*nodes_of(x.inputs, known)} & {*left}]
        yield Group.of(ready, known)
        known = known | {*ready}


def _in_parts(
    planner: Planner, group: Group, views: Mapping[Value, View], axis: int, n: int
) -> list[View]:
    """The parts are a new axis before the lines' own. What is left over is one more part."""
    count, rest = divmod(n, _PART)

    def cut(start: int, shape: tuple[int, int], steps: tuple[int, int]) -> dict[Value, View]:
        return {x: _cut(views[x], axis, start, shape, steps) for x in group.inputs}

    ways = [cut(0, (count, _PART), steps) for steps in ((_PART, 1), (1, count))]
    if 1 < max(abs(x.layout.strides[axis]) for x in ways[0].values()) < _FEW_COLUMNS:
        ways.reverse()  # interleaved parts lie side by side, as more columns
    whole = next((each for each in ways if lines.lie_alike([*each.values()], axis)), None)
    if whole is None:
        raise NoRouteError
    pieces = [whole, *[cut(n - rest, (1, rest), (0, 1))] * (rest > 0)]
    results = [lines.plan(planner, group, each, {}) for each in pieces]
    return [
        _merged(planner, value.node, partials, axis - 1)
        for value, *partials in zip(group.outputs, *results, strict=True)
    ]


def _cut(x: View, axis: int, start: int, shape: tuple[int, int], steps: tuple[int, int]) -> View:
    """With two axes in the place of one. A view that is broadcast along it stays so."""
    x = x.seen_as(x.layout.broadcast((1,) * (-axis - len(x.shape)) + x.shape))
    sizes, strides, at = [*x.shape], [*x.layout.strides], axis + len(x.shape)
    stride = strides[at]
    sizes[at : at + 1] = shape if sizes[at] > 1 else (1, 1)
    strides[at : at + 1] = (step * stride for step in steps)
    return x.seen_as(Layout.of(sizes, strides, x.dtype), start * stride)


def _merged(planner: Planner, node: Node, partials: Sequence[View], axis: int) -> View:
    (joined, *others), axis = partials, axis + len(partials[0].shape)
    if others:
        shape, first = [*joined.shape], joined.shape[axis]
        shape[axis] += 1
        joined = planner.empty(Layout.dense(shape, joined.dtype, joined.layout.order))
        for each, start in zip(partials, (0, first), strict=True):
            assign(planner, joined.narrow(axis, start, each.shape[axis]), each)
    (total,) = reductions.reduce(planner, _merging(node), joined, [axis], **node.options)
    return total.seen_as(total.layout.pick([a for a in range(len(total.shape)) if a != axis]))
