"""Dask arrays: an operation's graph as a lazy one, whose tasks run kernels on NumPy chunks."""

from __future__ import annotations

from typing import Any

from ..._errors import warn
from ...language import arguments, dtypes
from ...language.definition import ArrayType, Definition, Trace
from ..tasks import Call
from . import checks, graphs, lines
from .blocks import Lazy


def outputs(
    definition: Definition, operands: dict[str, Any], options: dict[str, Any]
) -> tuple[Trace, list[Lazy]]:
    """A call's trace, and a lazy array for each of its outputs. No module is looked for."""
    options, device = checks.options_and_device(definition.name, options)
    arrays = {name: checks.as_lazy(x) for name, x in operands.items()}
    arrays |= _laid_along(definition, arrays, options.get("axis", -1))
    types = {name: ArrayType(x.shape, dtypes.name_of(x.dtype)) for name, x in arrays.items()}
    trace = definition.trace(types, options)
    for message in trace.warnings:
        warn(message)
    function, given = definition.name_for_building(arrays), tuple(x.dtype for x in trace.inputs)
    call = Call(function or definition.name, given, device, bool(function))
    inputs = dict(zip(trace.inputs, arrays.values(), strict=True))
    if definition.is_kernel:
        return trace, lines.evaluate(call, trace, inputs)
    if options.get("dtype") is not None:
        call = call._replace(dtypes=(*call.dtypes, dtypes.name_of(options["dtype"])))
    return trace, graphs.evaluate(call, trace.outputs, inputs)


def _laid_along(definition: Definition, arrays: dict[str, Lazy], axis: Any) -> dict[str, Lazy]:
    """The further lines that serve all, with the input's rank, since chunks meet by their axes."""
    ndim = next(iter(arrays.values())).ndim
    return {
        name: x.reshape([-1 if at == arguments.one_axis(axis, ndim) else 1 for at in range(ndim)])
        for name, x in arrays.items()
        if name in definition.lines and x.ndim == 1 < ndim
    }
