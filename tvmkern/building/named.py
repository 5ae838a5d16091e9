"""The functions that commands take as `module:function`, and the arguments given to them there."""

from __future__ import annotations

import ast
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from inspect import Parameter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..kernels import kernel
from ..kernels.definition import CALL_OPTIONS
from ..language import dtypes
from ..operations.operation import OPERATIONS, definition_of
from ..selection import Example, unknown_operation
from . import examples

LINE_LENGTH, WINDOW = 1 << 12, 31
"""Of a made-up call. Neither is compiled in, unless Python itself needs it."""
REFUSALS = (IndexError, OverflowError, TypeError, ValueError, ZeroDivisionError)
"""What tracing raises against arguments that do not suit a function."""

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def function_of(name: str) -> Callable[..., Any]:
    """An operation, or a user's kernel. A plain function becomes one."""
    if ":" not in name:
        if name not in OPERATIONS:
            raise unknown_operation(name)
        return OPERATIONS[name]
    module, _, attribute = name.partition(":")
    if not attribute or module.endswith(".py") or "/" in module or "\\" in name:
        raise ValueError(f"{name!r} is not module:function, as in analysis:snv for analysis.py")
    if "" not in sys.path:  # the current directory, as with `python -m`
        sys.path.insert(0, "")
    try:
        found = pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:  # importing runs the user's code
        raise ValueError(f"cannot import {name}: {type(error).__name__}: {error}") from None
    if not callable(found):
        raise TypeError(f"{name} is a {type(found).__name__}, not a function")
    function: Callable[..., Any] = found if definition_of(found) else kernel(found)
    return function


def operation_name(name: str) -> str | None:
    """The name under which tvmkern itself knows it; None for a user's kernel."""
    if ":" not in name:
        return name
    function = function_of(name)
    return next((op for op, each in OPERATIONS.items() if each is function), None)


def settings_of(texts: Iterable[str], load: Callable[[Path], Any]) -> dict[str, Any]:
    """From `NAME=VALUE`: a Python literal, inf or nan, a .npy file, or else a string."""
    found = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not (equals and name.isidentifier()):
            raise ValueError(f"--set takes NAME=VALUE, not {text!r}")
        found[name] = load(Path(value)) if value.lower().endswith(".npy") else _literal(value)
    return found


def _literal(text: str) -> Any:
    with suppress(SyntaxError, TypeError, ValueError):
        return ast.literal_eval(text)
    with suppress(ValueError):
        return float(text)
    return text


def takes(function: Callable[..., Any], name: str) -> bool:
    parameters = inspect.signature(function).parameters
    is_open = any(each.kind is Parameter.VAR_KEYWORD for each in parameters.values())
    return is_open or (name in parameters and parameters[name].kind not in _VARIADIC)


def required(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [x.name for x in parameters if x.default is x.empty and x.kind not in _VARIADIC]


def arguments_of(
    function: Callable[..., Any], arrays: Sequence[Any], settings: Mapping[str, Any]
) -> tuple[Sequence[Any], dict[str, Any]]:
    """The arrays go, in order, to the function's own parameters that have no setting."""
    signature, rest = inspect.signature(function), [*arrays]
    bound, more = signature.bind_partial(), dict(settings)
    for name, parameter in signature.parameters.items():
        if parameter.kind is Parameter.VAR_POSITIONAL:
            bound.arguments[name], rest = tuple(rest), []
        elif parameter.kind is Parameter.VAR_KEYWORD:
            continue
        elif name in more:
            bound.arguments[name] = more.pop(name)
        elif rest and name not in CALL_OPTIONS:
            bound.arguments[name] = rest.pop(0)
    if rest:
        raise ValueError(f"there is no parameter left for the last {len(rest)} input file(s)")
    return bound.args, bound.kwargs | more


class MadeUp(NamedTuple):
    """A call of a user's kernel as `build` and `tune` make it up."""

    name: str
    dtype: str
    settings: Mapping[str, Any]

    def example(self, shape: Sequence[int], axis: int = -1, window: int | None = None) -> Example:
        """Each required parameter that has no setting is an array, unless it is `window`."""
        function = function_of(self.name)
        needed = required(function)
        given = {"window": window or WINDOW} if "window" in needed else {}
        if window and "window" in inspect.signature(function).parameters:
            given = {"window": window}
        given |= {name: x for name, x in self.settings.items() if takes(function, name)}
        array = np.broadcast_to(np.zeros((), dtypes.to_numpy(self.dtype)), shape)
        arrays = [array] * (sum(name not in given for name in needed) or not needed)
        by_name = dict(zip((name for name in needed if name not in given), arrays, strict=False))
        args, kwargs = arguments_of(function, arrays[len(by_name) :], given | by_name)
        return examples.of_call(function, args, kwargs | {"axis": axis})


def made_up_calls(
    names: Sequence[str], types: Sequence[str], settings: Mapping[str, Any], length: int
) -> list[MadeUp]:
    """Of each kernel, on those of the dtypes that it takes. It must take one."""
    functions = [function_of(name) for name in names]
    for name in settings:
        if name in CALL_OPTIONS or not any(takes(function, name) for function in functions):
            raise ValueError(f"--set {name}: no module:function here has such a parameter")
    found = []
    for name in names:
        refusals = {}
        for dtype in types:
            try:
                (call := MadeUp(name, dtype, settings)).example((2, length)).trace()
            except REFUSALS as error:
                refusals[dtype] = error
            else:
                found.append(call)
        if len(refusals) == len({*types}):
            dtype = "float32" if "float32" in refusals else types[0]
            raise ValueError(
                f"{name} fails on made-up {dtype} lines of {length} elements, which stand for "
                f"every required parameter that --set does not give: {refusals[dtype]}"
            )
    return found
