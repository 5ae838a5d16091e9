"""The lines that an operation takes besides its input, such as weights."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..arrays import array_likes
from ..language.places import laid_along
from ..language.tracer import Tracer

Numbers = np.ndarray[Any, np.dtype[np.float64]]


def on_host(name: str, values: Any) -> Numbers:
    """A line that was given as a list or a NumPy array."""
    array_likes.check_extras(values)
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{name} must have one axis, but is ragged") from None
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if array.ndim != 1:
        raise ValueError(f"{name} must have one axis, not shape {array.shape}")
    return array.astype(np.float64)


def beside(name: str, line: Tracer, x: Tracer, axis: int) -> Tracer:
    """One line for all those of `x`, or one for each, with the rank of `x`."""
    if line.ndim == 1 < x.ndim:
        return laid_along(line, axis, x.ndim)
    sizes = enumerate(zip(line.shape, x.shape, strict=False))
    if line.ndim != x.ndim or any(at != axis and 1 != m != n != 1 for at, (m, n) in sizes):
        raise ValueError(
            f"{name} has shape {line.shape}, but must be one line, or one for each line of "
            f"shape {x.shape} along axis {axis}"
        )
    return line


def check_length(name: str, length: int, x: Tracer, axis: int) -> None:
    if length != x.shape[axis]:
        raise ValueError(f"{name} has {length} elements, but each line of x has {x.shape[axis]}")
