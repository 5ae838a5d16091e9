"""From a public function's arguments to its results.

A family's `compute(site, out, *views, *options)` is plain eager code. When a call turns out to be
one module run straight from its inputs into new outputs, it is remembered by their layouts, and
the next such call skips to the launch.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._errors import DeviceError
from . import dtypes
from .array import Array, ArraySite, hand_over
from .backend import Program
from .devices import Device
from .layout import Layout, View, address_of
from .operands import NumpySite, SiteKind, VisitSite, adopt, gather
from .site import Site, check_out, host_array

Compute = Callable[..., Any]
"""Returns a view, or a tuple of views and plain values."""

_MAX_SHORTCUTS = 4096
_MISSED = object()
_shortcuts: dict[Any, Callable[..., Any]] = {}
os.register_at_fork(after_in_child=_shortcuts.clear)


class Rehearse(NamedTuple):
    """Stands in for a call's first operand to have the call planned on another kind of site."""

    operand: Any
    site: SiteKind


class RehearsedError(Exception):
    """Carries a rehearsed call's site out through the public function."""


def dispatch(
    compute: Compute,
    operands: tuple[Any, ...],
    options: tuple[Any, ...],
    out: Any,
    device: Device | str | None,
) -> Any:
    """The types of axes and windows are remembered too, since `axis=1.0` equals `axis=1`."""
    if out is not None or device is not None:
        return _call(compute, operands, options, out, device, None)
    key: Any = (compute, options)
    for option in options[:2]:
        key += tuple(map(type, option)) if type(option) is tuple else (type(option),)
    addresses = []
    for x in operands:
        if type(x) is Array:
            view = x._view
            addresses.append(view.address)
            key += (view.backend, view.layout, view.address & 15)
        elif type(x) is np.ndarray:
            addresses.append(address_of(x))
            key += (x.shape, x.strides, x.dtype, addresses[-1] & 7)
        elif found := _fingerprint(x):
            addresses.append(found[0])
            key += (*found[1:], found[0] & 15)
        else:
            return _call(compute, operands, options, None, None, None)
    try:
        shortcut = _shortcuts.get(key)
    except TypeError:  # an option cannot be hashed
        shortcut = key = None
    if shortcut and (result := shortcut(addresses, operands)) is not _MISSED:
        return result
    return _call(compute, operands, options, None, None, key)


def _fingerprint(x: Any) -> tuple[Any, ...] | None:
    """A plain PyTorch or CuPy array's address, and all else that a call depends on."""
    kind, torch = type(x), sys.modules.get("torch")
    if torch and kind is torch.Tensor:
        if x.layout is not torch.strided or x.is_nested or x.requires_grad or x.is_neg():
            return None
        return x.data_ptr(), x.shape, x.stride(), x.dtype, x.device
    if kind is getattr(sys.modules.get("cupy"), "ndarray", None):
        return x.data.ptr, x.shape, x.strides, x.dtype, x.data.device_id
    return None


def _address(x: Any) -> int | None:
    if type(x) is Array:
        return x._view.address
    return address_of(x) if type(x) is np.ndarray else (_fingerprint(x) or (None,))[0]


def _call(
    compute: Compute,
    operands: tuple[Any, ...],
    options: tuple[Any, ...],
    out: Any,
    device: Device | str | None,
    key: Any,
) -> Any:
    if isinstance(operands[0], Rehearse):
        site, views = gather((operands[0].operand, *operands[1:]), device, operands[0].site)
        compute(site, None, *views, *options)
        raise RehearsedError(site)
    site, views = gather(operands, device)
    if out is not None:
        return _call_into(out, site, lambda target: compute(site, target, *views, *options))
    result = compute(site, None, *views, *options)
    if key is not None:
        _remember(key, site, operands, result)
    if isinstance(result, View):
        return site.export(result)
    return tuple(site.export(each) if isinstance(each, View) else each for each in result)


