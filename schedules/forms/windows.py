"""A moving-window expression: a chain of window stages between a term and a result.

The form, with the scalar `radius`:

    window[o, j, c]  reduces a function of x over max(j - radius, 0) to min(j + radius, n - 1)
    window[o, j, c]  optionally a second, of a function of the first
    gap[o, j, c]     optionally, whether the first one's term at j is its identity; the second
                     then reduces Select(gap, its own identity, the first)
    out[o, j, c]     a function of the last window, of j and of n
    check[o, j, c]   any number of conditions on x[o, j, c] that are false for a zero
"""

from __future__ import annotations

from collections.abc import Sequence

from tvm import te, tirx

from ..builder.formula import symbol
from ..builder.instantiate import any_lane, instantiate
from ..builder.kernel import Cell, KernelBuilder
from ..builder.nodes import call_name, is_load, operands, same, substituted
from ..builder.values import Expr, const, equal, itemsize, larger, nonzero, select, smaller, splat
from .matching import Matcher, axes, require
from .stages import ReduceStage, bodies, element_type, sources, tagged

RADIUS = symbol("radius")
"""At most n - 1."""


class Windows:
    def __init__(self, outputs: Sequence[te.Tensor]) -> None:
        match = self._match = Matcher(outputs)
        require([tensor.op.name for tensor in match.results] == ["out"], "the one result is out")
        self.x, (self.out,), self.checks = match.x, match.results, match.checks
        self.stages = [match.reduction(each, self.x.shape) for each in tagged(outputs, "window")]
        require(len(self.stages) in (1, 2), "there are one or two windows")
        self.dtype, self.result = element_type(self.x), element_type(self.out)
        self.term_type = self.stages[0].dtypes[0]
        self.halo = 2 * len(self.stages) * RADIUS
        """How many more elements a tile reads than it writes."""
        self.gaps = tagged(outputs, "gap")
        """If there is such a stage, the second window leaves out the places that the first did."""
        self.ends = self._ends(outputs)
        """For each stage, the tensor in which the next one finds its results."""
        self._check_types()
        self._check_windows()
        self._check_outputs()

    def _ends(self, outputs: Sequence[te.Tensor]) -> list[te.Tensor]:
        return [stage.tensor for stage in self.stages]

    def _check_types(self) -> None:
        require("bool" not in (self.dtype, self.result), "elements and results are numbers")
        for stage in self.stages:
            require(stage.dtypes == [self.term_type], "windows share one type")
            require(stage.is_idempotent or len(self.stages) == 1, "only extremes are chained")
            # A GPU combines narrow terms in wider registers.
            is_plain = stage.is_min or stage.is_max
            require(is_plain or itemsize(self.term_type) >= 4, "narrow terms are only compared")

    def _check_windows(self) -> None:
        first = self.stages[0]
        self._match.reads(first.sources, {self.x: self._place(first)})
        for second in self.stages[1:]:
            places = dict.fromkeys([self.ends[0], *self.gaps], self._place(second))
            self._match.reads(second.sources, places)
        for gap in self.gaps:
            require(len(self.stages) == 2, "a gap lies between two windows")
            own, second = self._match.map(gap, self.x.shape), self.stages[1]
            is_left_out = tirx.EQ(first.sources[0], first.combiner.identity_element[0])
            found = substituted(bodies([gap])[0], own, self._place(first))
            require(same(found, is_left_out), "a gap is a term that the first window leaves out")
            place, (nothing,) = self._place(second), second.combiner.identity_element
            term = tirx.Select(gap(*place), nothing, first.tensor(*place))
            require(same(second.sources, [term]), "the second window leaves out the gaps")

    def _place(self, stage: ReduceStage) -> tuple[Expr, Expr, Expr]:
        """Require a centred, clipped window. Gives the indices of the term that it takes in."""
        o, j, c = axes(stage.tensor)
        return o, self._along(stage, j, self._match.n, "radius"), c

    def _along(self, stage: ReduceStage, centre: Expr, length: Expr, scalar: str) -> Expr:
        self._match.scalar(radius := radius_in(stage.extent), scalar, "int64")
        first, last = larger(centre - radius, 0), smaller(centre + radius, length - 1)
        require(same(stage.extent, last - first + 1), "a window is centred and clipped")
        return first + stage.index

    def _check_outputs(self) -> None:
        match = self._match
        o, j, c = match.map(self.out, self.x.shape)
        match.reads(bodies([self.out]), {self.ends[-1]: (o, j, c)}, [j, match.n])
        for check in self.checks:
            match.reads(bodies([check]), {self.x: match.map(check, self.x.shape)})
            # A GPU's tile holds zeros where it overhangs the array, and checks those too.
            require(_at_zero(bodies([check])[0], self.x) is False, "a check passes a zero")

    @property
    def is_plain_extreme(self) -> bool:
        """Whether it only takes minima and maxima of the elements as they are stored."""
        chain = [self.x, *self.ends]
        terms = [*(stage.sources[0] for stage in self.stages), *bodies([self.out])]
        is_plain = all(stage.is_min or stage.is_max for stage in self.stages)
        return is_plain and all(map(is_load, terms, chain)) and not self.checks

    def term(
        self, k: KernelBuilder, value: Expr, index: int = 0, is_gap: Expr | None = None
    ) -> Expr:
        """What stage `index` reduces, from an element or from the previous stage's result."""
        source = self.ends[index - 1] if index else self.x
        gaps = dict.fromkeys(self.gaps, const(False, "bool") if is_gap is None else is_gap)
        return sources(k, [self.stages[index]], {source: value, **gaps})[0]

    def is_gap(self, k: KernelBuilder, first_term: Expr) -> Expr | None:
        """Whether the first stage leaves a place out; None if the expression does not ask."""
        return equal(first_term, self.stages[0].identity(k)[0]) if self.gaps else None

    def output(self, k: KernelBuilder, value: Expr, position: Expr) -> Expr:
        place = (self.out.op.axis[1].var, position)
        loads = {self.ends[-1]: value}
        return instantiate(k, bodies([self.out]), loads, [place], stages=[self.out])[0]


