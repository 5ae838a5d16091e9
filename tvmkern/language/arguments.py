"""Checking the types of options, with errors that name them."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple


def integer(name: str, value: Any) -> int:
    try:
        if not isinstance(value, bool):
            return operator.index(value)
    except TypeError:
        pass
    raise TypeError(f"{name} must be an integer, not the {type(value).__name__} {value!r:.40}")


def number(name: str, value: Any) -> int | float:
    """An int stays exact. An array of one number counts as that number."""
    if isinstance(value, np.generic | np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, int):
        return value
    try:
        if not isinstance(value, str | bytes):
            return float(value)
    except (TypeError, ValueError):
        pass
    raise TypeError(f"{name} must be a number, not the {type(value).__name__} {value!r:.40}")


def count(name: str, value: Any, least: int = 0) -> int:
    if (found := integer(name, value)) < least:
        raise ValueError(f"{name} must be at least {least}, not {found}")
    return found


def positive(name: str, value: Any) -> float:
    if not 0 < (found := number(name, value)) < math.inf:
        raise ValueError(f"{name} must be finite and above 0, not {found}")
    return float(found)


def one_of(name: str, value: Any, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def one_axis(axis: Any, ndim: int) -> int:
    return normalize_axis_index(integer("axis", axis), ndim)


def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    """None, an int or a tuple of them, as distinct non-negative axes."""
    if axis is None or (ndim == 0 and isinstance(axis, int) and axis in (0, -1)):
        return tuple(range(ndim))
    if isinstance(axis, tuple | list):
        return normalize_axis_tuple([one_axis(each, ndim) for each in axis], ndim, "axis")
    return (one_axis(axis, ndim),)


def pair(name: str, value: Any) -> None:
    problem = f"{name} must be two numbers, (low, high), not {value!r:.40}"
    try:
        low, high = (number(name, each) for each in value)
    except (TypeError, ValueError) as error:
        raise type(error)(problem) from None
    if low > high:
        raise ValueError(f"{name} is ({low}, {high}), but its max must be larger than its min")


def shares_memory(x: Any) -> bool:
    """Whether it is an array that lends its memory, on whatever device that is."""
    return hasattr(x, "__dlpack__") or hasattr(x, "__cuda_array_interface__")
