"""Dask arrays: an operation's graph as a lazy one, whose tasks run kernels on NumPy chunks."""

from __future__ import annotations

from typing import Any

from ..._errors import warn
from ...language import dtypes
from ...language.definition import ArrayType, Definition, Trace
from ..tasks import Call
from . import checks, graphs
from .blocks import Lazy


def outputs(
    definition: Definition, operands: dict[str, Any], options: dict[str, Any]
) -> tuple[Trace, list[Lazy]]:
    """A call's trace, and a lazy array for each of its outputs. No module is looked for."""
    options, device = checks.options_and_device(definition.name, options)
    arrays = {name: checks.as_lazy(x) for name, x in operands.items()}
    types = {name: ArrayType(x.shape, dtypes.name_of(x.dtype)) for name, x in arrays.items()}
    trace = definition.trace(types, options)
    for message in trace.warnings:
        warn(message)
    asked = [] if options.get("dtype") is None else [dtypes.name_of(options["dtype"])]
    call = Call(definition.name, (*(x.dtype for x in trace.inputs), *asked), device)
    return trace, graphs.evaluate(
        call, trace.outputs, dict(zip(trace.inputs, arrays.values(), strict=True))
    )
