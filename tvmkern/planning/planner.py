"""The planner: it hands out views of memory that does not exist yet, and notes what to launch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np

from .._errors import DeviceError
from ..language.graph import Node
from ..language.kernel import Kernel
from ..runtime import loading
from ..runtime.backend import Backend
from ..runtime.context import Context, host_array, layout_of
from ..runtime.layout import Layout, View
from ..runtime.plan import LOOKING, Action, CheckTotal, LaunchPlan, RunModule
from ..runtime.streams import refuse_capture
from ..store.module import Launches, Module
from .memory import Allocation, Pending, assemble

Strides = Sequence[Sequence[int]]
"""For each operand of a kernel, the strides that its canonical problem names."""

_FIRST_ADDRESS, _SPACING = 1 << 64, 1 << 64
"""Made-up addresses lie beyond all real ones, and too far apart to meet."""
_CACHE_LINE = 64


class NoRouteError(Exception):
    """The module has no launches for this problem, so the caller must compose it from others."""


def too_many_steps(backend: Backend, node: Node) -> DeviceError:
    """The one reason why a node that cannot be cut further has no route."""
    return DeviceError(
        f"{backend} ({backend.name}) ends a kernel's loops after 65,535 steps, too few for "
        f"{node.op} on these lines; use another device"
    )


class CheckFailedError(Exception):
    """A kernel found what its node does not allow, such as a NaN; or a guess was wrong."""

    def __init__(self, node: Node | CheckTotal) -> None:
        self.node = node


def problem_for(
    module: Module,
    backend: Backend,
    operands: Sequence[View],
    strides: Strides,
    given: Mapping[str, float],
) -> dict[str, float]:
    """The canonical problem in full: the `given` symbols, and those that bear operands' names."""
    symbols = {"units": backend.units, "emulated": backend.is_software, **given}
    for name, view in zip(module.operands, operands, strict=True):
        symbols[f"{name}.skew"] = view.address & 15
    for name, steps in zip(module.operands, strides, strict=False):
        symbols |= {f"{name}.stride{axis}": step for axis, step in enumerate(steps)}
    return symbols


@lru_cache(maxsize=1024)
def _launches(module: Module, problem: tuple[tuple[str, float], ...], _: str) -> Launches | None:
    """A call that looks at its data is planned every time, and this would be half of the cost.

    0.0 and -0.0 are equal keys, so the floats come as text too.
    """
    return module.plan(dict(problem))


class Modules:
    """What a planner asks about a device's modules."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def launches(
        self, kernel: Kernel, operands: Sequence[View], strides: Strides, given: Mapping[str, float]
    ) -> Launches:
        """A missing module is compiled. Raises `NoRouteError`."""
        module, _ = loading.find(kernel, self.backend)
        problem = problem_for(module, self.backend, operands, strides, given)
        floats = repr([value for value in given.values() if isinstance(value, float)])
        if (launches := _launches(module, tuple(problem.items()), floats)) is None:
            raise NoRouteError
        return launches

    def takes_strides(self, reduction: Kernel) -> bool:
        return bool(loading.find(reduction, self.backend)[0].header.get("strided"))

    def foresee(self, *kernels: Kernel) -> None:
        """A rule's word that other data or other sizes would make it launch these."""


