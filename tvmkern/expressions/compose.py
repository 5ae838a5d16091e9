"""A graph as one tensor expression."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tvm import te, tirx

from ..language.kernel import LINE, KernelGraph, Reference, Row
from ..language.primitives import PRIMITIVES
from . import histograms, maps, morphology, reductions, scans
from .scalars import Expr, cast, is_float, working
from .scope import LONGEST_RUN, Outputs, Scope

_FILES = {"reduce": reductions, "scan": scans, "window": morphology, "count": histograms}


def express(graph: KernelGraph, run: int = LONGEST_RUN) -> Outputs:
    """The graph's outputs, then every check. `run` is the length of its reductions' runs."""
    if not 1 <= run <= LONGEST_RUN:
        raise ValueError(f"a run has 1 to {LONGEST_RUN} elements, not {run}")
    outer, n, inner = (te.var(name, "int64") for name in ("outer", "n", "inner"))
    inputs, several = graph.input_names(), len(graph.outputs) > 1
    outputs = {each: f"out{i}" if several else "out" for i, each in enumerate(graph.outputs)}
    values: dict[Reference, Any] = {}
    scalars: dict[str, Expr] = {}
    checks: Outputs = []
    for at, row in enumerate(graph.rows):
        count = len(PRIMITIVES[row.op].results) if row.op in PRIMITIVES else 1
        names = [outputs.get((at, i), f"{row.op}{at}_{i}") for i in range(count)]
        scope = Scope(row.dtype, names, run, graph.scalar_suffix(at), scalars)
        if row.op == "input":
            length = n if row.detail == LINE else tirx.const(1, "int64")
            found = [te.placeholder([outer, length, inner], row.dtype, inputs[at])]
        else:
            found = _applied(row, at, [values[each] for each in row.inputs], scope)
        values |= {(at, i): each for i, each in enumerate(found[:count])}
        checks += found[count:]
    return [*(values[each] for each in graph.outputs), *checks]


def _applied(row: Row, at: int, inputs: Sequence[Any], scope: Scope) -> list[Any]:
    """Tensors; or plain expressions, for what is the same everywhere."""
    held = row.dtype if row.dtype == "bool" else working(row.dtype)
    if row.op == "scalar":
        name = f"value{at}"
        return [cast(row.dtype, scope.scalars.setdefault(name, te.var(name, held)))]
    if row.op == "constant":
        number = float(row.detail) if is_float(row.dtype) else int(row.detail)
        return [cast(row.dtype, tirx.const(number, held))]
    kind = PRIMITIVES[row.op].kind
    if kind == "map":
        return [mapped(getattr(maps, row.op), inputs, scope)]
    return getattr(_FILES[kind], row.op)(*inputs, scope)  # type: ignore[no-any-return]


def mapped(function: Callable[..., Expr], inputs: Sequence[Any], scope: Scope) -> Any:
    """`function` of corresponding elements. A line's one value meets each of its elements."""
    tensors = [each for each in inputs if isinstance(each, te.Tensor)]
    lines = [each for each in tensors if not isinstance(each.shape[1], tirx.IntImm)]

    def element(each: Any, o: Expr, j: Expr, c: Expr) -> Expr:
        if not isinstance(each, te.Tensor):
            return each
        return each(o, tirx.const(0, "int64") if isinstance(each.shape[1], tirx.IntImm) else j, c)

    def body(o: Expr, j: Expr, c: Expr) -> Expr:
        elements = (element(each, o, j, c) for each in inputs)
        return cast(scope.result, function(*elements, result=scope.result))

    if not tensors:
        return body(None, None, None)
    return te.compute((lines or tensors)[0].shape, body, scope.names[0], "map")
