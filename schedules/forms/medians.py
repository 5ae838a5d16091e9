"""An expression that selects the middle of each moving window.

The form, with the scalar `radius`, a `width` of 2 radius + 1, and windows as in `windows.py`:

    keys[o, j, c], gap[o, j, c]  functions of x[o, j, c]: an integer, and whether it is left out
    numbers[o, j, c]             how many of a window's places are no gap
    gaps[o, j, c]                how many are
    ranks[o, j * width + i, c]   how many of a window's numbers have a key below that at its place i
    lower[o, j, c]               the greatest key of a number with 2 rank < numbers
    upper[o, j, c]               the same with 2 rank <= numbers
    out[o, j, c]                 a function of those four
    check[o, j, c]               any number of conditions on x[o, j, c]
"""

from __future__ import annotations

from collections.abc import Sequence

from tvm import te, tirx

from ..builder.instantiate import instantiate
from ..builder.kernel import KernelBuilder
from ..builder.nodes import same
from ..builder.values import Expr, itemsize, larger, smaller
from .matching import Matcher, axes, require
from .ranks import require_count, require_greatest, whole_reduction
from .stages import ReduceStage, bodies, element_type, tagged
from .windows import radius_in

_TAGS = ("keys", "gap", "numbers", "gaps", "ranks", "lower", "upper")


class Medians:
    def __init__(self, outputs: Sequence[te.Tensor]) -> None:
        match = self._match = Matcher(outputs)
        found = [tagged(outputs, tag) for tag in _TAGS]
        require(all(len(each) == 1 for each in found), "there is one stage of each kind")
        require([tensor.op.name for tensor in match.results] == ["out"], "the one result is out")
        keys, gap, numbers, gaps, ranks, lower, upper = (each[0] for each in found)
        self._x, (self._out,), self.checks = match.x, match.results, match.checks
        self._terms, self._middle = [keys, gap], [lower, upper, numbers, gaps]
        self.dtype, self.key, self.result = map(element_type, (match.x, keys, self._out))
        require("int" in self.key and itemsize(self.key) >= 4, "keys are whole words")
        require({*map(element_type, (numbers, gaps, ranks))} == {"int32"}, "counts are int32")
        require("bool" not in (self.dtype, self.result), "elements and results are numbers")
        for each in (*self._terms, *self.checks):
            place = match.map(each, match.x.shape)
            match.reads(bodies([each]), {match.x: place})
        place = match.map(self._out, match.x.shape)
        match.reads(bodies([self._out]), dict.fromkeys(self._middle, place))

        radius: Expr = radius_in(match.reduction(numbers, match.x.shape).extent)
        require(radius is not None, "the window has a radius")
        self._radius: Expr = radius
        match.scalar(radius, "radius", "int64")
        width = 2 * self._radius + 1
        require(
            same(ranks.shape, [match.outer, match.n * width, match.inner]), "ranks fill windows"
        )
        for tensor in self._middle:
            require(same(tensor.shape, match.x.shape), f"{tensor.op.name} has the shape of x")

        for tensor, is_counted in ((numbers, tirx.Not), (gaps, lambda is_gap: is_gap)):
            o, j, c = axes(tensor)
            stage, first, _ = self._window(tensor, j)
            require_count(stage, is_counted(gap(o, first + stage.index, c)))
        o, at, c = axes(ranks)
        stage, first, last = self._window(ranks, at // width)
        other, own = (o, first + stage.index, c), keys(o, smaller(first + at % width, last), c)
        require_count(stage, tirx.And(tirx.Not(gap(*other)), tirx.LT(keys(*other), own)))
        for tensor, compare in ((lower, tirx.LT), (upper, tirx.LE)):
            o, j, c = axes(tensor)
            stage, first, _ = self._window(tensor, j)
            fits = compare(2 * ranks(o, j * width + stage.index, c), numbers(o, j, c))
            other = (o, first + stage.index, c)
            require_greatest(stage, tirx.And(tirx.Not(gap(*other)), fits), keys(*other))

    def _window(self, tensor: te.Tensor, centre: Expr) -> tuple[ReduceStage, Expr, Expr]:
        """Require a reduction over a clipped window. Gives its first and its last place too."""
        first = larger(centre - self._radius, 0)
        last = smaller(centre + self._radius, self._match.n - 1)
        return whole_reduction(tensor, last - first + 1), first, last

    def read(self, k: KernelBuilder, value: Expr) -> list[Expr]:
        """An element's key, whether it is a gap, and then whether it fails each check."""
        stages = [*self._terms, *self.checks]
        return instantiate(k, bodies(stages), {self._x: value}, stages=stages)

    def output(self, k: KernelBuilder, lower: Expr, upper: Expr, numbers: Expr, gaps: Expr) -> Expr:
        loads = dict(zip(self._middle, (lower, upper, numbers, gaps), strict=True))
        return instantiate(k, bodies([self._out]), loads, stages=[self._out])[0]
