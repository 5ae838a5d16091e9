"""Indexing a line: by a slice, by ints from the host, or by computed ones."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..language import arguments, places
from ..language.promotion import literal
from ..language.tracer import Scalar, Tracer
from .errors import MASK, ONE_AXIS, unsupported
from .forms import implements
from .host import Number, has_traced, plain
from .line import Line, lifted
from .scope import current


def check_axis(axis: Any) -> None:
    """A line has one axis, which None, 0 and -1 all mean."""
    if not arguments.axes_of(plain(axis), 1):
        raise unsupported("axis=()", "leave the axis out")


def positions(length: int) -> Any:
    """The line 0, 1, 2, ..."""
    scope = current()
    return Line(places.positions(scope.axis, scope.ndim, length), 1)


def gathered(y: Line, index: Line, *, is_checked: bool = False) -> Any:
    """The elements at computed places. Unchecked, one out of range gives the nearest."""
    if not y.length and index.length:
        raise IndexError("an empty line has no element to take")
    found = places.take(
        y.as_line(), index.tracer.astype("int64"), current().axis, is_checked=is_checked
    )
    return Line(found, index.ndim)


@implements("index")
def _indexed(array: Any, index: Any) -> Any:
    y = lifted(array)
    parts = [each for each in (index if type(index) is tuple else [index]) if each is not ...]
    if not parts:
        return Line(y.tracer, y.ndim, base=y)
    if any(each is None for each in parts):
        if y.ndim or len(parts) > 1:
            raise unsupported("a new axis, as in y[:, None],", ONE_AXIS)
        return Line(y.as_line(), 1)
    if len(parts) > y.ndim:
        what = "a line has one axis" if y.ndim else "a value has no axis"
        raise IndexError(f"too many indices: {what}")
    (index,) = parts
    if isinstance(index, slice):
        return _sliced(y, index)
    return _computed(y, lifted(index)) if has_traced(index) else _from_host(y, index)


def _sliced(y: Line, index: slice) -> Line:
    if has_traced([index.start, index.stop, index.step]):
        raise unsupported(
            "a slice with computed bounds",
            "index with y[start + np.arange(width)], or mask the line with np.where",
        )
    chosen = range(y.length)[plain(index)]
    step = Scalar(chosen.step) if type(index.step) is Number else chosen.step
    return Line(
        places.sliced(y.as_line(), current().axis, chosen.start, len(chosen), step), 1, base=y
    )


def _computed(y: Line, index: Line) -> Any:
    if index.dtype.kind == "b":
        raise unsupported("indexing by a mask, whose result's length depends on the data,", MASK)
    if index.dtype.kind not in "iu":
        raise IndexError(f"an index must be an integer, not {index.dtype}; use .astype(int)")
    return gathered(y, index, is_checked=True)


def _from_host(y: Line, index: Any) -> Any:
    """Such places are checked at once. A mask from the host has a known length."""
    chosen = np.asarray(plain(index))
    if chosen.dtype.kind == "b" and chosen.ndim == 1:
        if len(chosen) != y.length:
            raise IndexError(f"a mask of length {len(chosen)} does not fit a line of {y.length}")
        chosen = np.flatnonzero(chosen)
    if chosen.dtype.kind == "b" or chosen.ndim > 1:
        raise unsupported("an index that adds an axis", ONE_AXIS)
    if chosen.dtype.kind not in "iu" and chosen.size and type(plain(index)) is not int:
        raise IndexError(f"an index must be a slice or integers, not {index!r:.40}")
    for place in (chosen.min(), chosen.max()) if chosen.size else ():
        if not -y.length <= int(place) < y.length:
            raise IndexError(f"index {place} is out of bounds for a line of length {y.length}")
    if chosen.ndim:
        return gathered(y, lifted(chosen, "int64"))
    place = operator.index(chosen)
    is_an_end = type(index) is int and place in (0, -1)  # any other may come from `len`
    at = Tracer(literal("int64", place if is_an_end else Scalar(place)))
    return Line(places.take(y.as_line(), at, current().axis, is_checked=False), 0)


@implements(np.take)
def _take(a: Any, indices: Any, axis: Any = None, out: None = None, mode: str = "raise") -> Any:
    check_axis(axis)
    y = lifted(a)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    if mode == "raise":
        return y[list(indices) if type(indices) is tuple else indices]
    index: Any = lifted(indices).astype("int64")
    return gathered(y, index % y.size if mode == "wrap" else np.maximum(index, 0))


@implements(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    return _take(arr, indices, axis)
