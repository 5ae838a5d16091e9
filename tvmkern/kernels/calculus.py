"""NumPy's differences, derivatives and integrals, by its own formulas."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..language import dtypes
from .forms import implements
from .indexing import check_axis
from .line import joined, lifted


def _line(name: str, x: Any) -> Any:
    if not (y := lifted(x)).ndim:
        raise ValueError(f"np.{name} takes a line, not a value")
    return y


@implements(np.diff)
def _diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    check_axis(axis)
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if n == 0:
        return a
    y: Any = joined([lifted(x) for x in (prepend, _line("diff", a), append) if x is not None])
    for _ in range(n):
        y = y[1:] != y[:-1] if y.dtype == bool else y[1:] - y[:-1]
    return y


@implements(np.ediff1d)
def _ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    y = np.ravel(lifted(ary))
    parts = [lifted(x) for x in (to_begin, y[1:] - y[:-1], to_end) if x is not None]
    return np.concatenate(parts, axis=None, dtype=y.dtype)


@implements(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    check_axis(axis)
    y = _line("trapezoid", y)
    widths = dx if x is None else _diff(x)
    return np.sum(widths * (y[1:] + y[:-1]) / 2.0)


@implements(np.gradient)
def _gradient(f: Any, spacing: Any = 1.0, /, *, axis: Any = None, edge_order: Any = 1) -> Any:
    check_axis(axis)
    y = _line("gradient", f)
    if edge_order not in (1, 2):
        raise ValueError(f"edge_order must be 1 or 2, not {edge_order}")
    if y.length <= edge_order:
        raise ValueError(f"np.gradient needs at least {edge_order + 1} elements, not {y.length}")
    if y.dtype.kind in "iu":
        y = y.astype("float64")
    dtype = dtypes.mean_type(y.dtype.name)
    if not lifted(spacing).ndim:
        return joined([part.astype(dtype) for part in _evenly(y, spacing, edge_order)])
    x = lifted(spacing)
    if x.length != y.length:
        raise ValueError(f"a line of length {y.length} needs as many coordinates, not {x.length}")
    steps = _diff(x.astype("float64") if x.dtype.kind in "iu" else x)
    first, inner, last = _unevenly(y, steps, edge_order)
    # With even steps NumPy leaves out the middle element, which shows where that is not finite.
    inner = np.where(np.all(steps == steps[0]), _evenly(y, steps[0], 1)[1], inner)
    return joined([part.astype(dtype) for part in (first, inner, last)])


def _weighted(y: Any, weights: Sequence[Any]) -> Any:
    a, b, c = weights
    return a * y[:-2] + b * y[1:-1] + c * y[2:]


def _evenly(y: Any, dx: Any, edge_order: int) -> list[Any]:
    """The derivative at the first element, at the inner ones, and at the last."""
    inner = (y[2:] - y[:-2]) / (2.0 * dx)
    if edge_order == 1:
        return [(y[1:2] - y[:1]) / dx, inner, (y[-1:] - y[-2:-1]) / dx]
    first = _weighted(y[:3], (-1.5 / dx, 2.0 / dx, -0.5 / dx))
    return [first, inner, _weighted(y[-3:], (0.5 / dx, -2.0 / dx, 1.5 / dx))]


def _unevenly(y: Any, steps: Any, edge_order: int) -> list[Any]:
    """As `_evenly`, from the parabola through each element and its neighbours."""
    a, b = steps[:-1], steps[1:]
    inner = _weighted(y, (-b / (a * (a + b)), (b - a) / (a * b), a / (b * (a + b))))
    if edge_order == 1:
        return [(y[1:2] - y[:1]) / steps[0], inner, (y[-1:] - y[-2:-1]) / steps[-1]]
    a, b = steps[0], steps[1]
    first = _weighted(
        y[:3], (-(2.0 * a + b) / (a * (a + b)), (a + b) / (a * b), -a / (b * (a + b)))
    )
    a, b = steps[-2], steps[-1]
    last = _weighted(y[-3:], (b / (a * (a + b)), -(a + b) / (a * b), (2.0 * b + a) / (b * (a + b))))
    return [first, inner, last]
