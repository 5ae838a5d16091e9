"""Which of its inputs' dimensions each array in a graph has, and which of its own are new."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from ..language.definition import Trace
from ..language.graph import LOOPS, Node, Value, nodes_of


class Fate(IntEnum):
    """Where arrays are broadcast together, the highest prevails."""

    UNNAMED = 0
    ASSUMED = 1
    """A table's axis, which has the place and the length of an input's dimension."""
    NEW = 2
    CHANGED = 3
    """An input's dimension, reduced or cut short."""
    KEPT = 4


class Dimension(NamedTuple):
    name: Hashable
    fate: Fate

    @property
    def is_whole(self) -> bool:
        """Whether it is all of an input's dimension, so that the coordinates fit."""
        return self.fate in (Fate.KEPT, Fate.ASSUMED)

    @property
    def is_new(self) -> bool:
        return self.fate in (Fate.NEW, Fate.UNNAMED)


Dimensions = tuple[Dimension, ...]
_UNNAMED = Dimension("dim", Fate.UNNAMED)


def of_outputs(trace: Trace, sizes: Mapping[Hashable, int]) -> list[Dimensions]:
    """`sizes` has the dimensions of the inputs, once those are broadcast together."""
    # A filter or a fit may pad its lines or turn them round, but gives them back as they lay.
    is_on_lines = any(x.kind in ("taps", *LOOPS) for x in nodes_of(trace.outputs))
    if is_on_lines and all(x.shape == (*sizes.values(),) for x in trace.outputs):
        return [tuple(Dimension(name, Fate.KEPT) for name in sizes)] * len(trace.outputs)
    found: dict[Value, Dimensions] = {}
    for node in nodes_of(trace.outputs):
        if node.inputs:
            dimensions = _of_node(node, [found[x] for x in node.inputs])
        else:
            dimensions = [_of_source(node, sizes)]
        found.update(zip(node.outputs, dimensions, strict=False))
    return [found[value] for value in trace.outputs]


def _of_source(node: Node, sizes: Mapping[Hashable, int]) -> Dimensions:
    """Inputs and tables lie along the last dimensions, as in broadcasting."""
    shape, fate = node.outputs[0].shape, Fate.KEPT if node.op == "input" else Fate.ASSUMED
    fitting = [
        Dimension(name, fate) if length == size else _UNNAMED
        for length, (name, size) in zip(reversed(shape), reversed([*sizes.items()]), strict=False)
    ]
    return (_UNNAMED,) * (len(shape) - len(fitting)) + (*reversed(fitting),)


def _of_node(node: Node, inputs: Sequence[Dimensions]) -> list[Dimensions]:
    first, shape = inputs[0], node.outputs[0].shape
    others = tuple(each for axis, each in enumerate(first) if axis not in node.axes)
    if node.kind == "map":
        return [_broadcast(shape, node.inputs, inputs)]
    if node.kind == "count":
        return [(*others, *_new("bin")), _new("bin_edge")]
    changed = tuple(
        each._replace(fate=Fate.CHANGED) if axis in node.axes and each.is_whole else each
        for axis, each in enumerate(first)
    )
    if node.kind in ("reduce", "rank") or node.op in ("slice", "joined"):
        return [changed] * len(node.outputs)
    if node.op == "leading":
        return [(*_new(node.options.get("name", "dim")), *changed)]
    if node.op == "iterate":
        return [first if x.shape == node.inputs[0].shape else changed for x in node.outputs]
    if node.op == "squeeze":
        return [others]
    if node.op == "interleaved":
        return [_new("pixel", "channel")]
    return [first if shape == node.inputs[0].shape else _new("flat")]


def _new(*names: str) -> Dimensions:
    return tuple(Dimension(name, Fate.NEW) for name in names)


def _broadcast(
    shape: Sequence[int], values: Sequence[Value], inputs: Sequence[Dimensions]
) -> Dimensions:
    def along(axis: int) -> Dimension:
        spanning = [
            dimensions[axis]
            for x, dimensions in zip(values, inputs, strict=True)
            if len(x.shape) >= -axis and x.shape[axis] == shape[axis]
        ]
        return max(spanning, key=lambda each: each.fate)

    return tuple(map(along, range(-len(shape), 0)))
