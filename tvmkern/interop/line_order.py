"""Whether the line that a user's kernel returns lies as its input does, so that coordinates fit."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from ..language.definition import Trace
from ..language.graph import Iteration, Node, Value, nodes_of
from .dimensions import Dimension, Dimensions, Fate


class _Course(NamedTuple):
    """How a line runs through the input's places. One that owes nothing to them has None."""

    start: int
    step: int
    """0 if it follows no order."""


_FORWARD, _SHUFFLED = _Course(0, 1), _Course(0, 0)
_Courses = dict[Value, _Course | None]


def of_outputs(trace: Trace, sizes: Mapping[Hashable, int], axis: int) -> list[Dimensions]:
    """`sizes` has the dimensions of the inputs, and `axis` is that of the lines among them."""
    line, length = [*sizes.items()][axis]
    along = axis % len(sizes) - len(sizes)
    # An array of one axis is only ever seen through "shared", and may hold anything.
    own = [x for x in trace.inputs if len(x.shape) == len(sizes) and x.shape[along] == length]
    courses: _Courses = {x: _FORWARD if x in own else None for x in trace.inputs}
    _follow(trace.outputs, courses, along, length)

    def dimensions(x: Value) -> Dimensions:
        if len(x.shape) < len(sizes):
            return tuple(Dimension(name, Fate.KEPT) for name in sizes if name != line)
        fits = along in x.varies and x.shape[along] == length and (courses[x] or _FORWARD).step > 0
        fate = Fate.KEPT if fits else Fate.CHANGED
        return tuple(Dimension(name, fate if name == line else Fate.KEPT) for name in sizes)

    return [dimensions(x) for x in trace.outputs]


def _follow(outputs: Sequence[Value], courses: _Courses, axis: int, n: int) -> None:
    """Add the courses of the outputs, and of all that leads to them."""
    for node in nodes_of(outputs, courses):
        inputs = [courses[x] for x in node.inputs]
        if node.op == "iterate":
            loop: Iteration = node.options["loop"]
            courses |= dict.fromkeys(loop.states) | dict(
                zip(loop.states[:-1], inputs, strict=False)
            )
            _follow(loop.updates, courses, axis, n)
            found = [courses[x] for x in loop.updates[:-1]]
        else:
            found = [_of_node(node, inputs, axis, n)] * len(node.outputs)
        for x, course in zip(node.outputs, found, strict=True):
            courses[x] = course if axis in x.varies else None


def _of_node(node: Node, inputs: Sequence[_Course | None], axis: int, n: int) -> _Course | None:
    if node.kind in ("count", "rank") or node.op == "positions":
        return _SHUFFLED
    if node.op in ("spread", "correlate"):
        return inputs[0]
    if node.op == "slice" and (source := inputs[0]):
        start, step = node.options["start"], node.options["step"]
        return _Course(source.start + start * source.step, source.step * step)
    if node.op == "take":  # a lookup lies as its index does, and a padded line as its source
        source, index = inputs
        if not source or (index and index.step):
            return index
        return source if node.outputs[0].shape[axis] > node.inputs[0].shape[axis] else _SHUFFLED
    if node.op == "concatenate":
        return _joined(inputs, [x.shape[axis] for x in node.inputs], n)
    # Where lines are combined, one that lies as the input does prevails.
    return max(filter(None, inputs), key=lambda each: (each.step > 0, -each.start), default=None)


def _joined(parts: Sequence[_Course | None], lengths: Sequence[int], n: int) -> _Course | None:
    first, second = (part if length else None for part, length in zip(parts, lengths, strict=True))
    if not (first and second):
        return first or second or _SHUFFLED
    if sum(lengths) == n and (second.start < first.start or first.step * second.step < 0):
        return _SHUFFLED  # as `np.roll` gives
    return first if lengths[0] >= lengths[1] else second