def radius_in(extent: Expr) -> Expr | None:
    """What stands where the radius does in `min(j + radius, ...) - ... + 1`."""
    for kind in (tirx.Add, tirx.Sub, tirx.Min):
        if not isinstance(extent, kind):
            return None
        extent = extent.a
    return extent.b if isinstance(extent, tirx.Add) else None


def _at_zero(condition: Expr, x: te.Tensor) -> bool | None:
    """A condition's value for an element of 0, or None where that is not plain to see."""

    def is_zero(node: Expr) -> bool:
        keeps_zero = (
            isinstance(node, tirx.Cast | tirx.BitwiseAnd) or call_name(node) == "reinterpret"
        )
        return is_zero(operands(node)[0]) if keeps_zero else is_load(node, x)

    def is_positive(node: Expr) -> bool:
        return isinstance(node, tirx.IntImm | tirx.FloatImm) and node.value > 0

    if isinstance(condition, tirx.Not | tirx.BitwiseNot):
        opposite = _at_zero(condition.a, x)
        return None if opposite is None else not opposite
    if isinstance(condition, tirx.And | tirx.BitwiseAnd):
        return False if False in (_at_zero(each, x) for each in operands(condition)) else None
    if isinstance(condition, tirx.LT) and is_zero(condition.a):
        return True if is_positive(condition.b) else None
    if isinstance(condition, tirx.GT) and is_zero(condition.a):
        limit = condition.b
        is_magnitude = isinstance(limit, tirx.BitwiseAnd) and is_positive(limit.b)
        return False if is_positive(limit) or is_magnitude else None
    return None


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
        checks = windows.checks
        for failed in instantiate(k, bodies(checks), {windows.x: value}, stages=checks):
            ones = const(-1, self._failed.dtype)
            self._failed.set(self._failed.get() | select(failed, ones, 0))
        return windows.term(k, value)

    def report(self) -> None:
        if self._windows.checks:
            with self._k.when(any_lane(nonzero(self._failed.get()))):
                self._k.flag()
