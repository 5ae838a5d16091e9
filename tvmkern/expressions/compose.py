"""A graph as one tensor expression, or as one for each of its rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tvm import te, tirx

from ..language.kernel import Kernel, KernelGraph, Reference, Row
from ..language.lengths import lengths
from ..language.primitives import PRIMITIVES
from . import histograms, maps, morphology, places, ranks, reductions, scans
from .scalars import Expr, cast, is_float, working
from .scope import LONGEST_RUN, Outputs, Scope

_FILES = {"reduce": reductions, "scan": scans, "window": morphology, "count": histograms}


class _Tensors:
    """The shapes and scalars that all the rows of one graph share."""

    def __init__(self, graph: KernelGraph, run: int) -> None:
        if not 1 <= run <= LONGEST_RUN:
            raise ValueError(f"a run has 1 to {LONGEST_RUN} elements, not {run}")
        self._graph, self._run, self._lengths = graph, run, lengths(graph)
        names = ("outer", "inner", *self._lengths.values())
        self._sizes = {name: te.var(name, "int64") for name in names}
        self._scalars: dict[str, Expr] = {}

    def shape(self, of: Reference) -> list[Expr]:
        name = self._lengths.get(of)
        length = self._sizes[name] if name else tirx.const(1, "int64")
        return [self._sizes["outer"], length, self._sizes["inner"]]

    def placeholder(self, of: Reference, name: str) -> te.Tensor:
        return te.placeholder(self.shape(of), self._graph.dtype_of(of), name)

    def applied(self, at: int, inputs: Sequence[Any], names: Sequence[str]) -> list[Any]:
        """Tensors; or plain expressions, for what is the same everywhere."""
        row, suffix = self._graph.rows[at], self._graph.scalar_suffix(at)
        shape = self.shape((at, 0))
        scope = Scope(row.dtype, names, self._run, suffix, self._scalars, shape, row.detail)
        return _applied(row, at, inputs, scope)


def express(graph: KernelGraph, run: int = LONGEST_RUN) -> Outputs:
    """The outputs of a graph without loops, then its checks. Its reductions' runs are that long."""
    tensors, inputs, outputs = _Tensors(graph, run), graph.input_names(), graph.output_names()
    values: dict[Reference, Any] = {}
    checks: Outputs = []
    for at, row in enumerate(graph.rows):
        count = len(PRIMITIVES[row.op].results) if row.op in PRIMITIVES else 1
        names = [outputs.get((at, i), f"{row.op}{at}_{i}") for i in range(count)]
        if row.op == "input":
            found = [tensors.placeholder((at, 0), inputs[at])]
        else:
            found = tensors.applied(at, [values[each] for each in row.inputs], names)
        values |= {(at, i): each for i, each in enumerate(found[:count])}
        checks += [] if row.is_unchecked else found[count:]
    return [*(values[each] for each in graph.outputs), *checks]


def row_by_row(graph: KernelGraph) -> dict[int, tuple[Outputs, Outputs]]:
    """For each primitive and literal, placeholders for its operands and its expression of those.

    A reduction, scan or window is expressed as its own kernel is, with that one's names. A map
    sees its constants as such.
    """
    tensors = _Tensors(graph, LONGEST_RUN)
    found: dict[int, tuple[Outputs, Outputs]] = {}
    for at, row in enumerate(graph.rows):
        if row.kind in _FILES:
            alone = Kernel(row.op, graph.dtype_of(row.inputs[0]), row.dtype)
            found[at] = [], express(alone.graph)
        elif row.op in PRIMITIVES or row.kind in ("scalar", "constant"):
            operands = [tensors.placeholder(each, f"x{i}") for i, each in enumerate(row.inputs)]
            given = [
                found[source][1][0] if graph.rows[source].op == "constant" else operand
                for (source, _), operand in zip(row.inputs, operands, strict=True)
            ]
            found[at] = operands, tensors.applied(at, given, ["out", "out1"])
    return found


def _applied(row: Row, at: int, inputs: Sequence[Any], scope: Scope) -> list[Any]:
    held = row.dtype if row.dtype == "bool" else working(row.dtype)
    if row.op == "scalar":
        name = f"value{at}"
        return [cast(row.dtype, scope.scalars.setdefault(name, te.var(name, held)))]
    if row.op == "constant":
        number = float(row.detail) if is_float(row.dtype) else int(row.detail)
        return [cast(row.dtype, tirx.const(number, held))]
    if row.kind == "map":
        return [mapped(getattr(maps, row.op), inputs, scope)]
    if row.kind == "count":
        return getattr(histograms, row.op)(inputs[0], scope, *inputs[1:])  # type: ignore[no-any-return]
    file = ranks if row.kind == "rank" else _FILES.get(row.kind, places)
    return getattr(file, row.op)(*inputs, scope)  # type: ignore[no-any-return]


def mapped(function: Callable[..., Expr], inputs: Sequence[Any], scope: Scope) -> Any:
    """`function` of corresponding elements. A line's one value meets each of its elements."""

    def body(o: Expr, j: Expr, c: Expr) -> Expr:
        elements = (places.element(each, o, j, c) for each in inputs)
        return cast(scope.result, function(*elements, result=scope.result))

    is_stored = scope.names[0].startswith("out")
    if not (is_stored or any(isinstance(each, te.Tensor) for each in inputs)):
        return body(None, None, None)
    return te.compute(scope.shape, body, scope.names[0], "map")
