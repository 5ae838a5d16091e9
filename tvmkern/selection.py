"""Choosing kernels by the operation and dtype names that users know.

Nothing lists what an operation launches. It is planned on small made-up arrays, with each choice
that its signature offers, and the kernels that the planner asks for are noted.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from types import SimpleNamespace
from typing import Any, get_args

from .interop import partial_results
from .language import dtypes
from .language.definition import ArrayType, Definition, Trace
from .language.functions import stored
from .language.kernel import Kernel
from .language.primitives import PRIMITIVES
from .language.tracer import Tracer
from .operations.operation import OPERATIONS, definition_of
from .operations.windows import Policy
from .planning import calls
from .planning.maps import conversion
from .planning.planner import Modules, NoRouteError, Planner, Strides
from .runtime.layout import Layout, View
from .runtime.metal import selfcheck
from .store.bundle import RETIRED, TELLTALES
from .store.targets import Target

_SHAPE = (6, 8)
_CHOICES: dict[tuple[str, str], Sequence[Mapping[str, Any]]] = {
    ("window", "int"): [{"window": 3}],
    ("window", "Sizes"): [{"window": 3}, {"window": (3, 3), "axis": (0, 1)}],
    ("nan_policy", "Policy"): [{"nan_policy": policy} for policy in get_args(Policy)],
    ("axis", "Axes"): [{}, {"axis": -1}],
    ("axis", "int | None"): [{}, {"axis": -1}],
}
"""For each kind of parameter, by its name and annotation, values that may lead to other kernels."""


def _is_divisible(kernel: Kernel) -> bool:
    """Whether the planner falls back on simpler kernels where its module has no route."""
    return kernel.family == "line" or any(each.parts for each in kernel.graph.primitives)


class _Survey(Modules):
    """Notes the kernels that a planner asks for, and has none of them."""

    def __init__(self, fuses: bool) -> None:
        super().__init__(SimpleNamespace(kind="cpu", dtypes=dtypes.ALL, units=1))  # type: ignore[arg-type]
        self._fuses = fuses
        """Whether to pretend that a module of several stages has a route for the problem."""
        self.launched: list[Kernel] = []
        self.foreseen: list[Kernel] = []

    def launches(
        self, kernel: Kernel, operands: Sequence[View], strides: Strides, given: Mapping[str, float]
    ) -> Any:
        if _is_divisible(kernel) and not self._fuses:
            raise NoRouteError
        self.launched.append(kernel)

    def foresee(self, *kernels: Kernel) -> None:
        self.foreseen += kernels


def select(ops: Sequence[str], types: Sequence[str], target: Target) -> list[Kernel]:
    """The kernels that those operations need on those dtypes. An empty list stands for all.

    A `dtype=` argument is provided for if it is among the dtypes too.
    """
    inner = {*PRIMITIVES, *RETIRED} - {*OPERATIONS}
    if unknown := [op for op in ops if op not in OPERATIONS and op not in inner]:
        raise ValueError(
            f"unknown operation {unknown[0]!r}; use one of {', '.join(sorted(OPERATIONS))}"
        )
    if unknown := [dtype for dtype in types if dtype not in dtypes.ALL]:
        raise ValueError(f"unknown dtype {unknown[0]!r}; use one of {', '.join(dtypes.ALL)}")
    chosen, needed = tuple(types or dtypes.ALL), set()
    for op in ops or OPERATIONS:
        if (op := RETIRED.get(op, op)) in inner:
            needed |= {k for k in select([], [], target) if k.op == op and k.dtype in chosen}
        else:
            needed.update(*(_needs(op, dtype, chosen, target.dtypes) for dtype in chosen))
    if not needed:
        raise ValueError(
            f"{target} has no kernel for {', '.join(ops) or 'any operation'} on {', '.join(types)}"
        )
    if target.kind == "metal":  # a Mac is not offered as a device until these have run
        needed.update(selfcheck.KERNELS)
    # Odd layouts and `out=` are served by copying inputs and results.
    needed |= {conversion(dtype, dtype) for kernel in needed for dtype in _operand_types(kernel)}
    return sorted(needed)


def successors(held: Sequence[Kernel], target: Target) -> list[Kernel]:
    """The kernels that serve, today, every call that those of a bundle served when it was built."""
    needed = {kernel for kernel in held if kernel.text or kernel.op in PRIMITIVES}
    # An opening alone does not show that a bundle was meant for `white_tophat`.
    for op in TELLTALES.keys() - {"white_tophat"}:
        if types := [kernel.dtype for kernel in held if kernel.op == TELLTALES[op]]:
            needed.update(select([op], types, target))
    return sorted(needed)


def main_kernels(op: str, dtype: str, options: Mapping[str, Any]) -> list[Kernel]:
    """Those that one plain call launches; none if the operation does not take the dtype."""
    survey = _surveyed(op, dtype, options, fuses=True)
    return list(dict.fromkeys(survey.launched)) if survey else []


def _operand_types(kernel: Kernel) -> set[str]:
    rows, outputs = kernel.graph
    return {row.dtype for at, row in enumerate(rows) if row.op == "input" or (at, 0) in outputs}


@cache
def _needs(op: str, dtype: str, results: Sequence[str], held: Sequence[str]) -> frozenset[Kernel]:
    """Of the calls that a target with the `held` dtypes can serve."""
    needed: set[Kernel] = set()
    for options in _calls(op, results):
        survey = _surveyed(op, dtype, options, fuses=True)
        if survey is None or not all(kernel.dtypes <= {*held} for kernel in survey.launched):
            continue
        needed.update(survey.launched, survey.foreseen)
        if any(map(_is_divisible, survey.launched)):
            divided = _surveyed(op, dtype, options, fuses=False)
            needed.update(divided.launched if divided else ())
    return frozenset(kernel for kernel in needed if kernel.dtypes <= {*held})


def _calls(op: str, results: Sequence[str]) -> Iterator[dict[str, Any]]:
    parameters = inspect.signature(OPERATIONS[op]).parameters
    choices = [_CHOICES.get((name, each.annotation), [{}]) for name, each in parameters.items()]
    if "dtype" in parameters:
        choices.append([{}, *({"dtype": result} for result in results)])
    for chosen in product(*choices):
        yield {name: value for part in chosen for name, value in part.items()}


def _surveyed(op: str, dtype: str, options: Mapping[str, Any], fuses: bool) -> _Survey | None:
    definition = definition_of(OPERATIONS[op])
    assert definition is not None
    survey, layout = _Survey(fuses), Layout.dense(_SHAPE, dtype)
    with suppress(TypeError):  # it does not take the dtype
        trace, planner = _trace(definition, dtype, options), Planner(survey)
        calls.plan_outputs(planner, trace, [planner.empty(layout) for _ in trace.inputs])
        survey.foresee(*partial_results.kernels(trace))  # for Dask
        return survey
    return None


def _trace(definition: Definition, dtype: str, options: Mapping[str, Any]) -> Trace:
    """With what the result's own properties may compute later, such as a `Stats`' range."""
    trace = definition.trace(dict.fromkeys(definition.operands, ArrayType(_SHAPE, dtype)), options)
    later = trace.derive(*(stored(Tracer(value)) for value in trace.outputs))
    return trace._replace(outputs=(*trace.outputs, *(each.value for each in later)))
