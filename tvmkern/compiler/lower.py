"""A tensor expression, scheduled for a target and packed with its launch plan."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import tvm_ffi
from tvm import tirx

from ..expressions import compose
from ..expressions.scope import LONGEST_RUN
from ..language.kernel import Kernel
from ..schedules import forms, parameters
from ..schedules.builder import kernel as builder
from ..schedules.builder.formula import Table, most
from ..schedules.forms import stages
from ..schedules.forms.pointwise import is_elementwise
from ..schedules.fused.program import Program
from ..schedules.general import cpu as general_cpu
from ..schedules.general import gpu as general_gpu
from ..schedules.general.problems import Express
from ..schedules.ranks.radix import is_one_selection
from ..store.cache import Spec
from ..store.module import Module
from ..store.targets import Target


def compile_module(spec: Spec, *, templates: bool = True) -> bytes:
    """The file of a kernel's module."""
    kernel, target, tuned, origins = spec
    facts: dict[str, Any] = {"kernel": str(kernel), "tuned": origins}
    facts |= {"graph": kernel.text} if kernel.text else {}
    if templates and kernel.family == "line":
        return _compile_lines(kernel, target, tuned, facts)
    return compile_expression(expression(kernel), target, tuned, templates=templates, facts=facts)


def expression(kernel: Kernel) -> Express:
    return partial(compose.express, kernel.graph)


def compile_expression(
    express: Express,
    target: Target,
    tuned: parameters.Settings | None = None,
    *,
    templates: bool = True,
    facts: Mapping[str, Any] | None = None,
) -> bytes:
    """The file of a module for any tensor expression. `facts` go into its header.

    A template takes an expression whose whole form it has checked; the general schedule takes the
    rest, and without `templates` everything. The header's "family" names the canonical problem.
    """
    express, schedule = cache(express), _schedule(target)
    outputs, dialect = express(LONGEST_RUN), _dialect(target)
    if is_elementwise(outputs):
        family = "elementwise"
    else:
        family = (forms.claim(outputs) if templates else None) or "line"
    settings = parameters.settings(target.kind, family, tuned or {})
    if templates and family in schedule.FAMILIES:
        routes = schedule.FAMILIES[family](dialect, outputs, settings)
        if family == "elementwise":  # rows that are not aligned beat a thread for each element
            routes.insert(-1, general_gpu.dense_route(dialect, lambda _: outputs, settings))
    else:
        routes = _general(target, family, dialect, express, settings)
    results = stages.results(outputs)
    header = {
        "family": family,
        "operands": [*sorted(stages.inputs(outputs)), *(t.op.name for t in results)],
        "outputs": [stages.element_type(tensor) for tensor in results],
        "checked": len(results) < len(outputs),
        "settings": settings,
    }
    if family == "reduction":  # a release that reads only format 1 would pass no strides
        header |= {"strided": True, "format": 2}
    return _packed(target, dialect, routes, header | {**(facts or {})})


def _compile_lines(
    kernel: Kernel, target: Target, tuned: parameters.Settings, facts: Mapping[str, Any]
) -> bytes:
    """The general schedule takes part if no line need be kept, and the flag has one meaning."""
    graph, schedule = kernel.graph, _schedule(target)
    program, dialect = Program(graph, compose.row_by_row(graph)), _dialect(target)
    settings, general = parameters.settings(target.kind, "line", tuned), []
    needs_machine = program.kept or program.loops or program.is_piecewise or "rank" in program.kinds
    if not needs_machine and len(graph.checked) < 2:
        general = _general(target, "line", dialect, cache(expression(kernel)), settings)
    header = {
        "family": "line",
        "operands": [*graph.input_names().values(), *graph.output_names().values()],
        "outputs": [graph.dtype_of(each) for each in graph.outputs],
        "checked": bool(graph.checked),
        "settings": settings,
    }
    routes = schedule.fused.routes(dialect, program, settings, general)
    if is_one_selection(program):
        routes[:0] = schedule.radix.routes(dialect, program, settings["radix"])
    return _packed(target, dialect, routes, header | {**facts})


def _schedule(target: Target) -> Any:
    return importlib.import_module(f"..schedules.{target.kind}", __package__)


def _dialect(target: Target) -> Any:
    return _schedule(target).dialect(target.hardware.arch)


def _general(
    target: Target, family: str, dialect: Any, express: Express, settings: parameters.Settings
) -> list[builder.Route]:
    general = general_cpu if target.kind == "cpu" else general_gpu
    routes: list[builder.Route] = general.FAMILIES[family](
        dialect, lambda run: express(min(run, LONGEST_RUN)), settings
    )
    return routes


def _packed(
    target: Target, dialect: Any, routes: list[builder.Route], facts: Mapping[str, Any]
) -> bytes:
    backend, plan = importlib.import_module(f".{target.kind}", __package__), _Plan(dialect)
    described = [plan.describe(route) for route in routes]
    code, source, placement, more = backend.generate(plan.functions, dialect.target, target.arch)
    header = {
        "target": str(target),
        "scalars": plan.scalars,
        "tuned": {},
        "entries": {name: entry | placement[name] for name, entry in plan.entries.items()},
        "routes": described,
        "formulas": plan.formulas.rows,
        **more,
        **facts,
    }
    return Module.encode(header, code, source)


class _Plan:
    """Turns routes into data. Launches that differ only in their arguments share one entry."""

    def __init__(self, dialect: builder.Dialect) -> None:
        self._dialect = dialect
        self._names: dict[tvm_ffi.StructuralKey, str] = {}
        self.formulas = Table()
        self.functions: dict[str, tirx.PrimFunc] = {}
        self.entries: dict[str, dict[str, Any]] = {}
        self.scalars: dict[str, str] = {}

    def describe(self, route: builder.Route) -> dict[str, Any]:
        temporaries: dict[str, Any] = {}
        for k in route.launches:
            for name, size in k.temporaries.items():
                temporaries[name] = most(temporaries.get(name, 0), size)
        return {
            "regime": route.regime,
            "when": self.formulas.add(route.when),
            "temporaries": {name: self.formulas.add(size) for name, size in temporaries.items()},
            "launches": [self._launch(k) for k in route.launches],
        }

    def _launch(self, k: builder.KernelBuilder) -> dict[str, Any]:
        add, entry = self.formulas.add, self._entry(k)
        self.scalars |= k.scalars
        arguments = [[a.buffer, add(a.value)] if a.buffer else add(a.value) for a in k.arguments]
        return {
            "entry": entry,
            "tasks": add(k.tasks),
            "workers": add(k.workers),
            "arguments": arguments,
        }

    def _entry(self, k: builder.KernelBuilder) -> str:
        function = self._dialect.function(k)
        key = tvm_ffi.StructuralKey(function)
        if key not in self._names:
            name = self._names[key] = f"tk_{k.name}_{len(self._names)}"
            attributes = {"global_symbol": name, "target": self._dialect.target}
            self.functions[name] = function.with_attr(attributes)
            self.entries[name] = {"threads": k.threads, "vector": k.vector}
        return self._names[key]
