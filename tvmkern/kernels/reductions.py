"""NumPy's reductions of a line."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..language import dtypes, functions
from ..operations import reductions as tk
from .errors import unsupported
from .forms import FORMS, check_arguments, implements, name_of
from .host import has_traced
from .indexing import check_axis
from .line import Line, broadcast, lifted
from .scope import current

Reduction = Callable[..., Any]


def reduction(function: Any, positional: str) -> Callable[[Reduction], Reduction]:
    """Register a function from a line to a value as NumPy's `function`, whose parameters after
    the array are `positional`. It need not know of `axis` and `keepdims`."""

    def register(body: Reduction) -> Reduction:
        @implements(function)
        def form(a: Any, *args: Any, **kwargs: Any) -> Any:
            options = dict(zip(positional.split(), args, strict=False)) | kwargs
            check_axis(options.pop("axis", None))
            y, keepdims = lifted(a), options.pop("keepdims", False)
            options = {name: x for name, x in options.items() if x is not None}
            check_arguments(name_of(function), body, [y], options)
            found = body(Line(y.as_line(), 1), **options)
            return kept(found, y.ndim if keepdims else 0)

        return body

    return register


def kept(found: Any, ndim: int) -> Any:
    """Values as they are, or as lines of length 1."""
    if isinstance(found, tuple):
        return tuple(kept(each, ndim) for each in found)
    return Line(found.tracer, ndim)


def only(y: Line, where: Any, otherwise: Any) -> Any:
    """The line, with another number in the places that a reduction's `where` leaves out."""
    if where is True:
        return y
    mask: Any = broadcast(lifted(where), y.length)
    if mask.dtype != bool:
        raise TypeError(f"where must be a mask of booleans, not {mask.dtype}")
    return np.where(mask, y, lifted(otherwise, y.dtype).astype(y.dtype))


def _total(
    add: Reduction, y: Line, dtype: Any = None, initial: Any = None, where: Any = True
) -> Any:
    total = add(only(y, where, 0), dtype=dtype)
    return total if initial is None else total + lifted(initial, total.dtype).astype(total.dtype)


def _mean(op: str, y: Any, dtype: Any = None, where: Any = True) -> Any:
    """Unlike `tk.mean`, it gives NaN for an empty line."""
    result = dtypes.mean_type(y.dtype.name) if dtype is None else dtypes.name_of(dtype)
    if where is not True or result not in dtypes.FLOATS:
        counted = ~np.isnan(only(y, where, 0)) if op == "nanmean" else np.ones_like(y, bool)
        counted, working = counted & where, dtypes.working_type(result)
        total, count = np.sum(y, dtype=working, where=counted), np.count_nonzero(counted)
        return (total / (count.astype(working) if result in dtypes.FLOATS else count)).astype(
            result
        )
    x = (y if dtype is None else y.astype(result)).tracer
    (found,) = functions.reduce(
        op if x.dtype in dtypes.FLOATS else "mean", x, [current().axis], result
    )
    return Line(found, 0)


def _spread(
    measure: Reduction,
    y: Line,
    dtype: Any = None,
    ddof: Any = 0,
    correction: Any = None,
    where: Any = True,
) -> Any:
    if dtype is not None and dtypes.name_of(dtype) not in dtypes.FLOATS:
        raise unsupported(f"a variance in {dtypes.name_of(dtype)}", "convert it with .astype")
    x = y if dtype is None else y.astype(np.result_type(y.dtype, dtype))
    found = measure(x, ddof=ddof, correction=correction, where=where)
    return found if dtype is None else found.astype(dtype)


def _extreme(
    find: Reduction, pair: np.ufunc, y: Line, initial: Any = None, where: Any = True
) -> Any:
    if initial is None:
        if where is not True:
            raise ValueError(f"{pair.__name__} has no identity, so where= needs initial=")
        if not y.length:
            raise ValueError(f"an empty line has no {pair.__name__}; pass initial=")
        return find(y)
    if not has_traced(initial):
        return find(only(y, where, initial), initial=initial)
    seed = lifted(initial).astype(y.dtype)
    return pair(find(only(y, where, seed)), seed) if y.length else seed


def _position(find: Reduction, y: Line) -> Any:
    if not y.length:
        raise ValueError(f"an empty line has no {find.__name__}")
    return find(y)


for _name in ("sum", "nansum"):
    reduction(getattr(np, _name), "axis dtype out keepdims initial where")(
        partial(_total, getattr(tk, _name))
    )
for _name in ("mean", "nanmean"):
    reduction(getattr(np, _name), "axis dtype out keepdims")(partial(_mean, _name))
for _name in ("var", "std", "nanvar", "nanstd"):
    reduction(getattr(np, _name), "axis dtype out ddof keepdims")(
        partial(_spread, getattr(tk, _name))
    )
for _name, _pair in {
    "min": np.minimum,
    "max": np.maximum,
    "nanmin": np.fmin,
    "nanmax": np.fmax,
}.items():
    reduction(getattr(np, _name), "axis out keepdims initial where")(
        partial(_extreme, getattr(tk, _name), _pair)
    )
for _name in ("argmin", "argmax", "nanargmin", "nanargmax"):
    reduction(getattr(np, _name), "axis out")(partial(_position, getattr(tk, _name)))
FORMS[np.amin], FORMS[np.amax] = FORMS[np.min], FORMS[np.max]


@reduction(np.count_nonzero, "axis")
def _count_nonzero(y: Line) -> Any:
    return tk.count_nonzero(y)


@reduction(np.any, "axis out keepdims")
def _any(y: Line, where: Any = True) -> Any:
    return tk.count_nonzero(only(y, where, 0)) != 0


@reduction(np.all, "axis out keepdims")
def _all(y: Line, where: Any = True) -> Any:
    return tk.count_nonzero(np.logical_not(only(y, where, 1))) == 0


@reduction(np.ptp, "axis out keepdims")
def _ptp(y: Any) -> Any:
    return np.max(y) - np.min(y)


@reduction(np.average, "axis weights returned")
def _average(y: Any, weights: Any = None, returned: bool = False) -> Any:
    if weights is None:
        mean = np.mean(y)
        return (mean, lifted(y.size, mean.dtype)) if returned else mean
    w = lifted(weights)
    if not w.ndim or w.length != y.length:
        raise ValueError(f"a line of length {y.length} needs as many weights, not {w.length}")
    if not y.length:
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    dtype = np.result_type(y.dtype, w.dtype, *([] if y.dtype.name in dtypes.FLOATS else [float]))
    total = np.sum(w, dtype=dtype)
    mean = np.sum(y.astype(dtype) * w.astype(dtype)) / total
    return (mean, total) if returned else mean


@reduction(np.linalg.norm, "ord axis keepdims")
@reduction(np.linalg.vector_norm, "")
def _norm(y: Any, ord: Any = 2) -> Any:
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order {ord!r} for vectors")
    x = y.astype(dtypes.mean_type(y.dtype.name))
    if ord == 2:
        return np.sqrt(np.dot(x, x))
    if ord == 0:
        return tk.count_nonzero(x).astype(x.dtype)
    if ord == 1:
        return np.sum(abs(x))
    if abs(ord) == np.inf:
        return np.max(abs(x), initial=0) if ord > 0 else np.min(abs(x))
    return (np.sum((abs(x) ** ord).astype(x.dtype)) ** (1 / ord)).astype(x.dtype)


@implements(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = (lifted(x) if isinstance(x, list | tuple) else x for x in (a, b))
    b = b * 1.0
    close = ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


@implements(np.allclose)
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return np.all(_isclose(a, b, rtol, atol, equal_nan))
