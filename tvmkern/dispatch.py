"""From a public function's arguments to its results.

A family's `compute(site, out, *views, *options)` is plain eager code. When a call has a
shortcut, that is remembered by the inputs' layouts, and the next such call skips to the launch.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._errors import BundleError, DeviceError, KernelNotBuiltError
from .arrays import tensors
from .arrays.array import Array, check_dtype
from .arrays.operands import Adopted, SiteKind, VisitSite, adopt, gather, home_of
from .language import dtypes
from .runtime import devices, loading
from .runtime.backend import Backend
from .runtime.devices import Device
from .runtime.dry_run import DryRun
from .runtime.layout import CleanCopy, View, address_of
from .runtime.shortcuts import MISSED, Shortcut, shortcut_for
from .runtime.site import Site, check_out
from .runtime.streams import hand_over, keep_borrowed
from .store import advice

Compute = Callable[..., Any]
"""Returns a view, or a tuple of views and plain values."""

_MAX_SHORTCUTS = 4096
_shortcuts: dict[Any, Shortcut] = {}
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
    """The options' types are remembered too, since `axis=1.0` equals `axis=1`."""
    if out is not None or device is not None:
        return _call(compute, operands, options, out, device, None)
    types: Any = (*map(type, options),)
    if tuple in types:
        types = (*[(*map(type, each),) if type(each) is tuple else type(each) for each in options],)
    key: Any = (compute, options, types)
    addresses = []
    for x in operands:
        if type(x) is Array:
            view = x._view
            addresses.append(address := view.address)
            key = (key, view.backend, view.layout, address & 15)
        elif type(x) is np.ndarray:
            addresses.append(address := address_of(x))
            key = (key, x.shape, x.strides, x.dtype, address & 7)
        elif found := _fingerprint(x):
            addresses.append(address := found[0])
            key = (key, found[1], address & 15)
        else:
            return _call(compute, operands, options, None, None, None)
    try:
        shortcut = _shortcuts.get(key)
    except TypeError:  # an option cannot be hashed
        shortcut = key = None
    if shortcut and (result := shortcut(addresses, operands)) is not MISSED:
        return result
    return _call(compute, operands, options, None, None, key)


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
    first, kind = operands[0] if isinstance(operands[0], Rehearse) else (operands[0], None)
    adopted = [adopt(x) for x in (first, *operands[1:])]
    if devices.is_open_choice(device) and home_of(adopted).view.backend.kind == "cpu":
        device = str(devices.best(lambda gpu: _can_run(gpu, compute, adopted, options)))
    site, views = gather(adopted, device, kind)
    try:
        if kind:
            compute(site, None, *views, *options)
            raise RehearsedError(site)
        if out is not None:
            return _call_into(out, site, views, lambda to: compute(site, to, *views, *options))
        result = compute(site, None, *views, *options)
    except KernelNotBuiltError as error:
        if miss := advice.miss_of(error):
            raise miss._replace(dtypes=[view.dtype for view in views]).error() from None
        raise
    finally:
        keep_borrowed(views, site.stream)
    is_alike = key is not None and len({type(x) for x in operands}) == 1
    if is_alike and (shortcut := shortcut_for(site, list(map(_address, operands)), result)):
        if len(_shortcuts) >= _MAX_SHORTCUTS:
            _shortcuts.clear()
        _shortcuts[key] = shortcut
    if isinstance(result, View):
        return site.export(result)
    return tuple(site.export(each) if isinstance(each, View) else each for each in result)


def _can_run(
    gpu: Backend, compute: Compute, operands: Sequence[Adopted], options: tuple[Any, ...]
) -> bool:
    """Whether a GPU has, or can compile, all that a call on host arrays needs."""
    if loading.obstacle(gpu):
        return False
    has_every_dtype = len(gpu.dtypes) == len(dtypes.ALL)
    if has_every_dtype and not loading.current_bundle() and not loading.compiler_obstacle(gpu):
        return True
    # Views of no memory stand in for the operands, so that none is copied.
    site = DryRun(gpu)
    try:
        for view, *_ in operands:
            check_dtype(gpu, view.dtype)
        compute(site, None, *(site.empty(x.view.layout.compact()) for x in operands), *options)
    except (BundleError, KernelNotBuiltError, TypeError):  # the CPU repeats a caller's TypeError
        return False
    return True


def _call_into(
    out: Any, site: Site, inputs: Sequence[View], compute: Callable[[View | None], View]
) -> Any:
    if not hasattr(out, "__dlpack__"):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    target, is_numpy = adopt(out).view, isinstance(out, np.ndarray)
    strides = zip(*target.layout[:2], strict=True)
    if not (out.flags.writeable if is_numpy else target.writable) or any(
        n > 1 and not s for n, s in strides
    ):
        raise ValueError("out is read-only, or a broadcast array")
    visiting = isinstance(site, VisitSite) and target.backend.kind == "cpu"
    if target.backend is not site.backend and not visiting:
        raise DeviceError(f"out is on {target.backend}, but the operation is on {site.backend}")
    if visiting or isinstance(target, CleanCopy):
        result = compute(None)
        check_out(target.layout, result.layout)
        host = site.read(result)
        tensors.mark_written(target)
        (np.asarray(out) if is_numpy else Array(target).numpy())[...] = host
        return out
    site.inputs = inputs
    hand_over(target, site.stream)
    tensors.mark_written(target)
    try:
        # Behind a copy there may be an input that `out` lies over.
        result = compute(None if any(isinstance(x, CleanCopy) for x in inputs) else target)
        if result is not target:
            check_out(target.layout, result.layout)
            site.assign(target, result)
    finally:
        keep_borrowed([target], site.stream)
    return out
