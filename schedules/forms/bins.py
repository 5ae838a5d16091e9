"""A histogram's expression: the bin of each element.

The form, with the scalar `bins`:

    bin[o, j, c]  a function of x[o, j, c] and of lookup tables, from -1 to bins - 1
    out[o, c, b]  the sum over j < n of bin[o, j, c] == b, for b < bins

With a second input `xa`, each element counts for its weight, and not for 1:

    weight[o, j, c]  a function of xa[o, j, c]

The bin may also read the two stages of a search in a table, with the scalar `span`:

    start[o, j, c]   a function of x[o, j, c] and of lookup tables
    search[o, j, c]  the sum over k < span of table[start[o, j, c] + k] <= a function of x[o, j, c]

Templates index their counters by the bin, untested. So it must be in range by its form, unless it
comes from tables: those are given at run time, by a caller who must keep it in range, and keep
the table of a search sorted.
"""

from __future__ import annotations

from collections.abc import Sequence

from tvm import te, tirx

from ..builder.formula import log2_up, symbol
from ..builder.instantiate import instantiate
from ..builder.kernel import Buffer, Cell, KernelBuilder
from ..builder.nodes import same
from ..builder.values import (
    Expr,
    cast,
    const,
    dtype_of,
    itemsize,
    lanes_of,
    nonzero,
    select,
    smaller,
    splat,
)
from .matching import Matcher, axes, require
from .stages import bodies, element_type, tagged

BINS, _SPAN = symbol("bins"), symbol("span")


class Binning:
    def __init__(self, outputs: Sequence[te.Tensor]) -> None:
        found, weights = tagged(outputs, "bin"), tagged(outputs, "weight")
        match = Matcher(outputs, "xa" if weights else None)
        require(len(found) == 1, "there is one stage of bins")
        require(len(weights) == len(match.beside) <= 1, "weights are one stage, of one input")
        require([tensor.op.name for tensor in outputs] == ["out"], "the one output is out")
        self.x, self._stage, self.dtype = match.x, found[0], element_type(match.x)
        require(self.dtype != "bool" and element_type(self._stage) == "int32", "bins are int32")
        self.result, self.has_weights = element_type(outputs[0]), bool(weights)

        bins = outputs[0].shape[-1] if outputs[0].ndim else None
        match.scalar(bins, "bins", "int32")
        counts = match.reduction(outputs[0], (match.outer, match.inner, bins))
        o, c, b = axes(counts.tensor)
        is_in_bin = tirx.EQ(self._stage(o, counts.index, c), cast("int32", b))
        term = cast("int64", is_in_bin)
        if weights:
            (self._weight,), (self._weights,) = weights, match.beside
            require(
                self.result in ("float32", "float64", "uint64"), "weights add as floats or wrap"
            )
            match.reads(bodies(weights), {self._weights: match.map(self._weight, self.x.shape)})
            term = tirx.Select(is_in_bin, self._weight(o, counts.index, c), const(0, self.result))
        require(counts.is_sum and same(counts.sources, [term]), "out counts each bin's elements")
        require(same(counts.extent, match.n), "every element is counted")

        self.search = _Search(match, outputs) if tagged(outputs, "search") else None
        place, supplied = match.map(self._stage, self.x.shape), self.search and self.search.stages
        places = dict.fromkeys([self.x, *(supplied or ())], place)
        match.reads(bodies([self._stage]), places, tables=match.tables)
        require(match.tables or _is_in_range(bodies([self._stage])[0], bins), "bins are in range")

    def bin(self, k: KernelBuilder, value: Expr) -> Expr:
        """-1 for an element that is not counted."""
        loads = {self.x: value, **(self.search.results(k, value) if self.search else {})}
        return instantiate(k, bodies([self._stage]), loads, stages=[self._stage])[0]

    def weights(self, k: KernelBuilder) -> Buffer:
        return k.buffer("xa", element_type(self._weights))

    def weight(self, k: KernelBuilder, index: Expr) -> Expr:
        """That of the element at a flat index, in the result's type."""
        loads = {self._weights: self.weights(k)[index]}
        return instantiate(k, bodies([self._weight]), loads, stages=[self._weight])[0]


class _Search:
    """A count of the entries at or below a value. Its table is sorted, so it can bisect."""

    def __init__(self, match: Matcher, outputs: Sequence[te.Tensor]) -> None:
        self.stages = [*tagged(outputs, "start"), *tagged(outputs, "search")]
        require([each.op.tag for each in self.stages] == ["start", "search"], "there is one search")
        self._x, (self._start, search) = match.x, self.stages
        place = match.map(self._start, match.x.shape)
        match.reads(bodies([self._start]), {match.x: place}, tables=match.tables)
        self._count = count = match.reduction(search, match.x.shape)
        require(count.is_sum and count.dtypes == ["int32"], "a search counts in int32")
        require(isinstance(count.extent, tirx.Cast), "a search has a span")
        match.scalar(count.extent.value, "span", "int32")

        test: Expr = count.sources[0].value if isinstance(count.sources[0], tirx.Cast) else None
        require(isinstance(test, tirx.LE), "a search counts the entries at or below a value")
        at = self._start(*axes(search)) + cast("int32", count.index)
        require(any(same(test.a, table(at)) for table in match.tables), "it reads on from start")
        match.reads([test.b], {match.x: axes(search)})

    def results(self, k: KernelBuilder, value: Expr) -> dict[te.Tensor, Expr]:
        """What its two stages give for a value, or a vector of them."""
        loads, lanes = {self._x: value}, lanes_of(value)
        (start,) = instantiate(k, bodies([self._start]), loads, stages=[self._start])
        found, steps = Cell(k, splat(const(0, "int32"), lanes)), k.small(log2_up(_SPAN + 1))
        with k.loop(0, steps) as step:
            reach = splat(k.let(const(1, "int32") << (steps - 1 - step)), lanes)
            tried = k.let(smaller(found.get() + reach, splat(k.small(_SPAN), lanes)))
            index = [(self._count.index, k.let(cast("int64", tried - 1)))]
            (holds,) = instantiate(
                k, self._count.sources, {**loads, self._start: start}, index, stages=self.stages
            )
            found.set(select(nonzero(holds), tried, found.get()))
        return {self._start: start, self._count.tensor: found.get()}


def _is_in_range(body: Expr, bins: Expr) -> bool:
    """Whether it is an integer if that is below `bins` as an unsigned word, and otherwise -1."""
    if not isinstance(body, tirx.Select):
        return False
    value = body.true_value.value if isinstance(body.true_value, tirx.Cast) else body.true_value
    word = "uint64" if itemsize(dtype_of(value)) == 8 else "uint32"
    is_below = tirx.LT(cast(word, value), cast(word, bins))
    expected = tirx.Select(is_below, cast("int32", value), const(-1, "int32"))
    return "int" in dtype_of(value) and same(body, expected)
