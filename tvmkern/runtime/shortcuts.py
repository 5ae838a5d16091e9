"""Repeating a call without planning it: allocate the results, and launch.

A call has a shortcut if it ran one module straight from its inputs into new outputs, and at most
one more that reads only constants. These run for every small call, so they spare every step that
Python would charge for.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..arrays.array import Array, ArraySite
from ..arrays.operands import NumpySite
from ..language import dtypes
from .backend import Program
from .layout import Layout, View, address_of
from .site import Site, Step, host_array
from .streams import Borrowed

Shortcut = Callable[[list[int], Sequence[Any]], Any]
"""Takes the inputs' addresses, in a list that it may extend, and the inputs."""
MISSED = object()
"""A shortcut's answer when the full path must run, such as to raise an error."""
_Extras = tuple[Any, ...] | None
"""The plain values that follow the arrays in a tuple of results; None for a single array."""


def shortcut_for(site: Site, inputs: Sequence[int | None], result: Any) -> Shortcut | None:
    """From a finished call: its site, its inputs' addresses and its result."""
    results = [result] if isinstance(result, View) else list(result)
    outputs = [each for each in results if isinstance(each, View)]
    varying = [x.address for step in site.steps for x in step.operands if not site.is_constant(x)]
    is_recorded = site.steps and all(step.operands for step in site.steps)
    if (
        site.has_read
        or site.has_warned
        or not is_recorded
        or varying != [*inputs, *(x.address for x in outputs)]
    ):
        return None
    first, *more = (_with_constants(site, step) for step in site.steps)
    program = _then(first, *more) if more else first
    layouts = [each.layout for each in outputs]
    extras = None if isinstance(result, View) else tuple(results[len(outputs) :])
    if type(site) is NumpySite:
        return _for_numpy(program, layouts, extras)
    if type(site) is ArraySite:
        return _for_arrays(program, site, layouts, extras)
    return _for_foreign(program, site, layouts, extras)


def _with_constants(site: Site, step: Step) -> Program:
    """A constant was complete on the device before its first use, so it suits any stream."""
    program = step.program
    assert program
    placed = [(at, each) for at, each in enumerate(step.operands) if site.is_constant(each)]

    def complete(addresses: list[int], stream: int) -> bool:
        for at, constant in placed:
            addresses.insert(at, constant.address)
        return program(addresses, stream)

    return complete if placed else program


def _then(first: Program, second: Program) -> Program:
    """The second fills the last output."""

    def both(addresses: list[int], stream: int) -> bool:
        last = addresses.pop()
        return first(addresses, stream) or second([last], stream)

    return both


def _for_numpy(program: Program, layouts: Sequence[Layout], extras: _Extras) -> Shortcut:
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
        if program(addresses, 0):
            return MISSED
        return result[()] if is_scalar else result

    def several(addresses: list[int], _: Any) -> Any:
        results = [each() for each in makers]
        addresses += map(address_of, results)
        if program(addresses, 0):
            return MISSED
        return (*[each if each.ndim else each[()] for each in results], *(extras or ()))

    return one if extras is None else several


def _for_arrays(
    program: Program, site: Site, layouts: Sequence[Layout], extras: _Extras
) -> Shortcut:
    backend, sizes = site.backend, [(layout.nbytes, layout) for layout in layouts]
    allocate, current_stream, new = backend.allocate, backend.current_stream, object.__new__

    def shortcut(addresses: list[int], operands: Sequence[Array]) -> Any:
        stream, results = current_stream(), []
        for x in operands:
            owner = x._view.owner
            if getattr(owner, "stream", stream) != stream or (
                type(owner) is Borrowed and owner.home != stream
            ):
                return MISSED
        for nbytes, layout in sizes:
            view, array = new(View), new(Array)  # spares two calls of `__init__`
            view.owner = block = allocate(nbytes, stream)
            view.address = address = block.address
            view.backend, view.layout, view.writable, array._view = backend, layout, True, view
            addresses.append(address)
            results.append(array)
        if program(addresses, stream):
            return MISSED
        return array if extras is None else (*results, *extras)

    return shortcut


def _for_foreign(
    program: Program, site: Site, layouts: Sequence[Layout], extras: _Extras
) -> Shortcut:
    kind, backend = type(site), site.backend

    def shortcut(addresses: list[int], _: Any) -> Any:
        own, results = kind(backend), []
        for layout in layouts:
            view = own.empty(layout)
            addresses.append(view.address)
            results.append(view.owner)
        if program(addresses, own.stream):
            return MISSED
        return results[0] if extras is None else (*results, *extras)

    return shortcut
