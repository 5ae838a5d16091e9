"""A histogram's expression: the bin of each element.

The form, with the scalar `bins`:

    bin[o, j, c]  a function of x[o, j, c] and of lookup tables, from -1 to bins - 1
    out[o, c, b]  the sum over j < n of bin[o, j, c] == b, for b < bins

Templates index their counters by the bin, untested. So it must be in range by its form, unless it
comes from tables: those are given at run time, by a caller who must keep it in range.
"""

from __future__ import annotations

from collections.abc import Sequence

from tvm import te, tirx

from ..builder.formula import symbol
from ..builder.instantiate import instantiate
from ..builder.kernel import KernelBuilder
from ..builder.nodes import same
from ..builder.values import Expr, cast, const, dtype_of, itemsize
from .matching import Matcher, axes, require
from .stages import bodies, element_type, tagged

BINS = symbol("bins")


class Binning:
    def __init__(self, outputs: Sequence[te.Tensor]) -> None:
        match, found = Matcher(outputs), tagged(outputs, "bin")
        require(len(found) == 1, "there is one stage of bins")
        require([tensor.op.name for tensor in outputs] == ["out"], "the one output is out")
        self.x, self._stage, self.dtype = match.x, found[0], element_type(match.x)
        require(self.dtype != "bool" and element_type(self._stage) == "int32", "bins are int32")

        bins = outputs[0].shape[-1] if outputs[0].ndim else None
        match.scalar(bins, "bins", "int32")
        counts = match.reduction(outputs[0], (match.outer, match.inner, bins))
        o, c, b = axes(counts.tensor)
        is_in_bin = cast("int64", tirx.EQ(self._stage(o, counts.index, c), cast("int32", b)))
        require(
            counts.is_sum and same(counts.sources, [is_in_bin]), "out counts each bin's elements"
        )
        require(same(counts.extent, match.n), "every element is counted")

        place = match.map(self._stage, self.x.shape)
        match.reads(bodies([self._stage]), {self.x: place}, tables=match.tables)
        require(match.tables or _is_in_range(bodies([self._stage])[0], bins), "bins are in range")

    def bin(self, k: KernelBuilder, value: Expr) -> Expr:
        """-1 for an element that is not counted."""
        return instantiate(k, bodies([self._stage]), {self.x: value}, stages=[self._stage])[0]


def _is_in_range(body: Expr, bins: Expr) -> bool:
    """Whether it is an integer if that is below `bins` as an unsigned word, and otherwise -1."""
    if not isinstance(body, tirx.Select):
        return False
    value = body.true_value.value if isinstance(body.true_value, tirx.Cast) else body.true_value
    word = "uint64" if itemsize(dtype_of(value)) == 8 else "uint32"
    is_below = tirx.LT(cast(word, value), cast(word, bins))
    expected = tirx.Select(is_below, cast("int32", value), const(-1, "int32"))
    return "int" in dtype_of(value) and same(body, expected)
