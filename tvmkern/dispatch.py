"""From a call's arguments to its results, by way of one cache of plans.

A call is traced and planned only if no earlier one had the same options and operands that lay
alike. One on plain arrays, with no `out` or `device`, finds its plan before anything is checked.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ._errors import BundleError, DeviceError, KernelNotBuiltError, warn
from .arrays import tensors
from .arrays.array import Array, check_dtype
from .arrays.operands import VisitContext, adopt, backend_for, gather, home_of
from .language import dtypes
from .language.definition import PLACEMENT, ArrayType, Definition, Trace
from .planning import calls, copies
from .planning.planner import CheckFailedError, Modules, Planner, check_out
from .runtime import devices, loading
from .runtime.backend import Backend
from .runtime.context import MISSED, BoundPlan, Context, Repeat
from .runtime.layout import CleanCopy, View, address_of
from .runtime.plan import LaunchPlan
from .runtime.streams import hand_over, keep_borrowed
from .store import advice

Route = Callable[[Sequence[Any], Mapping[str, Any], Hashable], Any]
"""Makes a call that has no cached plan. It is given the key under which to leave one, or None."""

_MAX_PLANS = 4096
_PLAIN = (int, float, str, type(None), type, np.dtype)


_plans: dict[Hashable, Any] = {}
"""A `BoundPlan` by the views of a call's operands; a `Repeat` by the operands themselves."""
os.register_at_fork(after_in_child=_plans.clear)


def repeating(definition: Definition, route: Route) -> Callable[..., Any]:
    """The function that users call. It runs for every small call, so it spares every step that
    Python would charge for."""
    count, ndarray = len(definition.operands), np.ndarray

    def call(*args: Any, **kwargs: Any) -> Any:
        options = args[count:]
        key: Any = definition
        if options or kwargs:  # their types count too, since `axis=1.0` equals `axis=1`
            values = (*options, *kwargs.values())
            types = (*map(type, values),)
            key = (key, values, _types(values) if tuple in types else types, *kwargs)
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
            repeat: Repeat | None = _plans.get(key)
        except TypeError:  # an option cannot be hashed
            repeat = key = None
        if repeat and (result := repeat(addresses, args)) is not MISSED:
            return result
        return route(args, kwargs, key if len(args) >= count else None)

    return call


def _types(values: Sequence[Any]) -> tuple[Any, ...]:
    return (*[(*map(type, each),) if type(each) is tuple else type(each) for each in values],)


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


def _frozen(option: Any) -> tuple[Any, ...]:
    """What an option is, exactly. Raises `TypeError` for one that may change, such as an array."""
    if type(option) in (tuple, list):
        return type(option), *map(_frozen, option)
    if isinstance(option, float | np.generic):  # -0.0 equals 0.0, and NaN nothing
        return type(option), np.asarray(option).tobytes()
    if isinstance(option, _PLAIN) or type(option).__name__ == "dtype":  # PyTorch's
        return type(option), option
    raise TypeError


def _remember(key: Hashable, plan: Any) -> None:
    if len(_plans) >= _MAX_PLANS:
        _plans.clear()
    _plans[key] = plan


