"""Histograms: how many elements fall into each bin, or how much they weigh."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import array_likes
from ..arrays.operands import asarray
from ..language import dtypes
from ..language.arguments import axes_of, integer, shares_memory
from ..language.bins import Edges, are_edges, check_binning, check_bins, check_edges, edges_for
from ..language.functions import converted, count, stored, table
from ..language.places import sliced
from ..language.tracer import Tracer
from . import reductions
from .operation import Axes, Dims, Matching, Operand, Out, Where, operation


def given_edges(bins: Any) -> Edges:
    """A copy on the host, from wherever they lie."""
    if shares_memory(bins) and not isinstance(bins, np.ndarray):
        bins = asarray(bins, "cpu").numpy()
    array_likes.check_extras(bins)
    return check_edges(array_likes.to_numpy(bins))


def length_of_bincount(dtype: str, minlength: int) -> int | None:
    """None if the data decides it."""
    largest = 1 if dtype == "bool" else np.iinfo(dtype).max
    return minlength if dtype not in dtypes.SIGNED and minlength > largest else None


def _checked_weights(weights: Any, x: Tracer, axis: Axes) -> Tracer | None:
    if weights is None:
        return None
    if not isinstance(weights, Tracer):
        raise TypeError(f"weights must be an array, not {weights!r}")
    may_broadcast = axis is not None and weights.ndim == x.ndim
    pairs = zip(weights.shape, x.shape, strict=False)
    if weights.shape != x.shape and not (may_broadcast and all(m in (1, n) for m, n in pairs)):
        shared = ", or that with 1 for the axes that share them" * (axis is not None)
        raise ValueError(
            f"weights should have the same shape as the input, {x.shape}{shared}, "
            f"not {weights.shape}"
        )
    return weights


def _density(counts: Tracer, widths: Tracer) -> Any:
    total = reductions.sum(counts, -1, keepdims=True)
    return converted(counts, "float64") / widths / converted(total, "float64")


def _widths(edges: Tracer) -> Tracer:
    bins = edges.size - 1
    upper, lower = (stored(sliced(edges, 0, start, bins)) for start in (1, 0))
    return stored(converted(upper - lower, "float64"))


@operation
def bincount(
    x: Operand,
    minlength: int = 0,
    *,
    weights: Matching = None,
    axis: Axes = None,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """How often each non-negative integer occurs, as int64.

    With `weights`, one for each element, it gives the sum of those in each bin, as float64.
    With `axis`, those axes are counted over and the bins come last.

    >>> tk.bincount([[0, 2], [2, 2]], axis=1).tolist()
    [[1, 0, 1], [0, 0, 2]]
    >>> tk.bincount([0, 2, 2], weights=[0.5, 1.0, 2.0]).tolist()
    [0.5, 0.0, 3.0]
    """
    least = integer("minlength", minlength)
    axes, bins = axes_of(axis, x.ndim), check_bins("minlength", least, 0)
    if x.dtype in dtypes.FLOATS and x.size:
        raise TypeError(f"bincount takes integers, not {x.dtype}")
    length = length_of_bincount(x.dtype, bins) if x.size else bins
    w = _checked_weights(weights, x, axis)
    return count("bincount", x, axes, length, w, "float64", minlength=bins)


@operation
def histogram(
    x: Operand,
    bins: int | ArrayLike = 10,
    range: tuple[float, float] | None = None,
    *,
    weights: Matching = None,
    density: bool = False,
    clamp: bool = False,
    axis: Axes = None,
    device: Where = None,
    dim: Dims = None,
) -> tuple[Any, Any]:
    """`(counts, edges)`: how many values lie in each bin, exactly as NumPy counts.

    `bins` is a number of equal bins over `range`, or else their edges. With `weights`, one for each
    element, a bin has the sum of those, in their dtype. `density` scales each histogram so that its
    integral is 1. `clamp` puts values outside the range into the first and last bins. NaN is never
    counted.

    >>> counts, edges = tk.histogram([0.0, 1.0, 2.0, 9.0], 2, (0, 2), clamp=True)
    >>> counts.tolist(), edges.tolist()
    ([1, 3], [0.0, 1.0, 2.0])
    >>> tk.histogram([0.5, 2.0, 9.0], [0, 1, 10], weights=[1.0, 2.0, 4.0])[0].tolist()
    [1.0, 6.0]
    """
    axes, w = axes_of(axis, x.ndim), _checked_weights(weights, x, axis)
    if are_edges(bins):
        given = given_edges(bins)
        op, length, edge_type = "edge_histogram", len(given) - 1, dtypes.name_of(given.dtype)
        options: dict[str, Any] = {"edges": given}
    else:
        op, length = "histogram", check_binning(bins)
        edge_type = dtypes.name_of(edges_for(x.dtype, 1, range).dtype)
        options = {"bins": length, "limits": range}
    counts = count(op, x, axes, length, w, clamp=bool(clamp), **options)
    edges = Tracer(counts.value.node.give([length + 1], edge_type))
    if w is not None:
        counts = converted(counts, w.dtype)
    if not density:
        return counts, edges
    if op == "histogram":
        return _density(counts, _widths(edges)), edges
    with np.errstate(all="ignore"):
        return _density(counts, table(np.diff(given), "float64", edges)), edges
