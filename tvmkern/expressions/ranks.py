"""Order statistics. An element's rank is the number of elements below it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tvm import te, tirx

from .places import element
from .reducers import MAXIMUM, SUM, Values, below
from .scalars import Expr, cast, element_type, is_float, lowest, nan, select, widen
from .scope import Outputs, Scope


def rank(x: te.Tensor, ranks: Any, scope: Scope) -> Outputs:
    """As `nanrank`, but NaN for a line that holds any."""
    terms = _terms(x)
    if not is_float(element_type(terms)):
        return _selected(terms, ranks, scope.shape, scope.names)

    def count_nan(o: Expr, _: Expr, c: Expr) -> Values:
        k = below(x.shape[1])
        return SUM([cast("int64", tirx.isnan(terms(o, k, c)))], k)

    nans = te.compute([x.shape[0], tirx.const(1, "int64"), x.shape[2]], count_nan, "nans", "nans")

    def unless_spoilt(found: te.Tensor, name: str) -> te.Tensor:
        def body(o: Expr, r: Expr, c: Expr) -> Expr:
            is_spoilt = nans(o, tirx.const(0, "int64"), c) > 0
            return select(is_spoilt, nan(element_type(found)), found(o, r, c))

        return te.compute(scope.shape, body, name, "map")

    found = _selected(terms, ranks, scope.shape, ["found", "following"])
    return [unless_spoilt(*each) for each in zip(found, scope.names, strict=True)]


def nanrank(x: te.Tensor, ranks: Any, scope: Scope) -> Outputs:
    """The numbers of `x` that have the given ranks, counted from 0; and those of the next ranks.

    NaN has no rank. A rank out of range gives the nearest number, and a line without numbers the
    lowest value of its type.
    """
    return _selected(_terms(x), ranks, scope.shape, scope.names)


def _terms(x: te.Tensor) -> te.Tensor:
    return te.compute(x.shape, lambda o, j, c: widen(x(o, j, c)), "terms", "map")


def _selected(terms: te.Tensor, ranks: Any, shape: Sequence[Expr], names: Sequence[str]) -> Outputs:
    dtype, n = element_type(terms), terms.shape[1]

    def count_below(o: Expr, j: Expr, c: Expr) -> Values:
        k = below(n)
        return SUM([cast("int64", tirx.LT(terms(o, k, c), terms(o, j, c)))], k)

    own = te.compute(terms.shape, count_below, "ranks", "ranks")

    def selected(further: int) -> te.Tensor:
        def greatest(o: Expr, r: Expr, c: Expr) -> Values:
            k, wanted = below(n), tirx.Max(element(ranks, o, r, c), tirx.const(0, "int64"))
            fits = tirx.LE(own(o, k, c) - further, wanted)
            if is_float(dtype):
                fits = tirx.And(fits, tirx.Not(tirx.isnan(terms(o, k, c))))
            return MAXIMUM([select(fits, terms(o, k, c), lowest(dtype))], k)

        return te.compute(shape, greatest, names[further], "selected")

    return [selected(0), selected(1)]
