"""From a call's arguments to its results.

A call is traced and planned only if no earlier one had the same options and operands that lay
alike.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from . import plan_cache
from ._errors import BundleError, DeviceError, KernelNotBuiltError, warn
from .arrays import tensors
from .arrays.array import Array, check_dtype
from .arrays.operands import VisitContext, adopt, backend_for, gather, home_of, with_shared_lines
from .language import dtypes
from .language.arguments import shares_memory
from .language.definition import PLACEMENT, ArrayType, Definition, Trace, alone
from .plan_cache import frozen, remember
from .planning import calls, copies
from .planning.planner import CheckFailedError, Modules, Planner, check_out
from .runtime import devices, loading
from .runtime.backend import Backend
from .runtime.context import BoundPlan, Context, Repeat
from .runtime.layout import CleanCopy, View
from .runtime.plan import LaunchPlan
from .runtime.streams import hand_over, keep_borrowed
from .store import advice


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
        planner.may_guess = self.out is None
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
            options = (*self.arrays, *self.options, frozen([*self.options.values()]))
            key = (self.definition, context.backend, options, *places, *under_out)
        if cached := plan_cache.plans.get(key):
            with suppress(CheckFailedError):  # the full path says why
                return calls.launch(context, cached, given), cached.assemble, cached
        trace = self.trace(views)
        for message in (warnings := trace.warnings):
            warn(message)
        results, plan = calls.run(context, trace, views, out, guess=not cached)
        if key is None or plan is None or warnings:
            return results, trace.assemble, None
        remember(key, plan)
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
        remember(key, _in_order(context.repeat(plan), [*this.arrays], [*kwargs]))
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
