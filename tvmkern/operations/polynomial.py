"""The modified polynomial baseline: pybaselines' `modpoly`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from ..language import arguments, dtypes
from ..language.functions import converted, stored, table
from ..language.loops import States, iterate
from ..language.tracer import Scalar, Tracer, where
from . import reductions
from .fitting import (
    EPSILON,
    FitPolicy,
    bounds,
    has_weight,
    pedestal_of,
    spectra,
    stopping_rule,
    total,
    unit_of,
)
from .further_lines import beside, check_length, on_host
from .operation import Coefficients, Dims, Operand, Out, Where, operation

_TERMS_PER_MODULE = 3
"""Terms are compiled in so many at a time, so that one module serves as many orders."""
_ROUNDING = {"float32": 1e-5, "float64": 1e-12}
"""A basis polynomial with a smaller norm is 0: the spectrum has too few distinct places for it."""


@operation
def modpoly_baseline(
    x: Operand,
    axis: int = -1,
    *,
    poly_order: int = 2,
    x_data: Coefficients = None,
    max_iter: int = 250,
    tol: float = 1e-3,
    nan_policy: FitPolicy = "raise",
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The modified polynomial baseline (ModPoly) of Lieber and Mahadevan-Jansen.

    A polynomial in `x_data`, by default the channel's number, is fitted again and again to what
    lies below the last fit. Each spectrum stops once its fit changes by less than `tol`.

    >>> tk.modpoly_baseline([1, 2, 3, 40, 5, 6, 7], poly_order=1).round(1).tolist()
    [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]
    """
    poly_order = arguments.count("poly_order", poly_order)
    tol, max_iter = stopping_rule(tol, max_iter)
    y, axis = spectra(x, axis, nan_policy)
    counts = has_weight(y, nan_policy)
    basis = _orthonormal(_abscissa(x_data, y, axis), counts, axis, poly_order)
    low, high = bounds(y, axis)
    pedestal, unit = pedestal_of(low, high), unit_of(low, high)

    def fitted(rest: Any) -> tuple[list[Any], Any]:
        """A fit's coefficients, and what is left below it."""
        found = [total(rest * each, axis) for each in basis]
        return found, where(counts, np.minimum(rest - _combined(found, basis), 0), 0)

    # Each step fits only what the last one left, so that its rounding shrinks with the steps.
    def step(states: States) -> tuple[States, Tracer]:
        rest, *coefficients = states
        changes, rest = fitted(rest)
        size = np.maximum(_norm([coefficients[0] + level, *coefficients[1:]]), EPSILON * unit)
        goes_on = _norm(changes) / size >= Scalar(tol)
        return [rest, *map(add, coefficients, changes)], ~goes_on

    level = pedestal * unit / basis[0]
    first, rest = fitted(where(counts, (y - pedestal) * unit, 0))
    _, *coefficients = iterate(step, [rest, *first], axis, max_iter)
    return converted(_combined(coefficients, basis) / unit + pedestal, dtypes.mean_type(x.dtype))


def _combined(coefficients: Sequence[Any], basis: Sequence[Any]) -> Any:
    return reduce(add, (c * each for c, each in zip(coefficients, basis, strict=True)))


def _norm(coefficients: Sequence[Any]) -> Any:
    """That of the polynomial's values too, since the basis is orthonormal."""
    return np.sqrt(_combined(coefficients, coefficients))


def _abscissa(x_data: Any, y: Tracer, axis: int) -> Tracer:
    """The channels' places, scaled to run from -1 to 1."""
    if isinstance(x_data, Tracer):
        places: Any = beside("x_data", x_data, y, axis)
        check_length("x_data", places.shape[axis], y, axis)
        is_float = places.dtype in dtypes.FLOATS
        places = converted(places, dtypes.working_type(places.dtype) if is_float else y.dtype)
        low, high = reductions.minmax(places, axis, keepdims=True)
        scaled = (2 * places - (low + high)) / where(high == low, 1, high - low)
        return stored(converted(scaled, y.dtype))
    places = np.arange(y.shape[axis]) if x_data is None else on_host("x_data", x_data)
    check_length("x_data", len(places), y, axis)
    if not np.isfinite(places).all():
        raise ValueError("x_data must not hold NaN or infinity")
    low, high = places.min(), places.max()
    return table((2 * places - (low + high)) / (high - low or 1), y.dtype, y, axis)


def _orthonormal(t: Any, counts: Any, axis: int, order: int) -> list[Any]:
    """Polynomials in `t` of rising degree, orthonormal over the places that count.

    They follow from Forsythe's recurrence. The first is a value, and those above `order` are 0.
    """

    def inner(a: Any, b: Any) -> Any:
        return total(where(counts, a * b, 0), axis)

    count = total(counts.astype(t.dtype), axis)
    highest = np.minimum(count - 1, Scalar(order))
    basis, norm = [1 / np.sqrt(count)], None
    for degree in range(1, (order // _TERMS_PER_MODULE + 1) * _TERMS_PER_MODULE):
        raised = (t - inner(t * basis[-1], basis[-1])) * basis[-1]
        if norm is not None:
            raised = raised - norm * basis[-2]
        norm = np.sqrt(inner(raised, raised))
        basis.append(raised * where((degree > highest) | (norm < _ROUNDING[t.dtype]), 0, 1 / norm))
    return basis
