"""From a call's arguments to its results, by way of one cache of plans.

A call is traced and planned only if no earlier one had the same options and operands that lay
alike. One on plain arrays, with no `out` or `device`, finds its plan before anything is checked.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from . import system
from ._errors import BundleError, DeviceError, KernelNotBuiltError, warn
from .arrays import tensors
from .arrays.array import Array, check_dtype
from .arrays.operands import VisitContext, adopt, backend_for, gather, home_of, with_shared_lines
from .language import dtypes
from .language.arguments import shares_memory
from .language.definition import PLACEMENT, ArrayType, Definition, Trace, alone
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


_plans: dict[Hashable, Any] = {}
"""A `BoundPlan` by the views of a call's operands; a `Repeat` by the operands themselves."""
system.after_fork(_plans.clear)


def repeating(definition: Definition, route: Route, compiling: Compiling) -> Callable[..., Any]:
    """The function that users call. It runs for every small call, so it spares every step that
    Python would charge for."""
    count, ndarray = len(definition.operands), np.ndarray

    def call(*args: Any, **kwargs: Any) -> Any:
        if "torch" in _modules and tensors.is_compiling():
            return compiling(args, kwargs)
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
                key = (key, _frozen(x))
            except TypeError:
                return route(args, kwargs, None)
    repeat: Repeat | None = _plans.get(key)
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
                    key = (key, kind, _frozen(x[()] if kind is ndarray else x))
                except TypeError:
                    return route(args, kwargs, None)
        repeat: Repeat | None = _plans.get(key)
        if repeat and (result := repeat(addresses, values)) is not MISSED:
            return result
        return route(args, kwargs, key)

    return call


def _types(values: Sequence[Any]) -> tuple[Any, ...]:
    return (*[(*map(type, each),) if type(each) is tuple else type(each) for each in values],)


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


def _frozen(option: Any) -> tuple[Any, ...]:
    """What an option is, exactly. Raises `TypeError` for one of which that is not known."""
    if type(option) is np.ndarray and option.dtype.kind in "biuf" and option.nbytes <= _LONGEST_KEY:
        return np.ndarray, option.shape, option.dtype, option.tobytes()
    if isinstance(option, tuple | list):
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
        if definition.is_kernel or definition.optional_arrays:
            self.operands = with_shared_lines(self.operands)
        is_on_host = home_of(self.operands).view.backend.kind == "cpu"
        if devices.is_open_choice(self.device) and is_on_host:
            self.device = str(devices.best(self._can_run))

    def trace(self, views: Sequence[View]) -> Trace:
        types = (ArrayType(view.shape, view.dtype, view.layout.order) for view in views)
        trace = self.definition.trace(dict(zip(self.arrays, types, strict=True)), self.options)
        if self.out is not None and trace.assemble is not alone:
            raise TypeError(f"out is for a single result, but {self.definition.name} gives a tuple")
        return trace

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
        is_kernel = self.definition.is_kernel
        asked = [] if is_kernel or self.options.get("dtype") is None else [self.options["dtype"]]
        types = [*(each.view.dtype for each in self.operands), *map(dtypes.name_of, asked)]
        function = self.definition.name_for_building(self.arrays)
        op = function or self.definition.name
        return miss._replace(op=op, dtypes=types, is_users=bool(function)).error()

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
    definition: Definition,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    key: Hashable = None,
    *,
    downloads: bool = True,
) -> Any:
    """Call a definition on arrays that are at hand.

    Unless it `downloads`, the results of host arrays that went to a GPU stay there.
    """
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
        _remember(key, _in_order(context.repeat(plan), [*this.arrays], [*kwargs]))
    stays = not downloads and isinstance(context, VisitContext)
    return assemble(*map(Array if stays else context.export, results))


def _in_order(repeat: Repeat, arrays: list[str], keywords: list[str]) -> Repeat:
    """A plan takes its arrays in the order of the parameters, but a call may name them in any."""
    given = [name for name in arrays if name not in keywords]
    given += [name for name in keywords if name in arrays]
    if given == arrays:
        return repeat
    order = [given.index(name) for name in arrays]
    return lambda addresses, values: repeat([addresses[place] for place in order], values)


def _is_repeatable(this: _Call, views: Sequence[View]) -> bool:
    """Whether the plan reads the very arrays that the caller gave, they are of one kind, and no
    other call has equal arguments."""
    kinds = set(map(type, this.arrays.values()))
    pairs = zip(this.operands, views, strict=True)
    is_copied = any(isinstance(x, CleanCopy) or x.backend is not y.view.backend for y, x in pairs)
    has_signed_zero = not this.definition.is_kernel and any(
        isinstance(x, float | np.floating) and x == 0 for x in this.options.values()
    )
    is_made = not all(map(shares_memory, this.arrays.values()))
    return len(kinds) == 1 and not (is_made or is_copied or has_signed_zero)


def _call_into(this: _Call, context: Context, inputs: Sequence[View]) -> Any:
    if not shares_memory(out := this.out):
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
        result = computed()
        tensors.mark_written(target)
        context.read_into(np.asarray(out) if is_numpy else Array(target).numpy(), result)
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
