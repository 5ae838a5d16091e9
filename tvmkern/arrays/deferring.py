"""The calls on a `tk.Array` that are left to NumPy, which sees its memory if that is the host's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from .array import Array

is_inside_numpy = ContextVar("is_inside_numpy", default=False)
"""Whether a function of NumPy's is at work. It expects NumPy arrays of the ufuncs that it calls."""

_ANY_ARRAY = np.empty(0)


def _on_host(x: Any) -> Any:
    if type(x) in (list, tuple):
        return type(x)(map(_on_host, x))
    return np.asarray(x) if isinstance(x, Array) else x


def call(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """With NumPy's view of each `tk.Array`. One on a GPU raises `TypeError`."""
    seen = {name: _on_host(x) for name, x in kwargs.items()}
    result = function(*map(_on_host, args), **seen)
    if isinstance(out := kwargs.get("out"), tuple) and len(out) == 1 and out[0] is not None:
        return out[0]
    return result


def array_function(
    function: Any, types: Sequence[type], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """NumPy's own code gets the array itself, since `np.shape` or `np.flip` needs no values."""
    if not all(each is np.ndarray or issubclass(each, Array) for each in types):
        return call(function, args, kwargs)  # another library's array takes it from there
    token = is_inside_numpy.set(True)
    try:
        return _ANY_ARRAY.__array_function__(function, (np.ndarray,), args, kwargs)
    finally:
        is_inside_numpy.reset(token)
