"""Planning the windows down and across an image as one kernel, which reads it once."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import NamedTuple

from .._errors import KernelNotBuiltError
from ..language.graph import Node, Value, nodes_of
from ..language.kernel import Kernel
from ..runtime.layout import View
from .maps import as_lines
from .planner import NoRouteError, Planner

_CHAINS = {
    ("moving_min", "opening", "moving_max"): "box_opening",
    ("moving_max", "closing", "moving_min"): "box_closing",
    ("moving_min", "moving_min"): "box_min",
    ("moving_max", "moving_max"): "box_max",
}
_FEWEST_COLUMNS = 64
_LARGEST_RADIUS = {"cpu": 50, "gpu": 23}
"""Beyond it a CPU gains nothing over a launch for each pass, and a GPU's tile is mostly halo, so
the box's module need not be compiled."""


class Box(NamedTuple):
    op: str
    windows: Sequence[Node]
    """Down, across, and for an opening or closing down again."""

    @property
    def output(self) -> Value:
        return self.windows[-1].outputs[0]


def starting_at(first: Node, outputs: Sequence[Value], known: Container[Value]) -> Box | None:
    """The windows in between must have no other reader."""
    nodes, chain = nodes_of(outputs, known), [first]
    while len(chain) < 3 and chain[-1].outputs[0] not in outputs:
        following, *others = [x for x in nodes if chain[-1].outputs[0] in x.inputs]
        if others or following.kind != "window" or following.is_checked:
            break
        chain.append(following)
        if op := _CHAINS.get(tuple(node.op for node in chain)):
            down, across, *again = chain
            is_alike = all((x.axes, x.options) == (down.axes, down.options) for x in again)
            omits = {node.options["omit"] for node in chain}
            is_plain = omits == {False} or (omits == {True} and not again)
            return Box(op, chain) if is_alike and is_plain and down.axes != across.axes else None
    return None


def plan(planner: Planner, box: Box, x: View, out: View | None) -> View | None:
    """None, having added no step, if the windows must be planned one by one."""
    (down, across, *_), kernel = box.windows, Kernel(box.op, x.dtype, x.dtype)
    planner.modules.foresee(kernel)
    rows, columns = (x.shape[node.axes[0]] for node in (down, across))
    radii = {
        "radius": min(down.options["radius"], rows - 1),  # a slab may be shorter than the whole
        "column_radius": min(across.options["radius"], columns - 1),
    }
    layout = x.layout.compact()
    is_image = layout.strides[across.axes[0]] == 1 and layout.strides[down.axes[0]] == columns
    largest = _LARGEST_RADIUS["cpu" if planner.backend.kind == "cpu" else "gpu"]
    if not is_image or columns < _FEWEST_COLUMNS or max(radii.values()) > largest:
        return None
    trial = planner.nested()
    x, lines = as_lines(trial, x, down.axes)
    operands = [x, planner.output(layout, out, x)]
    try:
        run = planner.prepare(
            kernel, operands, **lines._asdict(), **radii, omit=down.options["omit"]
        )
    except (NoRouteError, KernelNotBuiltError):  # a bundle may hold only the single windows
        return None
    planner.take_over(trial)
    planner.add(run._replace(check=down if down.is_checked else None), operands)
    return operands[1]
