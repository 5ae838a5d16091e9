"""A user's function of one line as a definition: its arguments, and the graph of a call."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import Parameter
from typing import Any

import numpy as np

from ..language import arguments, functions, places
from ..language.definition import PLACEMENT, ArrayType, Definition, Trace, alone, together
from ..language.graph import Node, Value, nodes_of
from ..language.tracer import Tracer
from .captures import snapshot
from .errors import Location, locating, package_of, unsupported
from .host import Number, plain
from .indexing import check_axis
from .line import Line, lifted
from .operations import refuse_placement
from .scope import Scope, entering

CALL_OPTIONS = {"axis": -1, "keepdims": False, **dict.fromkeys(PLACEMENT)}
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


def _is_array(x: Any) -> bool:
    if isinstance(_as_seen(x), Number | np.generic | tuple | type):
        return False
    return isinstance(x, list | range) or hasattr(x, "__array__") or arguments.shares_memory(x)


def _as_seen(x: Any) -> Any:
    """An argument that is no array, as the function sees it."""
    if isinstance(x, np.ndarray) and not x.ndim:
        x = x[()]
    is_number = type(x) in (int, float) or (type(x) is not Number and isinstance(x, np.number))
    return Number(x) if is_number else x


class KernelDefinition(Definition):
    """Any of its arguments may be an array. Those in `*args` have the names `*0`, `*1`, ..."""

    is_kernel = True

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"tk.kernel takes a function, not {function!r:.40}")
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__)
        self._register()
        own = [*inspect.signature(function).parameters.values()]
        if reserved := [each.name for each in own if each.name in CALL_OPTIONS]:
            raise self._refusal(
                f"{self.name} has a parameter named {reserved[0]!r}, but every kernel's call takes "
                f"{', '.join(CALL_OPTIONS)} itself; rename it"
            )
        if not own:
            raise self._refusal(f"{self.name} needs a parameter, for the line")
        options = [Parameter(k, Parameter.KEYWORD_ONLY, default=v) for k, v in CALL_OPTIONS.items()]
        self.signature = inspect.Signature(sorted([*own, *options], key=lambda each: each.kind))
        self.operands = [own[0].name]
        self._snapshot: Callable[..., Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return KernelDefinition, (self.function,)

    def _refusal(self, message: str) -> TypeError:
        code = getattr(self.function, "__code__", None)
        return TypeError(
            Location(code.co_filename, code.co_firstlineno).cited(message) if code else message
        )

    def _named(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments that were given, in the order of the parameters."""
        try:
            bound = self.signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{self.name}() {error}") from None
        named: dict[str, Any] = {}
        for name, x in bound.items():
            kind = self.signature.parameters[name].kind
            if kind is Parameter.VAR_POSITIONAL:
                named |= {f"*{place}": each for place, each in enumerate(x)}
            else:
                named |= x if kind is Parameter.VAR_KEYWORD else {name: x}
        return named

    def bind(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        named = self._named(args, kwargs)
        arrays = {k: x for k, x in named.items() if k not in CALL_OPTIONS and _is_array(x)}
        if not arrays:
            raise TypeError(f"{self.name}() needs an array with at least one axis")
        # An array of no axes is a number, by whose value the call's plan is kept.
        return arrays, {k: plain(_as_seen(x)) for k, x in named.items() if k not in arrays}

    def _run(self, function: Callable[..., Any], named: Mapping[str, Any]) -> Any:
        """Call the function's snapshot. Its defaults are seen as arguments are."""
        parameters = inspect.signature(function).parameters.values()
        defaults = {
            each.name: each.default for each in parameters if each.default is not each.empty
        }
        seen = {name: _as_seen(x) for name, x in {**defaults, **named}.items()}
        names = [each.name for each in parameters if each.kind in _POSITIONAL]
        names += [f"*{place}" for place in range(sum(name[0] == "*" for name in seen))]
        args = [seen.pop(name) for name in names]
        return function(*args, **seen)

    def trace(self, arrays: Mapping[str, ArrayType], options: Mapping[str, Any]) -> Trace:
        ndim = self._rank(arrays)
        axis = arguments.one_axis(options.get("axis", -1), ndim)
        inputs = {
            name: Tracer(Node("input").give(shape, dtype), order)
            for name, (shape, dtype, order) in arrays.items()
        }
        first = next(x for x in inputs.values() if x.ndim)
        whole = [x for x in inputs.values() if x is first or x.ndim == ndim > 1]
        batch = self._batch(whole, axis)
        given = {name: x for name, x in options.items() if name not in CALL_OPTIONS}
        if not math.prod(batch):
            return self._of_no_lines(arrays, options, inputs, batch, axis)

        function = self._snapshot or snapshot(self.function)
        scope = Scope(first, axis, package_of(getattr(self.function, "__globals__", {})))
        with locating(self.function), entering(scope):
            for name, x in inputs.items():
                is_shared = x.ndim == 1 and x is not first
                given[name] = Line(
                    places.laid_along(x, axis, ndim) if is_shared else x, min(x.ndim, 1)
                )
            assemble, results = _results(self._run(function, given))
            outputs = [_output(x, whole, axis, options.get("keepdims", False)) for x in results]
        self._snapshot = function
        trace = Trace(_values(inputs.values()), _values(outputs), assemble, axis=axis - ndim)
        return trace._replace(citations={x: place.cited for x, place in scope.origins.items()})

    def _rank(self, arrays: Mapping[str, ArrayType]) -> int:
        ndim = next((len(x.shape) for x in arrays.values() if x.shape), 0)
        if not ndim:
            raise TypeError(f"{self.name}() needs an array with at least one axis")
        for name, x in arrays.items():
            if len(x.shape) not in (0, 1, ndim):
                raise ValueError(
                    f"{self.name}(): {name} has shape {x.shape}, but must have one axis, "
                    f"or {ndim} as the first array has"
                )
        return ndim

    def _batch(self, whole: Sequence[Tracer], axis: int) -> tuple[int, ...]:
        """The shape of a value for each line."""
        try:
            return np.broadcast_shapes(*(_with_length(x.shape, axis, 1) for x in whole))
        except ValueError:
            shapes = " and ".join(str(x.shape) for x in whole)
            raise ValueError(
                f"{self.name}(): the shapes {shapes} do not broadcast beside axis {axis}"
            ) from None

    def _of_no_lines(
        self,
        arrays: Mapping[str, ArrayType],
        options: Mapping[str, Any],
        inputs: Mapping[str, Tracer],
        batch: tuple[int, ...],
        axis: int,
    ) -> Trace:
        """Empty results, of the lengths and dtypes that one line would give."""
        lines = {
            name: ArrayType(x.shape[axis:][:1] if len(x.shape) > 1 else x.shape, x.dtype)
            for name, x in arrays.items()
        }
        one = self.trace(lines, {**options, "axis": -1})
        outputs = [
            functions.zeros((*batch[:axis], *x.shape, *batch[axis + 1 :]), x.dtype)
            for x in one.outputs
        ]
        return Trace(_values(inputs.values()), _values(outputs), one.assemble)

    def inline(self, *args: Any, **kwargs: Any) -> Any:
        """A call from another kernel, whose graph it joins. As ever, it changes no argument."""
        named = self._named(args, kwargs)
        refuse_placement(self.name, named)
        check_axis(named.get("axis"))
        given = {
            name: lifted(x).copy() if _is_array(x) else x
            for name, x in named.items()
            if name not in CALL_OPTIONS
        }
        function = self._snapshot or snapshot(self.function)
        assemble, results = _results(self._run(function, given))
        self._snapshot = function
        return assemble(
            *(
                Line(x.tracer, 1 if named.get("keepdims") and not x.is_stepwise else x.ndim)
                for x in results
            )
        )


def _values(tracers: Iterable[Tracer]) -> tuple[Value, ...]:
    return tuple(x.value for x in tracers)


def _with_length(shape: Sequence[int], axis: int, length: int) -> tuple[int, ...]:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _results(returned: Any) -> tuple[Callable[..., Any], list[Line]]:
    """How to put the call's result together, and from what."""
    is_tuple = isinstance(returned, tuple) and len(returned) > 0
    results = returned if is_tuple else [returned]
    for x in results:
        if not isinstance(x, Line | Number | int | float | np.generic | np.ndarray):
            what = "None" if x is None else f"a {type(x).__name__}"
            raise unsupported(
                f"returning {what}{' inside a tuple' if is_tuple else ''}",
                "return a line, a value, or a tuple or named tuple of them",
            )
    several = type(returned) if hasattr(type(returned), "_fields") else together
    return several if is_tuple else alone, [lifted(x) for x in results]


def _output(result: Line, whole: Sequence[Tracer], axis: int, keepdims: bool) -> Tracer:
    """A result for every line, even if some array with lines has no part in it."""
    x = result.tracer
    read = set(nodes_of([x.value]))
    if x.ndim > 1 and any(each.value.node not in read for each in whole):
        x = places.spread(x, whole, axis)
    return x if result.ndim or keepdims else functions.squeeze(x, [axis])
