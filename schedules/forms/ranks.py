"""An expression that selects the elements of given ranks.

The form, with `wanted[o, r, c]` the greater of a given rank and 0:

    terms[o, j, c]     a function of x[o, j, c]
    ranks[o, j, c]     the sum over k < n of terms[o, k, c] < terms[o, j, c]
    selected[o, r, c]  the greatest term that is no NaN, and whose rank is at most wanted[o, r, c]
    selected[o, r, c]  the same for one rank more

Those are the outputs, unless NaN spoils a line. Then they follow from:

    nans[o, 0, c]      how many terms are NaN
    out[o, r, c]       NaN where that is above 0, and otherwise selected[o, r, c]
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from tvm import te, tirx

from ..builder.instantiate import instantiate
from ..builder.kernel import KernelBuilder
from ..builder.nodes import is_load, operands, same
from ..builder.values import Expr, cast, const, limit
from .matching import axes, require
from .stages import ReduceStage, bodies, element_type, tagged


def whole_reduction(tensor: te.Tensor, extent: Expr) -> ReduceStage:
    """Require a stage that reduces one axis, from 0 to `extent`, with no condition or start."""
    body = getattr(tensor.op, "body", [None])[0]
    require(isinstance(body, tirx.Reduce) and len(body.axis) == 1, "a stage reduces one axis")
    is_plain = same(body.axis[0].dom.min, 0) and same(body.condition, 1) and not body.init
    require(is_plain and same(body.axis[0].dom.extent, extent), "a stage reduces all its terms")
    return ReduceStage(tensor)


def require_count(stage: ReduceStage, condition: Expr) -> None:
    counted = cast(stage.dtypes[0], condition)
    is_count = stage.is_sum and not stage.is_lawless and same(stage.sources, [counted])
    require(is_count, f"{stage.op.name} counts what is expected")


def require_greatest(stage: ReduceStage, condition: Expr, term: Expr) -> None:
    """Require the greatest of the terms for which the condition holds."""
    lowest = limit(stage.dtypes[0], largest=False)
    is_maximum = stage.is_max and same(stage.combiner.identity_element, [lowest])
    is_chosen = same(stage.sources, [tirx.Select(condition, term, lowest)])
    require(is_maximum and is_chosen, f"{stage.op.name} is the greatest term of a rank")


class Selection:
    def __init__(self, given: Sequence[te.Tensor], outputs: Sequence[te.Tensor]) -> None:
        """`given` are the placeholders of the line, and of the ranks."""
        (self._x, wanted), found = given, tagged(outputs, "ranks")
        require(len(found) == 1 and len(outputs) == 2, "two results follow from one ranking")
        n, ranks = self._x.shape[1], found[0]
        self._terms = terms = ranks.op.input_tensors[0]
        self.dtype = element_type(terms)
        require(self.dtype not in ("bool", "float16", "bfloat16"), "terms can be compared")
        require(same([terms.shape, ranks.shape], [self._x.shape] * 2), "each element has a rank")
        require(_converts(terms, self._x), "a term is its element, converted")

        counting, (o, j, c) = whole_reduction(ranks, n), axes(ranks)
        require(counting.dtypes == ["int64"], "ranks are int64")
        require_count(counting, tirx.LT(terms(o, counting.index, c), terms(o, j, c)))
        nans = tagged(outputs, "nans")
        self.is_spoilt_by_nan = bool(nans)
        if nans:
            counting, (o, _, c) = whole_reduction(nans[0], n), axes(nans[0])
            require(counting.dtypes == ["int64"], "NaN is counted in int64")
            require_count(counting, tirx.isnan(terms(o, counting.index, c)))
            outputs = [_before_spoiling(tensor, nans[0]) for tensor in outputs]
        for further, tensor in enumerate(outputs):
            require(same(tensor.shape, wanted.shape), "there is a result for each given rank")
            stage, (o, r, c) = whole_reduction(tensor, n), axes(tensor)
            rank = wanted(o, const(0) if same(wanted.shape[1], 1) else r, c)
            term = terms(o, stage.index, c)
            fits = tirx.LE(ranks(o, stage.index, c) - further, tirx.Max(rank, const(0)))
            if "float" in self.dtype:
                fits = tirx.And(fits, tirx.Not(tirx.isnan(term)))
            require_greatest(stage, fits, term)

    def term(self, k: KernelBuilder, value: Expr) -> Expr:
        return instantiate(k, bodies([self._terms]), {self._x: value}, stages=[self._terms])[0]


def _before_spoiling(out: te.Tensor, nans: te.Tensor) -> te.Tensor:
    (o, r, c), others = axes(out), [each for each in out.op.input_tensors if each != nans]
    require(len(others) == 1, "a result follows from one selection")
    (found,) = others
    spoilt = tirx.Select(
        nans(o, const(0), c) > 0, const(math.nan, element_type(out)), found(o, r, c)
    )
    require(same([out.shape, bodies([out])], [found.shape, [spoilt]]), "NaN spoils a result")
    return found


def _converts(stage: te.Tensor, x: te.Tensor) -> bool:
    (node,) = bodies([stage])
    while isinstance(node, tirx.Cast):
        node = node.value
    return is_load(node, x) and same(operands(node)[1:], axes(stage))
