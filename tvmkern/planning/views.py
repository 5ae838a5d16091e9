"""Planning the nodes that only see memory in another way."""

from __future__ import annotations

from ..language.graph import Node
from ..runtime.layout import Layout, View
from .maps import copy
from .planner import Planner


def plan(planner: Planner, node: Node, x: View, out: View | None) -> list[View]:
    (value,) = node.outputs
    match node.op:
        case "stored" | "bits":
            return [x.retyped(value.dtype)]
        case "slice":
            return [x.narrow(node.axes[0], node.options["start"], node.options["length"])]
        case "squeeze":
            kept = [axis for axis in range(len(x.shape)) if axis not in node.axes]
            return [x.seen_as(x.layout.pick(kept))]
        case "flatten":
            if not x.layout.is_c_contiguous:
                x = copy(planner, x, Layout.dense(x.shape, x.dtype))
            return [x.seen_as(Layout.dense(value.shape, x.dtype))]
    assert node.op == "interleaved"
    (step,) = x.layout.strides
    return [x.seen_as(Layout.of(value.shape, (node.options["channels"] * step, step), x.dtype))]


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
