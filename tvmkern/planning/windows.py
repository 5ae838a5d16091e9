"""Planning a moving window."""

from __future__ import annotations

from typing import Any

from ..language.graph import Node
from ..language.kernel import Kernel
from ..runtime.layout import View
from .maps import as_lines, mapped
from .planner import NoRouteError, Planner, too_many_steps


def plan(planner: Planner, node: Node, x: View, out: View | None) -> list[View]:
    (axis,), check = node.axes, node if node.is_checked else None
    x, lines = as_lines(planner, x, [axis])
    radius = min(node.options["radius"], lines.n - 1)  # a slab may be shorter than the whole
    symbols: dict[str, Any] = {**lines._asdict(), **node.options, "radius": radius}

    def slide(op: str, source: View, out: View | None, check: Node | None) -> View:
        kernel = Kernel(op, x.dtype, node.outputs[0].dtype)
        operands = [source, planner.output(x.layout.compact(kernel.result), out, source)]
        run = planner.prepare(kernel, operands, **symbols)._replace(check=check)
        # An attempt's check has to be read, which holds a GPU up unless one is read anyway.
        if node.attempt and (check or planner.backend.kind == "cpu"):
            run = planner.prepare(kernel, operands, **symbols | {**node.attempt})._replace(
                fallback=run
            )
        planner.add(run, operands)
        return operands[1]

    try:
        return [slide(node.op, x, out, check)]
    except NoRouteError:
        if not node.primitive.parts:
            raise too_many_steps(planner.backend, node) from None
    first, second = node.primitive.parts  # too long a window to fuse
    between = slide(first, x, None, check)
    if node.primitive.skips_nan:
        between = mapped(planner, Kernel("keep_gaps", x.dtype, x.dtype), [between, x], None)
    return [slide(second, between, out, None)]
