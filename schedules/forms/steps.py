"""Recognising a recurrence by its step: every operation, operand and constant of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...language.graph import Node, Value
from ...language.kernel import KernelGraph, Reference, Row
from ...language.tracer import Tracer


def operands_of(
    graph: KernelGraph, loop: Row, step: Callable[..., Sequence[Tracer]], operands: int, states: int
) -> list[Reference] | None:
    """If a loop's states become `step(*operands, states)` in float64, the rows of the operands."""
    before, after = loop.loop
    if len(before) != states:
        return None
    holes = [Node("state").give((1,), "float64") for _ in range(operands + states)]
    bound: dict[Value, Reference] = dict(zip(holes[operands:], before, strict=True))

    def matches(value: Value, at: Reference) -> bool:
        node, row = value.node, graph.rows[at[0]]
        if graph.dtype_of(at) != value.dtype:
            return False
        if value in holes:
            return bound.setdefault(value, at) == at
        if node.op == "constant":
            return row.op == node.op and float(row.detail) == node.options["value"]
        return row.op == node.op and all(map(matches, node.inputs, row.inputs))

    tracers = [*map(Tracer, holes)]
    updates = step(*tracers[:operands], tracers[operands:])
    if not all(matches(x.value, at) for x, at in zip(updates, after, strict=True)):
        return None
    found = [bound[each] for each in holes[:operands]]
    return found if all(at < before[0] for at in found) else None  # none may depend on a state
