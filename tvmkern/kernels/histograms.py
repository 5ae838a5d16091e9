"""The histogram of each line, with NumPy's edges and counts."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..language import arguments, dtypes, functions, places
from ..language.bins import are_edges, check_binning, check_bins, edges_for
from ..operations import histograms
from ..operations.morphology import moving_min
from .errors import unsupported
from .forms import implements
from .host import Number, has_traced, plain
from .indexing import gathered, positions
from .line import Line, lifted
from .scope import current


def _counts(
    op: str, y: Any, bins: int, weights: Any, result: str | None = None, **options: Any
) -> Line:
    """`functions.count` of one line."""
    axis, x, w = current().axis, y.as_line(), None
    if weights is not None:
        if (line := lifted(weights)).length != y.length:
            raise ValueError(
                f"a line of length {y.length} needs as many weights, not {line.length}"
            )
        w = line.as_line()
        x = places.spread(x, [w], axis)  # either may be the same for all lines
    counts = functions.count(op, x, [axis], bins, w, result, **options)
    return Line(functions.moved(counts, axis), 1)


@implements(histograms.bincount, np.bincount)
def _bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Line:
    bins = check_bins("minlength", arguments.integer("minlength", plain(minlength)), 0)
    y = lifted(x)
    if y.dtype.kind not in "biu":
        raise TypeError(f"bincount takes integers, not {y.dtype}")
    if y.length and (node := y.tracer.value.node).op == "table":  # captured, so the host knows it
        low, high = int(node.options["data"].min()), int(node.options["data"].max())
        if low < 0:
            raise ValueError(f"bincount takes no negative values, but the input holds {low}")
        bins = check_bins("the number of bins", max(bins, high + 1), 0)
    elif histograms.length_of_bincount(y.dtype.name, bins) is None:
        raise unsupported(
            "a bincount whose length depends on the data",
            "give a minlength that holds the whole dtype, as 256 for uint8, or use "
            "np.histogram(y, n, (0, n))",
        )
    return _counts("bincount", y, bins, weights, "float64", minlength=bins)


@implements(histograms.histogram)
def _histogram(
    y: Any,
    bins: Any = 10,
    range: Any = None,
    weights: Any = None,
    density: Any = False,
    clamp: bool = False,
) -> tuple[Any, Any]:
    counts: Any
    if are_edges(bins):
        given = histograms.given_edges(bins)
        counts = _counts("edge_histogram", y, len(given) - 1, weights, edges=given, clamp=clamp)
        edges: Any = lifted(given)
    else:
        y, count = y.astype("uint8") if y.dtype == bool else y, check_binning(bins)
        edges = (
            _own_edges(y, count) if range is None else lifted(edges_for(y.dtype.name, bins, range))
        )
        counts = _counts("bincount", _equal_bins(y, edges, clamp), count, weights, minlength=count)
    if weights is not None:
        counts = counts.astype(lifted(weights).dtype)
    return counts / np.diff(edges).astype("float64") / counts.sum() if density else counts, edges


def _equal_bins(y: Any, edges: Any, clamp: bool) -> Any:
    """Each element's bin, or -1."""
    count = edges.length - 1
    real = dtypes.working_type(edges.dtype.name)
    x, bounds = y.astype(edges.dtype).astype(real), edges.astype(real)
    low, high, last = bounds[0], bounds[-1], Number(count - 1)

    # Scaling finds the bin to within one, and then the edges decide. Halving prevents overflow.
    share = (x / 2 - low / 2) / (high / 2 - low / 2)
    place = np.fmin(np.fmax(share * Number(count), 0), last).astype("int32")
    place = place - (x < gathered(bounds, place)) + (x >= gathered(bounds, place + 1))
    is_counted = x == x if clamp else (x >= low) & (x <= high)
    return np.where(is_counted, np.clip(place, 0, last), -1)


def _own_edges(y: Any, bins: int) -> Any:
    """`np.linspace` between the line's least and greatest numbers."""
    dtype = edges_for(y.dtype.name, 1, None).dtype
    x = y.astype(dtype)
    if y.dtype.name in dtypes.FLOATS and y.length:  # a window of one element refuses infinity
        x = np.where(x == x, moving_min(np.where(x == x, x, 0), 1), x)
    low, high = np.nanmin(x, initial=np.inf), np.nanmax(x, initial=-np.inf)
    is_empty, is_flat = low > high, low == high
    low = np.where(is_empty, 0, np.where(is_flat, low - 0.5, low))
    high = np.where(is_empty, 1, np.where(is_flat, high + 0.5, high))
    place = positions(bins + 1)
    # The maximum changes nothing, but keeps the product and the sum from becoming one rounding.
    offsets = np.maximum(place.astype(dtype) * ((high - low) / Number(bins)), 0)
    return np.where(place == Number(bins), high, offsets + low)


@implements(np.histogram)
def _numpy_histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, Any]:
    """Unlike `tk.histogram`, it refuses to find the range of a line with NaN."""
    if has_traced([bins, range]):
        raise unsupported("a histogram with computed bins or range", "scale the line instead")
    y = lifted(a).ravel()
    y = y.astype("uint8") if y.dtype == bool else y
    if range is None and y.length and not are_edges(plain(bins)):
        y = moving_min(y, 1)
    return _histogram(y, plain(bins), plain(range), weights, density)
