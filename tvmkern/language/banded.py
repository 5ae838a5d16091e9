"""The pentadiagonal system of a Whittaker smoother, solved by two recurrences."""

from __future__ import annotations

from functools import partial
from typing import Any

from .functions import uniform
from .loops import States, recur
from .places import flipped, last
from .tracer import Scalar, Tracer, where

_SINGULAR = 1e-12
"""A determinant below this share of its terms is taken for their rounding."""


def solve_penalized(y: Tracer, weights: Tracer, lam: float, axis: int) -> Tracer:
    """The line z that minimises `sum(weights * (y - z)**2) + lam * sum(diff(z, 2)**2)`.

    Both operands are float64 lines of one length. Where one place alone has weight, z is constant;
    where none has, it is NaN.

    This is the LDLᵀ factorisation of `W + lam * DᵀD`, taken in a level z and a slope s in the place
    of two neighbouring levels. So a small weight is never added to a large penalty, and the ends
    need no rows of their own. Once the places up to one are eliminated, their cost in terms of the
    next is `a z² + 2 b z s + c s² - 2 g z - 2 h s`, in units of `lam`.
    """
    n, ndim = y.shape[axis], y.ndim
    scaled: Any = weights * Scalar(1 / lam)
    forwards = partial(eliminate, scaled, scaled * y)
    costs = recur(forwards, [uniform(0, "float64", ndim)] * 5, axis, ndim, n)
    _, b, c, _, h = (flipped(each, axis) for each in costs)
    beyond = _minimum(*(last(each, axis) for each in costs))
    return flipped(recur(partial(substitute, b, c, h), beyond, axis, ndim, n)[0], axis)


def eliminate(weight: Any, weighted: Any, cost: States) -> States:
    """The cost in terms of the next place, given this one's weight and its `weight * y`."""
    a, b, c, g, h = cost
    a, g = a + weight, g + weighted
    lever, stiffness = a - b, 1 + c
    inverse = 1 / (stiffness - b + lever)
    return [
        (a * stiffness - b * b) * inverse,
        -lever * inverse,
        (c - b + lever) * inverse,
        (g * (stiffness - b) + h * lever) * inverse,
        (h - g) * inverse,
    ]


def substitute(b: Any, c: Any, h: Any, following: States) -> States:
    """A place's level and slope, from the next one's and from the cost that lies between them."""
    level, slope = following
    slope = (h + (1 - c) * slope) - b * level
    return [level - slope, slope]


def _minimum(a: Any, b: Any, c: Any, g: Any, h: Any) -> States:
    """The level and the slope at which a cost is least."""
    determinant = a * c - b * b
    is_singular = determinant <= _SINGULAR * (a * c)
    return [
        where(is_singular, g / a, (c * g - b * h) / determinant),
        where(is_singular, 0, (a * h - b * g) / determinant),
    ]
