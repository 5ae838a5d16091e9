"""A moving-window expression: a chain of window stages between a term and a result."""

from __future__ import annotations

from collections.abc import Sequence

from tvm import te

from .formula import symbol
from .instantiate import any_lane, instantiate
from .kernel import Cell, Kernel
from .stages import Stage, bodies, element_type, inputs, results, tagged
from .values import Expr, const, itemsize, nonzero, select, splat

RADIUS = symbol("radius")
"""At most n - 1."""


class Windows:
    def __init__(self, outputs: Sequence[te.Tensor]) -> None:
        self.x, (self.out,) = inputs(outputs)["x"], results(outputs)
        self.checks = [tensor for tensor in outputs if tensor.op.tag == "check"]
        self.stages = [Stage(tensor) for tensor in tagged(outputs, "window")]
        self.dtype, self.result = element_type(self.x), element_type(self.out)
        self.term_type = self.stages[0].dtypes[0]
        self.halo = 2 * len(self.stages) * RADIUS
        """How many more elements a tile reads than it writes."""

    def term(self, k: Kernel, value: Expr, index: int = 0) -> Expr:
        """What stage `index` reduces, from an element or from the previous stage's result."""
        source = self.stages[index - 1].tensors[0] if index else self.x
        return self.stages[index].source(k, {source: value})[0]

    def output(self, k: Kernel, value: Expr, position: Expr) -> Expr:
        place = (self.out.op.axis[1].var, position)
        return instantiate(k, bodies([self.out]), {self.stages[-1].tensors[0]: value}, [place])[0]


class Check:
    """Gathers the expression's check over the elements that a thread reads."""

    def __init__(self, k: Kernel, windows: Windows, lanes: int = 1) -> None:
        self._k, self._windows = k, windows
        self._failed = Cell(
            k, splat(const(0, f"int{8 * itemsize(windows.dtype) if lanes > 1 else 32}"), lanes)
        )

    def term(self, value: Expr) -> Expr:
        """The first stage's term of an element, which is checked on the way."""
        k, windows = self._k, self._windows
        for failed in instantiate(k, bodies(windows.checks), {windows.x: value}):
            ones = const(-1, self._failed.dtype)
            self._failed.set(self._failed.get() | select(failed, ones, 0))
        return windows.term(k, value)

    def report(self) -> None:
        if self._windows.checks:
            with self._k.when(any_lane(nonzero(self._failed.get()))):
                self._k.flag()
