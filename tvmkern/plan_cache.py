"""The one cache of plans, and the functions that users call, which look there first.

A call on plain arrays, with no `out` or `device`, finds its plan before anything is checked.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from . import system
from .arrays import tensors
from .arrays.array import Array
from .language.arguments import shares_memory
from .language.definition import PLACEMENT, Definition
from .runtime.context import MISSED, Repeat
from .runtime.layout import address_of

Route = Callable[[Sequence[Any], Mapping[str, Any], Hashable], Any]
"""Makes a call that has no cached plan. It is given the key under which to leave one, or None."""
Compiling = Callable[[Sequence[Any], Mapping[str, Any]], Any]
"""Makes a call inside `torch.compile`."""

_modules = sys.modules
_MAX_PLANS = 4096
_LONGEST_KEY = 1 << 18
"""In bytes, the largest array of coefficients by whose values a plan is kept."""
_PLAIN = (int, float, str, type(None), type, np.dtype)
_EXACT = {bool, str, type(None), np.int32, np.int64}
"""Two of one such type that are equal are the same option."""
_FLOATS = {np.float32, np.float64}


plans: dict[Hashable, Any] = {}
"""A `BoundPlan` by the views of a call's operands; a `Repeat` by the operands themselves."""
system.after_fork(plans.clear)


def repeating(definition: Definition, route: Route, compiling: Compiling) -> Callable[..., Any]:
    """The function that users call. It runs for every small call, so it spares every step that
    Python would charge for."""
    count, ndarray = len(definition.operands), np.ndarray

    def call(*args: Any, **kwargs: Any) -> Any:
        if "torch" in _modules and tensors.is_compiling():
            return compiling(args, kwargs)
        options = args[count:]
        key: Any = definition
        for x in options:  # their types count too, since `axis=1.0` equals `axis=1`
            key = (key, x, (*map(type, x),) if type(x) is tuple else type(x))
        if kwargs:
            for name, x in kwargs.items():
                key = (key, name, x, (*map(type, x),) if type(x) is tuple else type(x))
        addresses = []
        for x in args[:count]:
            if type(x) is Array:
                view = x._view
                addresses.append(address := view.address)
                key = (key, view.backend, view.layout, address & 15)
            elif type(x) is ndarray:
                addresses.append(address := address_of(x))
                key = (key, x.shape, x.strides, x.dtype, address & 7)
            elif found := _fingerprint(x):
                addresses.append(address := found[0])
                key = (key, found[1], address & 15)
            elif type(x) is int:
                key = (key, x)
            else:
                return route(args, kwargs, None)
        try:
            repeat: Repeat | None = plans.get(key)
        except TypeError:  # an option cannot be hashed
            return _with_array_options(definition, route, args, kwargs)
        if repeat and (result := repeat(addresses, args)) is not MISSED:
            return result
        if any(map(shares_memory, (*options, *kwargs.values()))):  # a tensor can be hashed
            return _with_array_options(definition, route, args, kwargs)
        return route(args, kwargs, key if len(args) >= count else None)

    return call


def _with_array_options(
    definition: Definition, route: Route, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """A call with a mask or weights, which a plan reads; or with numbers, such as edges, which it
    holds."""
    names, values = (*definition.parameters[: len(args)], *kwargs), (*args, *kwargs.values())
    if len(names) != len(values) or any(kwargs.get(name) is not None for name in PLACEMENT):
        return route(args, kwargs, None)
    key: Any = (definition, names, len(args))
    addresses = []
    for name, x in zip(names, values, strict=True):
        if (found := _placed(x)) and definition.reads(name, x):
            addresses.append(found[0])
            key = (key, found[1], found[0] & 15)
        else:
            try:
                key = (key, frozen(x))
            except TypeError:
                return route(args, kwargs, None)
    repeat: Repeat | None = plans.get(key)
    if repeat and (result := repeat(addresses, values)) is not MISSED:
        return result
    return route(args, kwargs, key)


def repeating_kernel(
    definition: Definition, route: Route, compiling: Compiling
) -> Callable[..., Any]:
    """As `repeating`, for a user's kernel, any of whose arguments may be an array.

    It takes the arguments as a tuple and a dict.
    """
    ndarray = np.ndarray

    def call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if "torch" in _modules and tensors.is_compiling():
            return compiling(args, kwargs)
        key: Any = (definition, *kwargs) if kwargs else definition
        values = (*args, *kwargs.values()) if kwargs else args
        addresses = []
        for x in values:
            kind = type(x)
            if kind is ndarray and (shape := x.shape):
                addresses.append(address := address_of(x))
                key = (key, shape, x.strides, x.dtype, address & 7)
            elif kind is int:
                key = (key, x)
            elif kind is float:  # -0.0 equals 0.0, and NaN nothing
                key = (key, kind, x if x and x == x else x.hex())
            elif kind is Array:
                view = x._view
                addresses.append(address := view.address)
                key = (key, view.backend, view.layout, address & 15)
            elif kind in _EXACT or (kind in _FLOATS and x and x == x):
                key = (key, kind, x)
            elif found := _fingerprint(x):
                addresses.append(address := found[0])
                key = (key, found[1], address & 15)
            elif isinstance(x, list):
                return route(args, kwargs, None)
            else:
                try:
                    key = (key, kind, frozen(x[()] if kind is ndarray else x))
                except TypeError:
                    return route(args, kwargs, None)
        repeat: Repeat | None = plans.get(key)
        if repeat and (result := repeat(addresses, values)) is not MISSED:
            return result
        return route(args, kwargs, key)

    return call


def _placed(x: Any) -> tuple[int, tuple[Any, ...]] | None:
    """As `_fingerprint`, for NumPy's arrays and ours too."""
    if type(x) is np.ndarray:
        return address_of(x), (x.shape, x.strides, x.dtype)
    if type(x) is Array:
        return x._view.address, (x._view.backend, x._view.layout)
    return _fingerprint(x)


def _fingerprint(x: Any) -> tuple[int, tuple[Any, ...]] | None:
    """A plain PyTorch or CuPy array's address, and all else that a call depends on."""
    kind, torch = type(x), sys.modules.get("torch")
    if torch and kind is torch.Tensor:
        if x.layout is not torch.strided or x.is_nested or x.requires_grad or x.is_neg():
            return None
        if tensors.may_be_recording(torch) or not (address := tensors.address_of_tensor(x)):
            return None
        return address, (x.shape, x.stride(), x.dtype, x.device)
    if kind is getattr(sys.modules.get("cupy"), "ndarray", None):
        return x.data.ptr, (x.shape, x.strides, x.dtype, x.data.device_id)
    return None


def frozen(option: Any) -> tuple[Any, ...]:
    """What an option is, exactly. Raises `TypeError` for one of which that is not known."""
    if type(option) is np.ndarray and option.dtype.kind in "biuf" and option.nbytes <= _LONGEST_KEY:
        return np.ndarray, option.shape, option.dtype, option.tobytes()
    if isinstance(option, tuple | list):
        return type(option), *map(frozen, option)
    if isinstance(option, float | np.generic):  # -0.0 equals 0.0, and NaN nothing
        return type(option), np.asarray(option).tobytes()
    if isinstance(option, _PLAIN) or type(option).__name__ == "dtype":  # PyTorch's
        return type(option), option
    raise TypeError


def remember(key: Hashable, plan: Any) -> None:
    if len(plans) >= _MAX_PLANS:
        plans.clear()
    plans[key] = plan