def _call_into(out: Any, site: Site, compute: Callable[[View | None], View]) -> Any:
    if not hasattr(out, "__dlpack__"):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    target, _ = adopt(out)
    is_numpy = isinstance(out, np.ndarray)
    strides = zip(*target.layout[:2], strict=True)
    if not (out.flags.writeable if is_numpy else target.writable) or any(
        n > 1 and not s for n, s in strides
    ):
        raise ValueError("out is read-only, or a broadcast array")
    visiting = isinstance(site, VisitSite) and target.backend.kind == "cpu"
    if target.backend is not site.backend and not visiting:
        raise DeviceError(f"out is on {target.backend}, but the operation is on {site.backend}")
    if visiting or (is_numpy and target.address != address_of(out)):  # or `adopt` made a clean copy
        result = compute(None)
        check_out(target.layout, result.layout)
        (out if is_numpy else Array(target).numpy())[...] = site.read(result)
        return out
    result = compute(hand_over(target, site.stream))
    if result is not target:
        check_out(target.layout, result.layout)
        site.assign(target, result)
    return out


def _remember(key: Any, site: Site, operands: Sequence[Any], result: Any) -> None:
    if len(site.steps) != 1 or site.has_read or len({type(x) for x in operands}) > 1:
        return
    (step,), single = site.steps, isinstance(result, View)
    results = [result] if single else list(result)
    outputs = [each for each in results if isinstance(each, View)]
    given = map(_address, operands)
    constants = [(at, each) for at, each in enumerate(step.operands) if each in site.constants]
    varying = [each.address for each in step.operands if each not in site.constants]
    if varying != [*given, *(each.address for each in outputs)] or step.program is None:
        return
    if len(_shortcuts) >= _MAX_SHORTCUTS:
        _shortcuts.clear()
    program = _with_constants(step.program, constants) if constants else step.program
    layouts, extras = (
        [each.layout for each in outputs],
        None if single else tuple(results[len(outputs) :]),
    )
    if type(site) is NumpySite:
        _shortcuts[key] = _numpy_shortcut(program, layouts, extras)
    elif type(site) is ArraySite:
        _shortcuts[key] = _array_shortcut(program, site, layouts, extras)
    else:
        _shortcuts[key] = partial(
            _foreign_shortcut, program, partial(type(site), site.backend), layouts, extras
        )


def _with_constants(program: Program, constants: Sequence[tuple[int, View]]) -> Program:
    """A constant was complete on the device before its first use, so it suits any stream."""

    def complete(addresses: list[int], stream: int) -> bool:
        for at, constant in constants:
            addresses.insert(at, constant.address)
        return program(addresses, stream)

    return complete


def _numpy_shortcut(
    program: Program, layouts: Sequence[Layout], extras: tuple[Any, ...] | None
) -> Callable[..., Any]:
    makers = [
        partial(np.empty, layout.shape, dtypes.to_numpy(layout.dtype))
        if layout.is_c_contiguous
        else partial(host_array, layout)
        for layout in layouts
    ]
    make, is_scalar = makers[0], not layouts[0].shape

    def one(addresses: list[int], _: Any) -> Any:
        result = make()
        addresses.append(address_of(result))
        if program(addresses, 0):  # the full path runs it again and raises the error
            return _MISSED
        return result[()] if is_scalar else result

    def several(addresses: list[int], _: Any) -> Any:
        results = [each() for each in makers]
        addresses += map(address_of, results)
        if program(addresses, 0):
            return _MISSED
        return (*[each if each.ndim else each[()] for each in results], *(extras or ()))

    return one if extras is None else several


def _array_shortcut(
    program: Program, site: Site, layouts: Sequence[Layout], extras: tuple[Any, ...] | None
) -> Callable[..., Any]:
    backend, sizes = site.backend, [(layout.nbytes, layout) for layout in layouts]
    allocate, current_stream = backend.allocate, backend.current_stream

    def shortcut(addresses: list[int], operands: Sequence[Array]) -> Any:
        stream, results = current_stream(), []
        for x in operands:
            if getattr(x._view.owner, "stream", stream) != stream:
                return _MISSED
        for nbytes, layout in sizes:
            block = allocate(nbytes, stream)
            addresses.append(block.address)
            results.append(Array(View(backend, block.address, layout, block)))
        if program(addresses, stream):
            return _MISSED
        return results[0] if extras is None else (*results, *extras)

    return shortcut


def _foreign_shortcut(
    program: Program,
    new_site: Callable[[], Site],
    layouts: Sequence[Layout],
    extras: tuple[Any, ...] | None,
    addresses: list[int],
    _: Any,
) -> Any:
    site = new_site()
    views = [site.empty(layout) for layout in layouts]
    if program(addresses + [view.address for view in views], site.stream):
        return _MISSED
    return site.export(views[0]) if extras is None else (*map(site.export, views), *extras)