class _Call:
    """A call on arrays that are at hand, with its arguments sorted."""

    def __init__(
        self, definition: Definition, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        self.definition = definition
        self.arrays, self.options = definition.bind(args, kwargs)
        self.out, self.device, _ = (self.options.pop(name, None) for name in PLACEMENT)
        self.operands = [adopt(x) for x in self.arrays.values()]
        is_on_host = home_of(self.operands).view.backend.kind == "cpu"
        if devices.is_open_choice(self.device) and is_on_host:
            self.device = str(devices.best(self._can_run))

    def trace(self, views: Sequence[View]) -> Trace:
        types = (ArrayType(view.shape, view.dtype, view.layout.order) for view in views)
        return self.definition.trace(dict(zip(self.arrays, types, strict=True)), self.options)

    def dry_run(self, backend: Backend) -> LaunchPlan:
        """Nothing is allocated, moved or run, and whatever depends on the data is as for zeros."""
        planner, views = Planner(Modules(backend)), []
        for view, *_ in self.operands:
            check_dtype(backend, view.dtype)
            views.append(view if view.backend is backend else planner.empty(view.layout.compact()))
        return planner.finish(calls.plan_outputs(planner, self.trace(views), views))

    def _can_run(self, gpu: Backend) -> bool:
        """Whether a GPU has, or can compile, all that this call on host arrays needs."""
        if loading.obstacle(gpu):
            return False
        has_every_dtype = len(gpu.dtypes) == len(dtypes.ALL)
        if has_every_dtype and not loading.current_bundle() and not loading.compiler_obstacle(gpu):
            return True
        try:
            self.dry_run(gpu)
        except (BundleError, KernelNotBuiltError, TypeError):  # the CPU repeats a caller's error
            return False
        return True

    def advised(self, error: KernelNotBuiltError) -> KernelNotBuiltError:
        """The error for a missing module, in the terms of this call."""
        if (miss := advice.miss_of(error)) is None:
            return error
        asked = [self.options["dtype"]] if self.options.get("dtype") is not None else []
        types = [*(each.view.dtype for each in self.operands), *map(dtypes.name_of, asked)]
        return miss._replace(op=self.definition.name, dtypes=types).error()

    def run(
        self, context: Context, views: Sequence[View], out: View | None = None
    ) -> tuple[list[View], Callable[..., Any], BoundPlan | None]:
        """The results, how to assemble them, and the plan if it suits the next such call."""
        given, key = [*views] if out is None else [*views, out], None
        with suppress(TypeError):
            places = [(view.layout, view.address & 15) for view in given]
            under_out = [(out.overlaps(x), out.coincides(x)) for x in views] if out else []
            options = (*self.arrays, *self.options, _frozen([*self.options.values()]))
            key = (self.definition, context.backend, options, *places, *under_out)
        if cached := _plans.get(key):
            with suppress(CheckFailedError):  # the full path says why
                return calls.launch(context, cached, given), cached.assemble, cached
        trace = self.trace(views)
        for message in (warnings := trace.warnings):
            warn(message)
        results, plan = calls.run(context, trace, views, out)
        if key is None or plan is None or warnings:
            return results, trace.assemble, None
        _remember(key, plan)
        return results, trace.assemble, plan


def call(
    definition: Definition, args: Sequence[Any], kwargs: Mapping[str, Any], key: Hashable = None
) -> Any:
    """Call a definition on arrays that are at hand."""
    this = _Call(definition, args, kwargs)
    context, views = gather(this.operands, this.device)
    try:
        if this.out is not None:
            return _call_into(this, context, views)
        results, assemble, plan = this.run(context, views)
    except KernelNotBuiltError as error:
        raise this.advised(error) from None
    finally:
        keep_borrowed(views, context.stream)
    if plan and key is not None and this.device is None and _is_repeatable(this, views):
        _remember(key, context.repeat(plan))
    return assemble(*map(context.export, results))


def _is_repeatable(this: _Call, views: Sequence[View]) -> bool:
    """Whether the plan reads the very arrays that the caller gave, they are of one kind, and no
    other call has equal arguments."""
    kinds = set(map(type, this.arrays.values()))
    is_copied = any(isinstance(view, CleanCopy) for view in views)
    has_signed_zero = any(
        isinstance(x, float | np.floating) and x == 0 for x in this.options.values()
    )
    return len(kinds) == 1 and int not in kinds and not (is_copied or has_signed_zero)


def _call_into(this: _Call, context: Context, inputs: Sequence[View]) -> Any:
    if not hasattr(out := this.out, "__dlpack__"):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    target, is_numpy = adopt(out).view, isinstance(out, np.ndarray)
    is_broadcast = any(n > 1 and not step for n, step in zip(*target.layout[:2], strict=True))
    if is_broadcast or not (out.flags.writeable if is_numpy else target.writable):
        raise ValueError("out is read-only, or a broadcast array")
    visiting = isinstance(context, VisitContext) and target.backend.kind == "cpu"
    if target.backend is not context.backend and not visiting:
        raise DeviceError(f"out is on {target.backend}, but the operation is on {context.backend}")

    def computed() -> View:
        (result,), *_ = this.run(context, inputs)
        check_out(target.layout, result.shape, result.dtype)
        return result

    if visiting or isinstance(target, CleanCopy):
        host = context.read(computed())
        tensors.mark_written(target)
        (np.asarray(out) if is_numpy else Array(target).numpy())[...] = host
        return out
    hand_over(target, context.stream)
    tensors.mark_written(target)
    try:
        if any(isinstance(x, CleanCopy) for x in inputs):  # `out` may lie over what was copied
            copies.assign(context, target, computed())
        else:
            this.run(context, inputs, target)
    finally:
        keep_borrowed([target], context.stream)
    return out


def dry_run(
    definition: Definition, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Backend, LaunchPlan]:
    """Where a call would run, and its plan. A missing module is compiled."""
    this = _Call(definition, args, kwargs)
    backend = backend_for(this.operands, this.device)
    try:
        return backend, this.dry_run(backend)
    except KernelNotBuiltError as error:
        raise this.advised(error) from None
