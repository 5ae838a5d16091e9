"""Planning a whole call, and running it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..language.definition import Trace
from ..language.graph import UNKNOWN, Node, Value, nodes_of
from ..runtime.context import KEPT_CONSTANT, BoundPlan, Context
from ..runtime.layout import Layout, View
from ..runtime.plan import CheckTotal
from . import graphs, slabs
from .histograms import numbers
from .maps import copy
from .planner import CheckFailedError, Modules, Planner, check_out


def plan_outputs(
    planner: Planner, trace: Trace, inputs: Sequence[View], out: View | None = None
) -> list[View]:
    """Add a call's steps. Gives the results, each in memory of its own; none if there is `out`."""
    known = {value: planner.given(view) for value, view in zip(trace.inputs, inputs, strict=True)}
    planner.line_axis = trace.axis
    if out is None:
        results: list[View] = []
        for view in slabs.plan(planner, trace.outputs, known, {}):
            is_free = planner.is_own(view) and all(view.owner is not x.owner for x in results)
            results.append(view if is_free else copy(planner, view))
            results[-1].owner.layout = results[-1].layout
        return results
    (value,), target = trace.outputs, planner.given(out, is_input=False)
    if UNKNOWN not in value.shape:
        check_out(out.layout, value.shape, value.dtype)
    (result,) = slabs.plan(planner, [value], known, {value: target})
    check_out(out.layout, result.shape, result.dtype)
    graphs.deliver(planner, result, target)
    return []


def run(
    context: Context,
    trace: Trace,
    inputs: Sequence[View],
    out: View | None = None,
    *,
    guess: bool = True,
) -> tuple[list[View], BoundPlan | None]:
    """A call's results, and its plan, unless that depended on the data or is too large to keep."""
    planner = Planner(Modules(context.backend), context)
    planner.may_guess = guess and out is None
    try:
        results = plan_outputs(planner, trace, inputs, out)
        if planner.has_run:
            return planner.run(*results), None
        plan = planner.finish(results)
        layouts = tuple(view.layout for view in results)
        scratch = tuple(Layout.dense((size,), "uint8") for size in plan.scratch)
        bound = BoundPlan(plan.bind(context), layouts, scratch, trace.assemble)
        results = launch(context, bound, inputs if out is None else [*inputs, out])
        return results, bound if plan.constant_bytes <= 2 * KEPT_CONSTANT else None
    except CheckFailedError as failure:
        node = failure.node
    if isinstance(node, CheckTotal):
        return run(context, trace, inputs, guess=False)
    error = _complaint(context, trace, inputs, node)
    error.args = (trace.citations.get(node, str)(str(error)),)
    raise error


def launch(context: Context, plan: BoundPlan, given: Sequence[View]) -> list[View]:
    """The results, from the inputs and any `out`. Raises `CheckFailedError`."""
    new = [context.empty(layout) for layout in plan.results + plan.scratch]
    if failed := plan.run([view.address for view in (*given, *new)], context.stream):
        raise CheckFailedError(failed)
    return new[: len(plan.results)]


def _complaint(context: Context, trace: Trace, inputs: Sequence[View], node: Node) -> Exception:
    """A kernel only tells that its check has failed. Finding where is the message's business."""
    if node.kind == "reduce":
        return all_nan(node.op)
    if node.op == "take":
        size = node.inputs[0].shape[node.axes[0]]
        return IndexError(f"a computed index is out of bounds for a line of {size} elements")
    if (source := searched_for_nan(node)) is None:
        return ValueError("a window inside an iteration met NaN or infinity")
    planner = Planner(Modules(context.backend), context)
    planner.line_axis = trace.axis
    known = {value: planner.given(view) for value, view in zip(trace.inputs, inputs, strict=True)}
    (view,) = graphs.plan(planner, [source], known, {})
    host = numbers(planner, view if view.layout.is_dense else copy(planner, view))
    index = np.unravel_index(np.argmin(np.isfinite(host)), host.shape)
    return not_finite(index, host[index])


def searched_for_nan(window: Node) -> Value | None:
    """What is computed again, to find the NaN that a window refused. None inside an iteration."""
    (source,) = window.inputs
    is_in_loop = any(each.op == "state" for each in nodes_of([source]))
    return None if is_in_loop else _unconverted(source)


def _unconverted(value: Value) -> Value:
    """Widening a float makes no NaN or infinity, so the search can do without that copy."""
    while value.node.op == "stored" or (value.node.op, value.dtype) == ("convert", "float32"):
        if value.node.inputs[0].dtype not in (value.dtype, "float16", "bfloat16"):
            break
        (value,) = value.node.inputs
    return value


def all_nan(op: str) -> ValueError:
    return ValueError(f"{op}: All-NaN slice encountered")


def not_finite(index: Sequence[Any], value: Any) -> ValueError:
    where = int(index[0]) if len(index) == 1 else tuple(map(int, index))
    error = ValueError(
        f"the input holds {value} at index {where}; "
        "pass nan_policy='propagate' or 'omit' to allow it"
    )
    error._culprit = index, value  # type: ignore[attr-defined]
    return error


def culprit_of(error: ValueError) -> tuple[Sequence[Any], Any] | None:
    """The index and the value that `not_finite` was given; None for any other error."""
    return getattr(error, "_culprit", None)


def moved_culprit(error: ValueError, index: Sequence[Any]) -> ValueError:
    """An error from `not_finite`, with another index in the same message."""
    old_index, value = error._culprit  # type: ignore[attr-defined]
    moved = not_finite(index, value)
    moved.args = (str(error).replace(str(not_finite(old_index, value)), str(moved)),)
    return moved
