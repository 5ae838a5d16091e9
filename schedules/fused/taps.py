"""A filter's sums, for a block of places at once so that no addition waits for the last."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

from tvm import tirx

from ..builder.instantiate import instantiate
from ..builder.kernel import Cells, KernelBuilder
from ..builder.nodes import same
from ..builder.values import Expr, both, const, larger, smaller
from ..forms.matching import axes, require
from ..forms.stages import ReduceStage, bodies, tagged
from ..general.indices import formula, slopes
from ..general.stages import find, is_load, loads
from .evaluator import Place, Read
from .stages import Stage


class Taps:
    """The form: a reduction over k of a term of `x[j + k]` and `weights[k]`, and a map of that.

    The term is a choice, by linear bounds on j and k.
    """

    def __init__(self, k: KernelBuilder, stage: Stage) -> None:
        (sums,) = tagged(stage.outputs, "taps")
        self._k, self._output, self._sums = k, stage.outputs[0], ReduceStage(sums)
        self._operands, self._place, self._tap = [*stage.operands], axes(sums)[1], self._sums.index
        self.count = formula(self._sums.extent, {})
        self._length = formula(sums.shape[1], {})
        places = dict(zip(self._operands, (self._place + self._tap, self._tap), strict=True))
        is_plain = all(same(x.args[2], places[x.args[0]]) for x in loads(sums.op))
        require(is_plain, "a filter reads a place and a weight for each tap")
        (self._term,) = self._sums.sources
        is_choice = isinstance(self._term, tirx.Select)
        require(
            is_choice and self._is_convex(self._term.condition), "linear bounds choose the taps"
        )

    def _is_convex(self, condition: Expr) -> bool:
        if isinstance(condition, tirx.And):
            return self._is_convex(condition.a) and self._is_convex(condition.b)
        if not isinstance(condition, tirx.LT | tirx.LE) or find([condition], is_load):
            return False
        return slopes(condition.a - condition.b, [self._place, self._tap]) is not None

    def all_count(self, first: Expr, last: Expr) -> Expr:
        """Whether the bounds hold for every tap of those places, as they do at the four corners."""
        k, found = self._k, []
        for corner in product((first, last), (const(0), k.size(self.count - 1))):
            given = zip((self._place, self._tap), corner, strict=True)
            found += instantiate(k, [self._term.condition], variables=given)
        return both(*found)

    def all_count_within(self, first: Expr, count: Expr | int) -> Expr:
        """The same for a block of places, which may reach beyond the filter's ends."""
        stop = smaller(first + count, self._k.size(self._length))
        return self.all_count(larger(first, 0), stop - 1)

    def start(self, count: int, lanes: int = 1) -> list[Expr]:
        """The sums of so many places, before the first tap."""
        return self._sums.identity(self._k, lanes) * count

    def added(self, total: Expr, x: Expr, weight: Expr, at: tuple[Expr, Expr] | None) -> Expr:
        """With one more term. It is `at` a place and a tap, unless it is known to count."""
        operands = dict(zip(self._operands, (x, weight), strict=True))
        given = zip((self._place, self._tap), at or (), strict=False)
        term = self._term if at else self._term.true_value
        return self._sums.join(self._k, total, *instantiate(self._k, [term], operands, given))

    def result(self, total: Expr) -> Expr:
        return instantiate(self._k, bodies([self._output]), {self._sums.tensor: total})[0]

    def at(self, places: Sequence[Place], x: Read, weights: Read, *, all_count: bool) -> list[Expr]:
        """The results. Each adds up its terms in the taps' order."""
        k, lanes = self._k, places[0].lanes
        totals = Cells(k, self.start(len(places), lanes))
        with k.loop(0, k.size(self.count)) as tap:
            weight, found = weights(Place(tap, 0, lanes)), []
            for place, total in zip(places, totals.get(), strict=True):
                element = x(Place(k.let(place.index + tap), place.step, lanes, place.mask))
                at = None if all_count else (place.indices, tap)
                found.append(self.added(total, element, weight, at))
            totals.set(found)
        return [*map(self.result, totals.get())]