class Planner:
    """Without a context it is a dry run, in which whatever is read is zero."""

    def __init__(self, modules: Modules, context: Context | None = None) -> None:
        self.modules, self.backend, self._context = modules, modules.backend, context
        self.has_run = False
        """Whether it had to look at data, so that its steps do not suit another call."""
        self.may_guess = False
        """Whether a step may fail because the data is not as guessed, and the call start again."""
        self.line_axis: int | None = None
        """For a user's kernel, which is fused as a whole, that of its lines from the end."""
        self.is_alone = False
        """Whether its launches are for one thread of a CPU."""
        self.stays_fused = False
        """Whether it plans a slab of a fused fit, which fewer threads take if memory is short."""
        self._given: list[View] = []
        self._inputs: list[View] = []
        self._steps: list[Pending] = []
        self._addresses = count(_FIRST_ADDRESS, _SPACING)

    def nested(self) -> Planner:
        """For the body of a loop, or for steps that may not be wanted."""
        planner = Planner(self.modules)
        planner._addresses, planner.line_axis = self._addresses, self.line_axis
        planner.is_alone, planner.stays_fused = self.is_alone, self.stays_fused
        return planner

    # Memory

    def given(self, real: View, *, is_input: bool = True) -> View:
        """The next of the plan's operands."""
        view = self._view(Allocation(real.address, real.layout, real))
        self._given.append(view)
        self._inputs += [view] * is_input
        return view

    def empty(self, layout: Layout) -> View:
        """Uninitialised memory in a dense layout."""
        return self._view(Allocation(next(self._addresses), layout))

    def constant(self, data: np.ndarray[Any, Any]) -> View:
        """A C-contiguous table or scalar."""
        return self._view(Allocation(next(self._addresses), layout_of(data), data=data))

    def _view(self, memory: Allocation) -> View:
        return View(self.backend, memory.address, memory.layout, memory)

    def output(
        self, layout: Layout, out: View | None, *inputs: View, in_place: bool = False
    ) -> View:
        """Where to write a result: `out` itself if a kernel can, or else new memory.

        With `in_place`, an input may lie exactly under it. Otherwise no input of the call may,
        even if the kernel reads a copy of it: after an error, the caller's must be intact.
        """
        if out is None or out.layout != layout:
            return self.empty(layout)
        under = [x for x in (*inputs, *self._inputs) if out.overlaps(x)]
        return out if all(in_place and out.coincides(x) for x in under) else self.empty(layout)

    def is_own(self, view: View) -> bool:
        """Whether a view is all of some memory that `empty` gave, and so can become a result."""
        memory = view.owner
        if memory.real is not None:
            return (
                self.has_run and memory.address >= _FIRST_ADDRESS and view.layout == memory.layout
            )
        return memory.data is None and memory.is_filled_by(view) and view.layout.is_dense

    # Steps

    def prepare(
        self, kernel: Kernel, operands: Sequence[View], strides: Strides = (), **symbols: float
    ) -> RunModule:
        if self.is_alone:
            symbols["units"] = 1
        launches = self.modules.launches(kernel, operands, strides, symbols)
        return RunModule(kernel, launches, tuple(view.layout for view in operands))

    def add(self, action: Action, operands: Sequence[View], *, in_place: bool = False) -> None:
        self._steps.append(Pending(action, operands, in_place))

    def launch(
        self, kernel: Kernel, operands: Sequence[View], check: Node | None = None, **symbols: float
    ) -> None:
        """Run a module on its inputs and outputs. `check` is the node whose check it makes."""
        self.add(self.prepare(kernel, operands, (), **symbols)._replace(check=check), operands)

    def take_over(self, other: Planner) -> None:
        """Add the steps that a nested planner has made on this one's views."""
        self._steps += other._steps

    def finish(self, results: Sequence[View] = ()) -> LaunchPlan:
        """Its operands are the given views, and then the `results`, which are its own."""
        return assemble(self._steps, [*self._given, *results])

    def scratch_for(self, body: LaunchPlan, workers: int = 1) -> list[View]:
        """Several workers get equal shares of each, in whole cache lines."""
        shares = (size + -size % _CACHE_LINE if workers > 1 else size for size in body.scratch)
        return [self.empty(Layout.dense((workers * share,), "uint8")) for share in shares]

    # Looking at data

    def run(self, *wanted: View) -> list[View]:
        """Run the steps so far, and give real views for some of the planner's."""
        context, self.has_run = self._context, True
        assert context is not None
        for view in (*wanted, *(x for step in self._steps for x in step.operands)):
            if (memory := view.owner).real is None and memory.data is None:
                memory.real = context.empty(memory.layout)
                self._given.append(self._view(memory))
        if steps := self._steps:
            runner, self._steps = assemble(steps, self._given).bind(context), []
            if failed := runner([view.owner.real.address for view in self._given], context.stream):
                raise CheckFailedError(failed)
        return [_real(view) for view in wanted]

    def read(self, view: View) -> np.ndarray[Any, Any]:
        """A copy on the host of a dense view."""
        if self._context is not None:
            refuse_capture(self.backend, self._context.stream, *LOOKING)
            return self._context.read(*self.run(view))
        host: np.ndarray[Any, Any] = host_array(view.layout)
        host[...] = 0
        return host

    def upload(self, data: np.ndarray[Any, Any]) -> View:
        """A large table in memory of the planner's own, at once, so that the host may drop it."""
        view = self.empty(layout_of(data))
        if self._context is not None:
            self._context.write(self.run(view)[0], data)
        return view


def _real(view: View) -> View:
    real: View = view.owner.real
    address = real.address + view.address - view.owner.address
    return View(real.backend, address, view.layout, real.owner)


def check_out(out: Layout, shape: Sequence[int], dtype: str) -> None:
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
    if out.dtype != dtype:
        raise TypeError(f"out has dtype {out.dtype}, but the result has dtype {dtype}")
