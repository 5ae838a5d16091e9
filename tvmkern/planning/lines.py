"""Planning a kernel that takes whole lines through several stages."""

from __future__ import annotations

import math
import os
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from ..language import dtypes
from ..language.graph import Value
from ..language.lengths import lengths
from ..runtime.layout import Layout, View
from . import canonical
from .fusion import Fused, Group, is_map_or_reduction, kernel_of
from .maps import copy
from .memory import spare_bytes
from .planner import NoRouteError, Planner
from .views import lines_shape

_ALONG = ("reduce", "scan", "window", "rank")
"""The kinds of node whose operand must be a line."""
LONGEST = 1 << 15
"""One thread or workgroup takes a whole line, so a longer one is better cut by the templates."""
_ON_CHIP, _ON_CHIP_FOR_ONE = range(24, 4097), range(64, 2561)
"""At other lengths, a GPU's templates for windows and scans are quicker: for several, or one."""
_FEWEST_THREADS, _MORE_FOR_RECURRENCES = 8, 32 << 20
"""Where scratch memory has room for so many threads, fewer threads beat a slower route. That of
a recurrence is many times slower, since it has no vectors."""
_LONGEST_FOR_USERS = 1 << 20
"""A user's kernel would have to compile its stages one by one, so it is cut only when that pays."""


