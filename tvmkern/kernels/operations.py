"""tvmkern's own operations on a line: their definitions, along the kernel's axis."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..language import arguments, dtypes, functions, places
from ..language.definition import PLACEMENT
from ..language.tracer import Tracer
from ..operations import statistics
from ..operations.clipping import sigma_clipped_stats
from ..operations.operation import definition_of
from ..operations.statistics import Stats
from .errors import unsupported
from .forms import FORMS, implements
from .host import has_traced, hosted, plain
from .indexing import check_axis
from .line import Line, lifted
from .protocols import elementwise
from .scope import current


def refuse_placement(name: str, options: Mapping[str, Any]) -> None:
    for each in PLACEMENT:
        if options.get(each) is not None:
            raise unsupported(f"{each}= of {name}", "give it to the outermost kernel's call")


@implements("operation")
def _operation(public: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    args, kwargs = plain(tuple(args)), {name: plain(x) for name, x in kwargs.items()}
    if not has_traced([*args, *kwargs.values()]):
        return hosted(public(*args, **kwargs))
    definition = definition_of(public)
    assert definition is not None
    arrays, options = definition.bind(args, kwargs)
    refuse_placement(f"tk.{definition.name}", options)
    arrays |= {
        name: options.pop(name) for name in definition.lines if has_traced(options.get(name))
    }
    for name, option in options.items():
        if has_traced(option):
            raise unsupported(
                f"a computed {name} for tk.{definition.name}", "pass it to the kernel as a number"
            )
    lines, parameters = [lifted(x) for x in arrays.values()], definition.signature.parameters
    check_axis(options.get("axis"))
    if public is not sigma_clipped_stats:  # which, as astropy's, tells an axis from None
        options.pop("axis", None)
    if public in FORMS:
        further = dict([*zip(arrays, lines, strict=True)][1:])
        rest = {name: x for name, x in options.items() if name not in PLACEMENT}
        return FORMS[public](lines[0], **further, **rest)
    if "axis" not in parameters:
        return elementwise(
            lambda *tracers: definition.function(
                **dict(zip(arrays, tracers, strict=True)), **options
            ),
            *lines,
        )
    ndim, options["axis"] = 1, current().axis
    if "keepdims" in parameters:
        ndim, options["keepdims"] = lines[0].ndim if options.get("keepdims") else 0, True
    tracers = {name: x.as_line() for name, x in zip(arrays, lines, strict=True)}
    for name in tracers.keys() & definition.matching:  # either may be the same for all lines
        first = next(iter(tracers))
        tracers[first] = places.spread(tracers[first], [tracers[name]], current().axis)
    result = definition.function(**tracers, **options)
    return (
        Line(result, ndim) if isinstance(result, Tracer) else tuple(Line(x, ndim) for x in result)
    )


@implements(statistics.stats)
def _stats(y: Line) -> Stats:
    found = functions.reduce("stats", y.as_line(), [current().axis], dtypes.mean_type(y.dtype.name))
    values: list[Any] = [Line(each, 0) for each in found]
    # An empty line gives zeros, from the module that serves every other length.
    low, high, mean, std = (np.where(y.size > 0, x, np.zeros((), x.dtype)) for x in values)
    return Stats(low, high, mean, std, y.size)


@implements(statistics.channel_stats)
def _channel_stats(y: Line, channels: Any = None) -> list[Stats]:
    count = y.length if channels is None else arguments.integer("channels", channels)
    if channels is not None and not 1 <= count <= statistics.MAX_CHANNELS:
        raise ValueError(f"channels must be from 1 to {statistics.MAX_CHANNELS}, not {channels}")
    return [_stats(y[channel::count]) for channel in range(count)]
