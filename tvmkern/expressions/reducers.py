"""The combiners as TVM reducers, each with its identity."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from tvm import te, tirx

from . import combiners
from .combiners import MEAN_SCALE as MEAN_SCALE
from .combiners import Moments, Ranking
from .combiners import Values as Values
from .combiners import collapse as collapse
from .scalars import Expr, dtype_of, highest, is_float, lowest, nan


def below(extent: Expr) -> Expr:
    """An axis to reduce over. Bounds go here, since TVM drops a reduction's `where` condition."""
    return te.reduce_axis((tirx.const(0, "int64"), extent), "k")


@dataclass(frozen=True)
class Reducer:
    """A commutative, associative combiner of tuples.

    The trait "sparse" tells a schedule that nearly every value that it is given is its identity.
    """

    combine: Callable[[Values, Values], Values]
    identity: Callable[..., Values]
    traits: tuple[str, ...] = ()

    def __call__(self, values: Values, axis: Expr) -> Values:
        reducer = te.comm_reducer(
            lambda a, b: tuple(self.combine(a, b)),
            lambda *types: tuple(self.identity(*map(dtype_of, values))),
        )
        result = reducer(tuple(values), axis=axis)
        return result if isinstance(result, tuple) else (result,)

    @property
    def attrs(self) -> dict[str, int]:
        return dict.fromkeys(self.traits, 1)


def _zeros(*dtypes: str) -> Values:
    return [tirx.const(0, dtype) for dtype in dtypes]


SUM = Reducer(combiners.add, _zeros)
MAXIMUM = Reducer(lambda a, b: [tirx.Max(a[0], b[0])], lambda dtype: [lowest(dtype)])
"""Of values that are never NaN."""
COMPENSATED_SUM = Reducer(combiners.add_pairs, _zeros)
"""Adds (sum, rounding error) pairs, so that the error does not grow with the length."""
SPARSE_SUM = Reducer(combiners.add_pairs, _zeros, ("sparse",))


def moments(*, may_overflow: bool) -> Reducer:
    """Pools the `values` of `Moments`."""

    def combine(a: Values, b: Values) -> Values:
        return combiners.pool(Moments.of(a), Moments.of(b), may_overflow=may_overflow).values

    return Reducer(combine, _zeros)


class Order(Ranking):
    """A ranking, with the reducers that find its extreme."""

    @property
    def reversed(self) -> Order:
        return Order(not self.largest, self.skip_nan)

    def weakest(self, dtype: str) -> Expr:
        if self.skip_nan and is_float(dtype):
            return nan(dtype)
        return lowest(dtype) if self.largest else highest(dtype)

    @property
    def extreme(self) -> Reducer:
        return Reducer(
            lambda a, b: [self.pick(a[0], b[0])],
            lambda dtype: [self.weakest(dtype)],
        )

    @property
    def first_extreme(self) -> Reducer:
        """Of (value, position) pairs."""
        nowhere = tirx.const(np.iinfo("int64").max, "int64")
        return Reducer(self.pick_first, lambda dtype, _: [self.weakest(dtype), nowhere])


LEAST, GREATEST = Order(largest=False), Order(largest=True)
