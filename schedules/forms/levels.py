"""The two levels of a reduction or a scan, found and checked.

With `b` a run of `size` elements and `k` a place in it, the stages and their tags are:

    run[o, b, c]    reduces over k < min(n - b * size, size) a function of x[o, b * size + k, c],
                    of `length`, and in a second pass of the first pass's results
    length[b]       is that extent
    guard[o, b, c]  is a condition on the runs' results; there is at most one
    rerun[o, b, c]  is like `run`, and is used only as in `Select(guard, rerun, ...)`
    total[o, _, c]  reduces over runs a function of all those

One thing is taken on trust, since it is what the tag `run` declares: the results are the same, but
for rounding, however the elements are dealt into runs of at most `size`.
"""

from __future__ import annotations

from collections.abc import Sequence

from tvm import te, tirx

from ..builder.nodes import is_load, same
from ..builder.values import Expr, cast, smaller
from .first_extreme import check_first_extreme
from .matching import Matcher, Places, axes, require
from .stages import ReduceStage, bodies, element_type, tagged

LONGEST_RUN = 4096
"""The most elements that a template puts in a run. An expression's runs may be no shorter."""


class Levels:
    """With `running`, there is a total for each run: that of the runs before it."""

    def __init__(self, outputs: Sequence[te.Tensor], *, running: bool) -> None:
        self._outputs, self.match = outputs, Matcher(outputs)
        match = self.match
        self.size = _run_size(tagged(outputs, "run"))
        self._count = (match.n + (self.size - 1)) // self.size
        self._shape = (match.outer, self._count, match.inner)

        self.passes, self.reruns = self._passes("run"), self._passes("rerun")
        self.lengths = tagged(outputs, "length")
        self.guard, self.offset, self.position = map(self._sole, ("guard", "offset", "position"))
        shape = self._shape if running else (match.outer, 1, match.inner)
        self.totals = [match.reduction(tensor, shape) for tensor in tagged(outputs, "total")]
        require(self.totals, "there is a total")

        for length in self.lengths:
            (b,) = match.map(length, [self._count])
            require(same(bodies([length]), [cast("int32", self._extent(b))]), "length is the run's")
        earlier: list[ReduceStage] = []
        for stages in (*self.passes, *self.reruns):
            for stage in stages:
                self._check_run(stage, earlier)
            earlier += stages
        if self.guard is not None:
            place = match.map(self.guard, self._shape)
            require(element_type(self.guard) == "bool", "the guard is a condition")
            match.reads(bodies([self.guard]), self._results(self.passes, *place))
        for total in self.totals:
            extent = axes(total.tensor)[1] if running else self._count
            require(same(total.extent, extent), "a total takes all its runs")
        self.finds_first_extreme = self.offset is not None or self.position is not None
        if self.finds_first_extreme:
            self._check_places()
        else:
            for total in self.totals:
                self._check_total(total)

    def _sole(self, tag: str) -> te.Tensor | None:
        found = tagged(self._outputs, tag)
        require(len(found) <= 1, f"there is at most one {tag}")
        return found[0] if found else None

    def _passes(self, tag: str) -> list[list[ReduceStage]]:
        """A stage that reads the result of another of its kind needs a second pass over the run."""
        passes: list[list[ReduceStage]] = [[], []]
        for tensor in tagged(self._outputs, tag):
            is_second = len(tagged([tensor], tag)) > 1
            passes[is_second].append(self.match.reduction(tensor, self._shape))
        return passes

    def _extent(self, b: Expr) -> Expr:
        return smaller(self.match.n - b * self.size, self.size)

    def _results(
        self, passes: Sequence[Sequence[ReduceStage]], o: Expr, b: Expr, c: Expr
    ) -> Places:
        """What is known of run `b` after those passes."""
        found = {stage.tensor: (o, b, c) for stages in passes for stage in stages}
        return {**found, **dict.fromkeys(self.lengths, (b,))}

    def _check_run(self, stage: ReduceStage, earlier: Sequence[ReduceStage]) -> None:
        (o, b, c), k = axes(stage.tensor), stage.index
        require(len(stage.tensors) == 1, "a run has one result")
        require(same(stage.extent, self._extent(b)), "a run takes all its elements")
        places = {self.match.x: (o, b * self.size + k, c), **self._results([earlier], o, b, c)}
        if self.offset is not None and earlier:
            places[self.offset] = (k,)
        self.match.reads(stage.sources, places)

    def _check_total(self, total: ReduceStage) -> None:
        (o, _, c), b = axes(total.tensor), total.index
        always = dict(self._results(self.passes, o, b, c))
        if self.guard is not None:
            always[self.guard] = (o, b, c)
        where_guarded = {**always, **self._results(self.reruns, o, b, c)}
        for source in total.sources:
            if isinstance(source, tirx.Select) and is_load(source.condition, self.guard):
                self.match.reads([source.true_value], where_guarded)
                self.match.reads([source.condition, source.false_value], always)
            else:
                self.match.reads([source], always)

    def _check_places(self) -> None:
        """Templates deal out elements in any order, so only an argmin or argmax may ask where."""
        offset, position = self.offset, self.position
        require(offset is not None and position is not None, "offset and position come together")
        (k,) = self.match.map(offset, [self.size])
        is_offset = same(bodies([offset]), [cast(element_type(offset), k)])
        require(is_offset and element_type(offset) in ("int16", "int32"), "offset is the place")
        b, k = self.match.map(position, [self._count, self.size + 1])
        require(same(bodies([position]), [b * self.size + k]), "position is the place in the line")
        counts = [len(each) for each in (*self.passes, *self.reruns, self.totals)]
        require(counts == [1, 1, 0, 0, 1], "only the search for an extreme uses places")
        (extreme,), (place,) = self.passes
        check_first_extreme(extreme, place, self.totals[0], offset, position)


def _run_size(runs: Sequence[te.Tensor]) -> int:
    require(runs and len(runs[0].op.reduce_axis) == 1, "there is a run")
    extent = ReduceStage(runs[0]).extent
    require(isinstance(extent, tirx.Min) and isinstance(extent.b, tirx.IntImm), "runs have a size")
    require(extent.b.value >= LONGEST_RUN, f"runs have at least {LONGEST_RUN} elements")
    return int(extent.b.value)
