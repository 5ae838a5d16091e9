"""Planning a graph: its kernels in turn, each by the rule for its kind."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ..language.graph import Iteration, Node, Value
from ..runtime.layout import Layout, View
from ..runtime.plan import Iterate
from . import histograms, lines, reductions, scans, views, windows
from .fusion import Group, groups, kernel_of
from .maps import assign, copy, mapped, zeros
from .planner import NoRouteError, Planner

Views = Mapping[Value, View]

_RULES: dict[str, Callable[[Planner, Node, View, View | None], list[View]]] = {
    "reduce": reductions.plan,
    "scan": scans.plan,
    "window": windows.plan,
    "count": histograms.plan,
    "view": views.plan,
}


def plan(planner: Planner, outputs: Sequence[Value], known: Views, outs: Views) -> list[View]:
    """The outputs' views. A kernel writes an output to its view in `outs` where it can."""
    found = dict(known)
    _plan_groups(planner, groups(outputs, known), found, _traced_back(outs, known))
    return [found[value] for value in outputs]


def plan_into(
    planner: Planner, outputs: Sequence[Value], known: Views, outs: Sequence[View]
) -> None:
    results = plan(planner, outputs, known, dict(zip(outputs, outs, strict=True)))
    for result, out in zip(results, outs, strict=True):
        deliver(planner, result, out)


def deliver(planner: Planner, result: View, out: View) -> None:
    """Copy a result to `out`, unless it was written there."""
    if result.owner is out.owner:
        return
    assign(planner, out, copy(planner, result) if result.overlaps(out) else result)


def table(planner: Planner, node: Node) -> View:
    (value,) = node.outputs
    view = planner.constant(node.options["data"]).retyped(value.dtype)
    return view.seen_as(view.layout.broadcast(value.shape))


def _traced_back(outs: Views, known: Views) -> Views:
    """Where each kernel must write for the views of its result to be `outs`."""
    found = {}
    for value, out in outs.items():
        while value not in known and value.node.kind == "view":
            if (source := views.source_of(value.node, out)) is None:
                break
            value, out = value.node.inputs[0], source
        found[value] = out
    return found


def _plan_groups(
    planner: Planner, kernels: Sequence[Group], found: dict[Value, View], outs: Views
) -> None:
    for group in kernels:
        node, *others = group.primitives
        if all(each.kind == "map" for each in group.primitives):
            (output,), (kernel, inputs, scalars) = group.outputs, kernel_of(group)
            sources = [found[x] for x in inputs]
            found[output] = mapped(planner, kernel, sources, outs.get(output), **scalars)
        elif others:
            try:
                results = lines.plan(planner, group, found, outs)
                found.update(zip(group.outputs, results, strict=True))
            except NoRouteError:
                _plan_groups(planner, groups(group.outputs, found, ["map"]), found, outs)
        else:
            sources = [found[x] for x in node.inputs]
            out = outs.get(node.outputs[0]) if len(node.outputs) == 1 else None
            found.update(zip(node.outputs, _plan_node(planner, node, sources, out), strict=True))


def _plan_node(planner: Planner, node: Node, sources: list[View], out: View | None) -> list[View]:
    if node.op == "table":
        return [table(planner, node)]
    if node.op == "iterate":
        return [_iteration(planner, node.options["loop"], *sources)]
    return _RULES[node.kind](planner, node, sources[0], out)


def _iteration(planner: Planner, loop: Iteration, start: View, *captured: View) -> View:
    state, (_, done) = copy(planner, start), loop.states
    from_end = enumerate(state.shape, -len(state.shape))
    sizes = [size if axis in done.varies else 1 for axis, size in from_end]
    first = [state, zeros(planner, Layout.dense(sizes, "bool", state.layout.order))]
    second = [planner.empty(view.layout) for view in first]

    inner = planner.nested()
    states = [inner.given(view) for view in first]
    updates = [inner.given(view, is_input=False) for view in second]
    known = zip((*loop.states, *loop.captured), (*states, *map(inner.given, captured)), strict=True)
    plan_into(inner, loop.updates, dict(known), updates)
    body = inner.finish()
    action = Iterate(body, len(first), first[-1].layout.size, loop.max_iter)
    planner.add(action, [*first, *second, *captured, *planner.scratch_for(body)])
    return (second if loop.max_iter % 2 else first)[0]
