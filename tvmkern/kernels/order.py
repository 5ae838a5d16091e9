"""NumPy's medians and quantiles of a line, and tvmkern's."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..language import dtypes
from ..operations import clipping, order
from ..operations.quantile_ranks import Method, Quantiles
from .errors import unsupported
from .forms import implements
from .host import has_traced, plain
from .indexing import check_axis
from .line import Line, lifted
from .reductions import reduction
from .scope import current


def _median(skips_nan: bool, y: Line, overwrite_input: bool = False) -> Line:
    found = order.median_of(y.as_line(), current().axis, skips_nan)
    return Line(found.astype(dtypes.mean_type(y.dtype.name)), 0)


def _quantile(
    name: str,
    a: Any,
    q: Any,
    axis: Any = None,
    *,
    overwrite_input: bool = False,
    method: Method = "linear",
    keepdims: bool = False,
) -> Line:
    """`q` is one number, or a sequence that gives a line."""
    check_axis(axis)
    if has_traced(q) or np.ndim(plain(q)) > 1 or (np.ndim(plain(q)) and keepdims):
        raise unsupported("a q that is computed, or gives two axes,", "pass a number")
    y, shares = lifted(a), Quantiles(plain(q), 100 if "percentile" in name else 1, method)
    is_one, skips_nan = not shares.given.ndim, name.startswith("nan")
    may_be_nan = skips_nan and shares.result_type(y.dtype.name) in dtypes.FLOATS
    if not y.ravel().length and not may_be_nan:
        raise IndexError(f"{name} of an empty line has no value")  # the type that NumPy raises
    found = order.quantiles_of(y.as_line(), current().axis, shares, skips_nan, as_value=is_one)
    return Line(found, y.ndim * keepdims if is_one else 1)


@implements(clipping.sigma_clipped_stats)
def _clipped_stats(y: Line, axis: Any = None, sigma: float = 3.0, max_iter: int = 5) -> Any:
    line, along = y.as_line(), current().axis
    found = clipping.clipped_stats(line, along, sigma, max_iter, readmits=axis is not None)
    return tuple(Line(each, 0) for each in found)


reduction(np.median, "axis out overwrite_input keepdims")(partial(_median, False))
reduction(np.nanmedian, "axis out overwrite_input keepdims")(partial(_median, True))
for _name in ("quantile", "nanquantile", "percentile", "nanpercentile"):
    implements(getattr(np, _name), getattr(order, _name))(partial(_quantile, _name))
