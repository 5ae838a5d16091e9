"""Sums of products: the dot product, convolution and polynomials."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..language import dtypes, places
from .forms import implements
from .host import has_traced, plain
from .line import Line, lifted
from .scope import current


@implements(np.matmul, np.vecdot, np.vdot, np.linalg.vecdot)
def _inner_product(a: Any, b: Any, /) -> Any:
    x, y = lifted(a), lifted(b)
    if not (x.ndim and y.ndim):
        raise ValueError("an inner product takes two lines, not a value; multiply with *")
    if x.length != y.length:
        raise ValueError(f"lines of lengths {x.length} and {y.length} have no inner product")
    dtype = np.result_type(x.dtype, y.dtype).name
    terms: Any = x.astype(dtypes.working_type(dtype)) * y.astype(dtypes.working_type(dtype))
    return np.any(terms) if dtype == "bool" else np.sum(terms).astype(dtype)


@implements(np.dot, np.inner)
def _dot(a: Any, b: Any) -> Any:
    x, y = lifted(a), lifted(b)
    return _inner_product(x, y) if x.ndim and y.ndim else x.astype(x.dtype) * y.astype(y.dtype)


def _correlated(x: Line, weights: Line, mode: Any, *, leans_right: bool = False) -> Line:
    """The part of the full correlation that `mode` asks for. Where "same" cannot be centred, it
    leans to the left, unless it `leans_right`."""
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"mode must be 'full', 'same' or 'valid', not {mode!r}")
    short, long = sorted((x.length, weights.length))
    if not short:
        raise ValueError("neither line of a convolution or a correlation may be empty")
    skipped, length = {
        "full": (0, long + short - 1),
        "same": ((short - 1 + leans_right) // 2, long),
        "valid": (short - 1, long - short + 1),
    }[mode]
    dtype = np.result_type(x.dtype, weights.dtype).name
    working = "uint32" if dtype == "bool" else dtypes.working_type(dtype)
    line, taps = (each.astype(working).as_line() for each in (x, weights))
    before, after = weights.length - 1 - skipped, length + skipped - x.length
    return Line(places.correlate(line, taps, current().axis, before, after), 1).astype(dtype)


@implements(np.convolve)
def _convolve(a: Any, v: Any, mode: Any = "full") -> Line:
    return _correlated(lifted(a), lifted(v).ravel()[::-1], mode)


@implements(np.correlate)
def _correlate(a: Any, v: Any, mode: Any = "valid") -> Line:
    x, weights = lifted(a), lifted(v)
    # NumPy swaps the lines if the second is longer, and reverses the result.
    return _correlated(x, weights, mode, leans_right=weights.length > x.length)


@implements(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    coefficients = lifted(p) if has_traced(p) else np.asarray(plain(p))
    x = lifted(x)
    total = np.zeros_like(x)
    for place in range(len(coefficients)):
        total = total * x + coefficients[place]
    return total
