"""Learning which kernels a call launches, by planning it without any module."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from ._errors import DeviceError
from .language import dtypes
from .language.definition import Trace
from .language.graph import nodes_of
from .language.kernel import Kernel
from .planning import calls, graphs
from .planning.maps import conversion
from .planning.planner import Modules, NoRouteError, Planner, Strides
from .runtime.layout import Layout, View

_indivisible: set[Kernel] = set()
"""The kernels that the planner could not cut, each of which cost a round to learn."""


class _Survey(Modules):
    """Notes the kernels that a planner asks for, and says that some have no route."""

    def __init__(self, refuses: Callable[[Kernel], bool], kind: str = "cpu") -> None:
        """A CPU fuses whatever any device does."""
        device: Any = SimpleNamespace(kind=kind, name=kind, dtypes=dtypes.ALL, units=1)
        super().__init__(device)
        self._refuses = refuses
        self.asked: list[Kernel] = []
        self.foreseen: list[Kernel] = []

    def launches(
        self, kernel: Kernel, operands: Sequence[View], strides: Strides, given: Mapping[str, float]
    ) -> Any:
        self.asked.append(kernel)
        if self._refuses(kernel):
            raise NoRouteError

    def takes_strides(self, reduction: Kernel) -> bool:
        return False

    def foresee(self, *kernels: Kernel) -> None:
        self.foreseen += kernels

    def plan(self, trace: Trace) -> None:
        """Slabs only repeat the same kernels, and a huge example would have very many."""
        planner = Planner(self)
        planner.line_axis = trace.axis
        inputs = {x: planner.empty(Layout.dense(x.shape, x.dtype)) for x in trace.inputs}
        graphs.plan(planner, trace.outputs, inputs, {})


def first_choice(trace: Trace, kind: str = "cpu") -> list[Kernel]:
    """What it launches on dense arrays on that kind of device, if each module has a route."""
    survey = _Survey(lambda kernel: False, kind)
    survey.plan(trace)
    return list(dict.fromkeys(survey.asked))


def reachable(trace: Trace) -> set[Kernel]:
    """All that the graph may launch, whatever the layouts and the data, and wherever it is cut.

    That includes the copies, and the search for a NaN that a window has refused.
    """
    windows = (node for node in nodes_of(trace.outputs) if node.kind == "window" and node.can_fail)
    searched = filter(None, map(calls.searched_for_nan, windows))
    found = _at_every_level(trace)
    for value in searched:
        found |= _at_every_level(trace._replace(outputs=(value,)))
    types = {x.dtype for x in (*trace.inputs, *trace.outputs)}
    return found | copies(*types.union(*map(operand_types, found)))


def _at_every_level(trace: Trace) -> set[Kernel]:
    """Refusing each kernel of several stages leads the planner through all of its fallbacks. It
    gives up at one that it cannot cut, which the next round accepts."""
    indivisible = {*_indivisible}

    def refuses(kernel: Kernel) -> bool:
        return _has_stages(kernel) and kernel not in indivisible

    while True:
        survey = _Survey(refuses)
        try:
            survey.plan(trace)
        except DeviceError:
            if fresh := {*survey.asked[-1:]} - indivisible:
                indivisible |= fresh
                _indivisible.update(fresh)
                continue
        return {*survey.asked, *survey.foreseen}


def _has_stages(kernel: Kernel) -> bool:
    return kernel.family in ("line", "box") or any(each.parts for each in kernel.graph.primitives)


def operand_types(kernel: Kernel) -> set[str]:
    graph = kernel.graph
    read = {row.dtype for row in graph.rows if row.op == "input"}
    return read | {graph.dtype_of(each) for each in graph.outputs}


def copies(*types: str) -> set[Kernel]:
    """Odd layouts and `out=` are served by copying inputs and results."""
    return {conversion(dtype, dtype) for dtype in types}
