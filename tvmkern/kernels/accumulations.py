"""Running totals, products, and the `accumulate` and `reduce` of NumPy's ufuncs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..language import dtypes, functions, ufuncs
from ..operations.scans import cumsum
from .forms import implements, missing
from .indexing import check_axis, positions
from .line import Line, joined, lifted
from .loops import recur
from .reductions import kept, only, reduction
from .scope import current

_SCANS: dict[np.ufunc, str] = {
    np.minimum: "cummin",
    np.maximum: "cummax",
    np.fmin: "nancummin",
    np.fmax: "nancummax",
    np.logical_and: "cummin",
    np.logical_or: "cummax",
}
_REDUCTIONS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: np.sum,
    np.minimum: np.min,
    np.maximum: np.max,
    np.fmin: np.nanmin,
    np.fmax: np.nanmax,
    np.logical_and: np.all,
    np.logical_or: np.any,
}


def _terms(ufunc: np.ufunc, array: Any, dtype: Any) -> Any:
    """The line in the dtype that NumPy accumulates it in."""
    if ufunc not in ufuncs.UFUNCS:
        raise missing(f"np.{ufunc.__name__}")
    y = lifted(array)
    result = ufunc.accumulate(np.empty(0, y.dtype), dtype=dtype).dtype
    return Line(y.astype(result).as_line(), 1)


@implements("accumulate")
def _accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None) -> Any:
    check_axis(axis)
    if ufunc is np.add:
        return cumsum(array, dtype=dtype)
    y = _terms(ufunc, array, dtype)
    if ufunc in _SCANS:
        x = y.astype("uint8" if y.dtype == bool else y.dtype).tracer
        op = _SCANS[ufunc] if x.dtype in dtypes.FLOATS else _SCANS[ufunc].removeprefix("nan")
        found = functions.scan(op, x, current().axis, x.dtype, exclusive=False)
        return Line(found, 1).astype(y.dtype)
    if ufunc is np.multiply:
        return recur(np.multiply, y.dtype.type(1), y)

    def step(total: Any, term: Any, place: Any) -> Any:
        return np.where(place == 0, term, ufunc(total, term))

    return recur(step, y.dtype.type(0), y, positions(y.length))


@implements("reduce")
def _reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    check_axis(axis)
    y = _terms(ufunc, array, dtype)
    if ufunc is np.add:
        found = np.sum(array, dtype=dtype, initial=initial, where=where)
    elif ufunc in _REDUCTIONS and ufunc.identity is None:
        found = _REDUCTIONS[ufunc](y, initial=initial, where=where)
    elif ufunc in _REDUCTIONS:
        found = _REDUCTIONS[ufunc](y, where=where)
        found = found if initial is None else ufunc(found, initial)
    else:
        found = _in_order(ufunc, y, initial, where)
    return kept(found, lifted(array).ndim if keepdims else 0)


def _in_order(ufunc: np.ufunc, y: Line, initial: Any, where: Any) -> Any:
    """From the first element to the last, as NumPy goes: a product's overflow depends on that."""
    if ufunc.identity is not None:
        identity = np.array(ufunc.identity).astype(y.dtype)
        y, initial = only(y, where, identity), identity if initial is None else initial
    elif where is not True:
        raise missing(f"np.{ufunc.__name__}.reduce with where=")
    if initial is not None:
        y = joined([lifted(initial, y.dtype).astype(y.dtype), y])
    if not y.length:
        raise ValueError(f"{ufunc.__name__} has no identity, so an empty line needs initial=")
    return _accumulate(ufunc, y, dtype=y.dtype)[-1]


def _without_nan(y: Any, number: int) -> Any:
    return np.where(np.isnan(y), number, y) if y.dtype.name in dtypes.FLOATS else y


@reduction(np.prod, "axis dtype out keepdims initial where")
def _prod(y: Line, dtype: Any = None, initial: Any = None, where: Any = True) -> Any:
    return _reduce(np.multiply, y, dtype=dtype, initial=initial, where=where)


@reduction(np.nanprod, "axis dtype out keepdims initial where")
def _nanprod(y: Line, dtype: Any = None, initial: Any = None, where: Any = True) -> Any:
    return _prod(_without_nan(y, 1), dtype, initial, where)


def _running(ufunc: np.ufunc, *, skips_nan: bool = False) -> Callable[..., Any]:
    def form(a: Any, axis: Any = None, dtype: Any = None, *, include_initial: bool = False) -> Any:
        y = _without_nan(a, ufunc.identity) if skips_nan else a
        found = _accumulate(ufunc, y, axis, dtype)
        return joined([lifted(ufunc.identity, found.dtype), found]) if include_initial else found

    return form


implements(np.cumsum, getattr(np, "cumulative_sum", np.cumsum))(_running(np.add))
implements(np.cumprod, getattr(np, "cumulative_prod", np.cumprod))(_running(np.multiply))
implements(np.nancumsum)(_running(np.add, skips_nan=True))
implements(np.nancumprod)(_running(np.multiply, skips_nan=True))
