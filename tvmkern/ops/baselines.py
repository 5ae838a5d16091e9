"""The elementwise steps and the norm from which `families/baselines.py` builds whole baselines."""

from __future__ import annotations

import numpy as np
from tvm import te, tirx

from .elementwise import Outputs, pointwise
from .reducers import LEAST, SUM, Order
from .reductions import accumulate
from .scalars import Expr, cast, like, select
from .slices import Slices


def _midline(high: Expr, limit: Expr, low: Expr) -> Expr:
    """Halfway between a dilation and an erosion, but never above `limit`."""
    middle = high * like(high, 0.5) + low * like(low, 0.5)
    skipping = Order(largest=False, skip_nan=True).pick(limit, middle)
    return select(te.var("omit", "bool"), skipping, LEAST.pick(limit, middle))


def midline(dtype: str, result: str) -> Outputs:
    return pointwise(_midline, result, high=dtype, limit=dtype, low=dtype)


def midline_step(dtype: str, result: str) -> Outputs:
    """How far the midline lies from the `current` baseline."""

    def step(current: Expr, high: Expr, limit: Expr, low: Expr) -> Expr:
        return _midline(high, limit, low) - current

    return pointwise(step, result, current=dtype, high=dtype, limit=dtype, low=dtype)


def midline_advance(dtype: str, result: str) -> Outputs:
    """The midline where a spectrum is `moving`; elsewhere the `current` baseline."""

    def advance(current: Expr, high: Expr, limit: Expr, low: Expr, moving: Expr) -> Expr:
        return select(moving, _midline(high, limit, low), current)

    arrays = dict.fromkeys(("current", "high", "limit", "low"), dtype)
    return pointwise(advance, result, **arrays, moving="bool")


def sum_of_squares(dtype: str, result: str) -> Outputs:
    """NaN is skipped."""
    s = Slices(dtype)
    value = cast(result, select(tirx.isnan(s.element), like(s.element, 0), s.element))
    return [s.per_slice("out", accumulate(s.across, s.within(SUM, value * value), result))]


def still_moving(dtype: str, result: str) -> Outputs:
    """Whether a step's norm is at least `tol` of the baseline's, from their squares."""

    def test(baseline: Expr, step: Expr) -> Expr:
        floor = like(baseline, float(np.finfo(np.float64).eps))
        return ~(tirx.sqrt(step) / tirx.max(tirx.sqrt(baseline), floor) < te.var("tol", dtype))

    return pointwise(test, result, baseline=dtype, step=dtype)


def multiply_add(dtype: str, result: str) -> Outputs:
    return pointwise(lambda a, b, c: a * b + c, result, a=dtype, b=dtype, c=dtype)
