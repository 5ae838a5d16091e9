"""A moving-window expression: a chain of window stages between a term and a result."""

from __future__ import annotations

from collections.abc import Sequence

from tvm import te

from ..builder.formula import symbol
from ..builder.instantiate import any_lane, instantiate
from ..builder.kernel import Cell, KernelBuilder
from ..builder.values import Expr, const, equal, itemsize, nonzero, select, splat
from .stages import Stage, bodies, element_type, inputs, results, tagged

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
        self.gaps = tagged(outputs, "gap")
        """If there is such a stage, the second window leaves out the places that the first did."""

    def term(
        self, k: KernelBuilder, value: Expr, index: int = 0, is_gap: Expr | None = None
    ) -> Expr:
        """What stage `index` reduces, from an element or from the previous stage's result."""
        source = self.stages[index - 1].tensors[0] if index else self.x
        gaps = dict.fromkeys(self.gaps, const(False, "bool") if is_gap is None else is_gap)
        return self.stages[index].source(k, {source: value, **gaps})[0]

    def is_gap(self, k: KernelBuilder, first_term: Expr) -> Expr | None:
        """Whether the first stage leaves a place out; None if the expression does not ask."""
        return equal(first_term, self.stages[0].identity(k)[0]) if self.gaps else None

    def output(self, k: KernelBuilder, value: Expr, position: Expr) -> Expr:
        place = (self.out.op.axis[1].var, position)
        return instantiate(k, bodies([self.out]), {self.stages[-1].tensors[0]: value}, [place])[0]


class Check:
    """Gathers the expression's check over the elements that a thread reads."""

    def __init__(self, k: KernelBuilder, windows: Windows, lanes: int = 1) -> None:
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