def plan(
    planner: Planner, group: Group, views: Mapping[Value, View], outs: Mapping[Value, View]
) -> list[View]:
    """Raises `NoRouteError`, having added no step, if one kernel cannot serve the group."""
    axis, ndim = _common_axis(planner, group)
    fused = kernel_of(group, axis)
    given = [views[x] for x in fused.inputs]
    sizes, symbols = _lengths(fused, views, axis), lengths(fused.kernel.graph)
    longest = max(sizes.values(), default=0)
    count = math.prod(lines_shape(given, axis, 1, ndim))
    if is_divisible(group) and longest not in _worthwhile(planner, group, count):
        raise NoRouteError

    def shape_of(value: Value) -> tuple[int, ...]:
        symbol = symbols.get(fused.references[value])
        return lines_shape(given, axis, sizes[symbol] if symbol else 1, ndim)

    readable = [_readable(planner, views[x], shape_of(x)) for x in fused.inputs]
    shape = lines_shape(given, axis, 1, ndim)
    along, problem = len(shape) + axis, {"batch": 1, **sizes, **fused.scalars}

    def launch(lines: _Lines, most_scratch: float) -> list[View]:
        trial = planner.nested()
        sources = [lines.fitted(trial, view) for view in readable]
        results = [
            planner.output(Layout.dense(shape_of(x), x.dtype, lines.order), outs.get(x), *sources)
            for x in group.outputs
        ]
        if lines.outer and lines.inner:
            operands, strides = (
                [*sources, *results],
                [lines.strides(x.layout) or () for x in sources],
            )
            counts = {"outer": lines.outer, "inner": lines.inner}
            prepare = partial(planner.prepare, fused.kernel, operands, strides, **counts, **problem)
            run = prepare()
            if run.launches and run.launches.scratch_bytes and most_scratch < math.inf:
                # The route decides the rounding, so a thread setting must play no part in it.
                fewest = min(os.cpu_count() or 1, _FEWEST_THREADS)
                is_short = prepare(units=fewest).launches.scratch_bytes > most_scratch
                if is_short and not planner.stays_fused:
                    raise NoRouteError
                if run.launches.scratch_bytes > most_scratch:
                    units = int(most_scratch // prepare(units=1).launches.scratch_bytes)
                    run = prepare(units=max(units, 1))
            planner.take_over(trial)
            planner.add(run._replace(check=tuple(fused.checked) or None), operands)
        return results

    as_they_lie = _Lines(shape, _order(readable, shape, along), along)
    if planner.backend.kind != "cpu":
        return launch(as_they_lie, math.inf)
    spare = spare_bytes(max((x.layout.nbytes for x in given), default=0))
    recurs = any(node.op == "recur" for node in group.everything)
    try:
        return launch(as_they_lie, spare + recurs * _MORE_FOR_RECURRENCES)
    except NoRouteError:
        if planner.line_axis is None and is_divisible(group):
            raise
    # A vector of long lines side by side takes too much memory, so they are copied into rows.
    order = [*(each for each in as_they_lie.order if each != along), along]
    return launch(_Lines(shape, order, along, as_rows=True), math.inf)


def lie_alike(views: Sequence[View], axis: int) -> bool:
    """Whether a kernel can read the lines of them all where they lie."""
    shape = lines_shape(views, axis, 1)
    along = len(shape) + axis
    full = [x.seen_as(x.layout.broadcast(lines_shape(views, axis, x.shape[axis]))) for x in views]
    lines = _Lines(shape, _order(full, shape, along), along)
    return all(lines.strides(x.layout) for x in full)


def is_divisible(group: Group) -> bool:
    """Whether there is another way to plan it: node by node, step by step, or by a template."""
    node, *others = group.primitives
    return bool(others) or node.kind in ("iterate", "scan")


def _worthwhile(planner: Planner, group: Group, count: int) -> range:
    """The lengths for which one kernel is the better plan, for so many lines."""
    if planner.line_axis is not None:
        return range(_LONGEST_FOR_USERS + 1)
    if any(node.kind == "taps" for node in group.nodes):
        return range(sys.maxsize)  # the threads share a filter's line piece by piece
    is_masked = any(x.dtype == "bool" and x.node.op == "input" for x in group.inputs)
    if (
        planner.backend.kind == "cpu"
        and is_masked
        and all(map(is_map_or_reduction, group.primitives))
    ):
        return range(sys.maxsize)  # one thread reads a line sooner than all store a masked copy
    staged = [node for node in group.everything if node.kind in ("scan", "window")]
    has_positions = any(node.op == "positions" for node in group.nodes)
    if planner.backend.kind == "cpu" and has_positions and count >= (os.cpu_count() or 1):
        return range(32 * LONGEST + 1)  # each slab of a line or two would count them out again
    if planner.backend.kind == "cpu" or not staged:
        return range(LONGEST + 1)
    if any(dtypes.ITEMSIZE[node.inputs[0].dtype] == 1 for node in staged):
        return range(0)  # a GPU's template moves four bytes as one word
    if any(node.op == "iterate" for node in group.nodes):
        return range(_ON_CHIP.stop)
    return _ON_CHIP if len(staged) > 1 else _ON_CHIP_FOR_ONE


def _common_axis(planner: Planner, group: Group) -> tuple[int, int]:
    """The one that all its nodes work along, counted from the end; and their rank."""
    along = [node for node in group.everything if node.kind in _ALONG or node.axes]
    ndim = max(len(x.shape) for x in group.outputs)
    axes = {tuple(axis - len(node.outputs[0].shape) for axis in node.axes) for node in along}
    (axis, *others), *more = [each or (0, 0) for each in axes] or [(planner.line_axis or -1,)]
    if others or more or not axis or not group.fits or any(node.flattens for node in along):
        raise NoRouteError
    if any(axis not in node.inputs[0].varies for node in along if node.kind in _ALONG):
        raise NoRouteError
    return axis, ndim


def _lengths(fused: Fused, views: Mapping[Value, View], axis: int) -> dict[str, int]:
    """By symbol. An input's is as it lies now, since a slab may be shorter than what was traced."""
    members: dict[str, list[Value]] = defaultdict(list)
    symbols, found = lengths(fused.kernel.graph), {}
    for value, reference in fused.references.items():
        if reference in symbols:
            members[symbols[reference]].append(value)
    for symbol, values in members.items():
        traced = max((x.shape[axis] for x in values), key=lambda length: length != 1)
        given = [x for x in values if x in fused.inputs]
        short = [x for x in values if x.shape[axis] != traced]
        # Only a map broadcasts a line of length 1, and only an input can be read as if it had.
        read = {x for node in fused.nodes if node.kind != "map" for x in node.inputs}
        if any(x not in given or x in read for x in short):
            raise NoRouteError
        found[symbol] = next((views[x].shape[axis] for x in given if x not in short), traced)
    return found


def _readable(planner: Planner, view: View, shape: tuple[int, ...]) -> View:
    """A kernel may read place 0 of any line, even of an empty one."""
    if not view.layout.size:
        view = planner.constant(np.zeros((), dtypes.unsigned(view.dtype))).retyped(view.dtype)
    return view.seen_as(view.layout.broadcast(shape))


def _order(sources: Sequence[View], shape: Sequence[int], along: int) -> list[int]:
    """The axes from slowest to fastest, as the largest operand has them."""

    def held(view: View) -> int:
        return math.prod(size for size, step in zip(*view.layout[:2], strict=True) if step)

    guide = max(sources, key=held, default=None)
    order = guide.layout.order if guide else [*range(len(shape))]
    if guide is None or not guide.layout.strides[along]:  # all the lines count as outer ones
        return [*(axis for axis in order if axis != along), along]
    return order


class _Lines:
    """All of a call's lines, as those that lie outside their own axis and those inside it."""

    def __init__(
        self, shape: Sequence[int], order: Sequence[int], along: int, *, as_rows: bool = False
    ) -> None:
        at, self.order, self._as_rows = order.index(along), order, as_rows
        self._along, self._groups = along, (order[:at], order[at + 1 :])
        self.outer, self.inner = (math.prod(shape[x] for x in axes) for axes in self._groups)

    def strides(self, layout: Layout) -> tuple[int, ...] | None:
        """Over (outer, place, inner), if three can describe the layout."""
        found = []
        for axes in self._groups:
            own = layout.pick(axes)
            merged, *more = canonical.merged_axes([own, Layout.dense(own.shape, own.dtype)])
            if more:
                return None
            found.append(merged.strides[0])
        return found[0], layout.strides[self._along], found[1]

    def fitted(self, planner: Planner, view: View) -> View:
        """The view; or a copy, if it needs more strides or has gaps where a dense row is needed."""
        has_gaps = view.layout.strides[self._along] != 1 and view.shape[self._along] > 1
        if not view.layout.size or (self.strides(view.layout) and not (self._as_rows and has_gaps)):
            return view
        return copy(planner, view, Layout.dense(view.shape, view.dtype, self.order))
