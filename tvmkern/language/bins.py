"""A histogram's bins: how many there may be, and where NumPy puts their edges."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import arguments

MAX_BINS = 1 << 28
Edges = np.ndarray[Any, Any]
_SAMPLED_AS = {"bfloat16": "float32", "bool": "uint8"}


def check_bins(name: str, bins: int, least: int) -> int:
    if not least <= bins <= MAX_BINS:
        raise ValueError(f"{name} must be from {least} to {MAX_BINS}, not {bins}")
    return bins


def check_binning(bins: Any) -> int:
    """The number of equal bins."""
    if not hasattr(bins, "__index__") or are_edges(bins):
        raise TypeError(
            f"bins must be a number of equal bins, or their edges, not {type(bins).__name__}"
        )
    return check_bins("bins", operator.index(bins), 1)


def are_edges(bins: Any) -> bool:
    """Whether the argument `bins` is a sequence or an array, and not one number."""
    is_sequence = isinstance(bins, Sequence) and not isinstance(bins, str | bytes)
    return is_sequence or bool(getattr(bins, "ndim", 0))


def check_edges(edges: Edges) -> Edges:
    """A copy in native byte order. Edges may be equal, or infinite."""
    if edges.ndim != 1:
        raise ValueError(f"bins must be 1d, when an array, not of shape {edges.shape}")
    if not 1 <= len(edges) <= MAX_BINS + 1:
        raise ValueError(f"bins must have from 1 to {MAX_BINS + 1} edges, not {len(edges)}")
    if (edges != edges).any():
        raise ValueError("bins must increase monotonically, but an edge is NaN")
    if (falls := np.flatnonzero(edges[:-1] > edges[1:])).size:
        first, second = edges[falls[0] :][:2]
        raise ValueError(f"bins must increase monotonically, but {second} follows {first}")
    return edges.astype(edges.dtype.newbyteorder("="))


def edges_for(
    dtype: str, bins: Any, limits: Any, found: Sequence[Any] = ()
) -> np.ndarray[Any, Any]:
    """NumPy's edges for data of `dtype`, over `limits` or else between the `found` bounds."""
    count = check_binning(bins)
    if limits is not None:
        arguments.pair("range", limits)
    sample = np.array([each for each in found if each == each], _SAMPLED_AS.get(dtype, dtype))
    with np.errstate(all="ignore"):
        if limits is not None or not is_too_wide(sample):
            return _spaced(sample, count, limits)
        return _doubled(_spaced(sample / 2, count, None))


def is_too_wide(ends: np.ndarray[Any, Any]) -> bool:
    """Whether the distance between two finite floats overflows their type."""
    with np.errstate(all="ignore"):
        is_finite = ends.size > 0 and ends.dtype.kind == "f" and np.isfinite(ends).all()
        return bool(is_finite and np.isinf(ends[-1] - ends[0]))


def _doubled(edges: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    edges *= 2
    return edges


def _spaced(sample: np.ndarray[Any, Any], bins: int, limits: Any) -> np.ndarray[Any, Any]:
    """NumPy's edges, or an error that says why their type cannot hold them."""
    if limits is not None and is_too_wide(np.array(limits)):
        return _doubled(_spaced(sample, bins, [each / 2 for each in limits]))
    try:
        edges = np.histogram_bin_edges(sample, bins, limits)
        if np.isfinite(edges[[0, -1]]).all() and (edges[:-1] < edges[1:]).all():
            return edges
    except ValueError as error:
        if "Too many bins" not in str(error):
            raise
    low, high = limits if limits is not None else sample if sample.size else (0, 1)
    raise ValueError(
        f"Too many bins for the range: {bins + 1} distinct edges from {low} to {high} do not fit "
        f"the type that NumPy gives them for {sample.dtype}; use fewer bins, or a wider dtype"
    )
