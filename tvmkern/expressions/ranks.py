"""Order statistics. An element's rank is the number of elements below it."""

from __future__ import annotations

from typing import Any

from tvm import te, tirx

from .places import element
from .reducers import MAXIMUM, SUM, Values, below
from .scalars import Expr, cast, element_type, is_float, lowest, select, widen
from .scope import Outputs, Scope


def rank(x: te.Tensor, ranks: Any, scope: Scope) -> Outputs:
    """The numbers of `x` that have the given ranks, counted from 0; and those of the next ranks.

    NaN has no rank. A rank out of range gives the nearest number, and a line without numbers the
    lowest value of its type.
    """
    terms = te.compute(x.shape, lambda o, j, c: widen(x(o, j, c)), "terms", "map")
    dtype = element_type(terms)

    def count_below(o: Expr, j: Expr, c: Expr) -> Values:
        k = below(x.shape[1])
        return SUM([cast("int64", tirx.LT(terms(o, k, c), terms(o, j, c)))], k)

    own = te.compute(x.shape, count_below, "ranks", "ranks")

    def selected(further: int) -> te.Tensor:
        def greatest(o: Expr, r: Expr, c: Expr) -> Values:
            k, wanted = below(x.shape[1]), tirx.Max(element(ranks, o, r, c), tirx.const(0, "int64"))
            fits = tirx.LE(own(o, k, c) - further, wanted)
            if is_float(dtype):
                fits = tirx.And(fits, tirx.Not(tirx.isnan(terms(o, k, c))))
            return MAXIMUM([select(fits, terms(o, k, c), lowest(dtype))], k)

        return te.compute(scope.shape, greatest, scope.names[further], "selected")

    return [selected(0), selected(1)]
