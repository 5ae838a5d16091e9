"""Planning a graph: its kernels in turn, each by the rule for its kind."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from .._errors import KernelNotBuiltError
from ..language import dtypes
from ..language.graph import Iteration, Node, Value
from ..runtime.layout import Layout, View
from ..runtime.plan import Iterate
from . import boxes, fusion, histograms, lines, parts, reductions, scans, views, windows
from .fusion import Group
from .maps import assign, copy, mapped, zeros
from .planner import NoRouteError, Planner, too_many_steps

Views = Mapping[Value, View]

_RULES: dict[str, Callable[[Planner, Node, View, View | None], list[View]]] = {
    "reduce": reductions.plan,
    "scan": scans.plan,
    "window": windows.plan,
}


def plan(planner: Planner, outputs: Sequence[Value], known: Views, outs: Views) -> list[View]:
    """The outputs' views. A kernel writes an output to its view in `outs` where it can."""
    found = dict(known)
    whole = fusion.is_on_lines if planner.line_axis is None else fusion.is_in_kernel
    fusions = [whole, fusion.is_map_or_reduction, fusion.is_map]
    _plan_groups(planner, outputs, found, _traced_back(outs, known), fusions)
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
    planner: Planner,
    outputs: Sequence[Value],
    found: dict[Value, View],
    outs: Views,
    fusions: Sequence[fusion.Fuses],
) -> None:
    """By the first of the `fusions`. A group that no module serves is cut by the next."""
    (fuses, *simpler), boxed = fusions, set[Node]()
    for group in fusion.groups(outputs, found, fuses, as_one=fuses is fusion.is_in_kernel):
        node, *others = group.primitives
        is_view = all(each.kind == "view" for each in group.primitives)
        if node in boxed:
            continue
        if (
            not others
            and node.kind == "window"
            and (box := _box(planner, node, outputs, found, outs))
        ):
            boxed.update(box.windows)
        elif is_view and others:
            _plan_groups(planner, group.outputs, found, outs, simpler)
        elif group.is_elementwise and group.fits and not is_view:
            (output,), fused = group.outputs, fusion.kernel_of(group)
            sources = [found[x] for x in fused.inputs]
            found[output] = mapped(
                planner, fused.kernel, sources, outs.get(output), **fused.scalars
            )
        elif not others and node.kind in ("map", "gather", "taps", "rank", "recur"):
            found.update(zip(group.outputs, _alone(planner, group, found, outs), strict=True))
        elif others or _fuses_alone(planner, group, fuses):
            try:
                results = lines.plan(planner, group, found, outs)
                found.update(zip(group.outputs, results, strict=True))
                continue
            except NoRouteError:
                if planner.line_axis is None:
                    with suppress(NoRouteError, KernelNotBuiltError):
                        parts.plan(planner, group, found)
            except KernelNotBuiltError as missing:  # a bundle may hold the stages one by one
                _or_raise(
                    missing, partial(_plan_groups, planner, group.outputs, found, outs, simpler)
                )
                continue
            _plan_groups(planner, group.outputs, found, outs, simpler)
        else:
            sources = [found.get(x) or _literal(planner, x) for x in node.inputs]
            out = outs.get(node.outputs[0]) if len(node.outputs) == 1 else None
            found.update(zip(node.outputs, _plan_node(planner, node, sources, out), strict=True))


def _box(
    planner: Planner, first: Node, outputs: Sequence[Value], found: dict[Value, View], outs: Views
) -> boxes.Box | None:
    """The box that starts with that window, if one kernel has been planned for it."""
    box = boxes.starting_at(first, outputs, found)
    if box and (view := boxes.plan(planner, box, found[first.inputs[0]], outs.get(box.output))):
        found[box.output] = view
        return box
    return None


def _fuses_alone(planner: Planner, group: Group, fuses: fusion.Fuses) -> bool:
    """An iteration does; and on a GPU, where that is quicker along rows, a user's scan."""
    (node,) = group.primitives
    if node.kind == "scan" and fuses is fusion.is_in_kernel:
        planner.modules.foresee(fusion.kernel_of(group, planner.line_axis).kernel)
        return planner.backend.kind != "cpu"
    return node.op == "iterate" and fuses(node)


def _or_raise(first: KernelNotBuiltError, attempt: Callable[[], None]) -> None:
    try:
        attempt()
    except KernelNotBuiltError:
        raise first from None


def _alone(planner: Planner, group: Group, found: Views, outs: Views) -> list[View]:
    """A node that has no template, and cannot be cut further."""
    try:
        return lines.plan(planner, group, found, outs)
    except NoRouteError:
        if not group.fits:
            raise TypeError(
                "the step of tk.recur uses more lines or numbers than a kernel can take"
            ) from None
        raise too_many_steps(planner.backend, group.primitives[0]) from None


def _plan_node(planner: Planner, node: Node, sources: list[View], out: View | None) -> list[View]:
    if node.op == "table":
        return [table(planner, node)]
    if node.op == "iterate":
        return _iteration(planner, node, sources)
    if node.kind == "view":
        return [views.plan(planner, node, sources)]
    if node.kind == "count":
        return histograms.plan(planner, node, sources, out)
    return _RULES[node.kind](planner, node, sources[0], out)


def _literal(planner: Planner, value: Value) -> View:
    """A number in memory, for a step that takes no scalars."""
    return planner.constant(np.array(value.node.options["value"], dtypes.to_numpy(value.dtype)))


def _iteration(planner: Planner, node: Node, sources: Sequence[View]) -> list[View]:
    """A launch or more for each step."""
    loop: Iteration = node.options["loop"]
    starts, captured = sources[: len(node.outputs)], sources[len(node.outputs) :]
    ndim, guide = len(node.outputs[0].shape), max(sources, key=lambda view: view.layout.size)
    axis, order = node.axes[0] - ndim, guide.layout.order if len(guide.shape) == ndim else None

    def layout(length: int, dtype: str) -> Layout:
        return Layout.dense(views.lines_shape(sources, axis, length), dtype, order)

    first = [assign(planner, planner.empty(layout(x.shape[axis], x.dtype)), x) for x in starts]
    first.append(zeros(planner, layout(1, "bool")))
    second = [planner.empty(view.layout) for view in first]

    inner = planner.nested()
    states = [inner.given(view) for view in first]
    updates = [inner.given(view, is_input=False) for view in second]
    known = zip((*loop.states, *loop.captured), (*states, *map(inner.given, captured)), strict=True)
    plan_into(inner, loop.updates, dict(known), updates)
    body = inner.finish()
    action = Iterate(body, len(first), first[-1].layout.size, loop.max_iter)
    planner.add(action, [*first, *second, *captured, *planner.scratch_for(body)])
    return (second if loop.max_iter % 2 else first)[:-1]
