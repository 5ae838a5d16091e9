"""The arithmetic of `tk.Array`: each operator or elementwise function of NumPy's is one call.

These operations have no public names, and `tvmkern build` leaves them out. `tk.build` takes NumPy's
function for one.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from .._errors import KernelNotBuiltError
from ..arrays import deferring
from ..arrays.array import Array
from ..language import dtypes, ufuncs
from ..language.promotion import Scalar, is_number
from ..language.tracer import Tracer, elementwise
from ..store import advice
from .operation import Operand, Out, operation

Form = tuple[Any, ...]
"""A call without its arrays, in a shape that the cache of plans can hash.

It holds the function's name, the dtype of `out`, the arguments' names, the signs of any zeros among
them (since -0.0 equals 0.0), and then the arguments, with the class `Array` in place of each array.
"""

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{each.__name__: partial(ufuncs.apply, each) for each in ufuncs.UFUNCS},
    **{each.__name__: ours for each, ours in ufuncs.FUNCTIONS.items()},
}


def _traced(form: Form, *arrays: Tracer) -> Any:
    name, out_type, keywords, _, *given = form
    rest = iter(arrays)
    args = [next(rest) if x is Array else Scalar(x) if is_number(x) else x for x in given]
    if keywords:
        result = elementwise(_FUNCTIONS[name], **dict(zip(keywords.split(), args, strict=True)))
    else:
        result = elementwise(_FUNCTIONS[name], *args)
    if out_type is None:
        return result
    source, target = (x.replace("bfloat16", "float32") for x in (result.dtype, out_type))
    if not np.can_cast(source, target, "same_kind"):
        raise TypeError(f"np.{name} gives {result.dtype}, which an array of {out_type} cannot take")
    return result.astype(out_type)


def _of_one(a: Operand, form: Form, *, out: Out = None) -> Any:
    return _traced(form, a)


def _of_two(a: Operand, b: Operand, form: Form, *, out: Out = None) -> Any:
    return _traced(form, a, b)


def _of_three(a: Operand, b: Operand, c: Operand, form: Form, *, out: Out = None) -> Any:
    return _traced(form, a, b, c)


_BY_COUNT: dict[int, Callable[..., Any]] = {
    1: operation(_of_one, part_of="tk.Array"),
    2: operation(_of_two, part_of="tk.Array"),
    3: operation(_of_three, part_of="tk.Array"),
}


def _computed(name: str, args: Sequence[Any], out: Array | None, keywords: str = "") -> Any:
    """The result, or `NotImplemented` if these arguments are NumPy's business."""
    arrays: list[Any] = []
    given: list[Any] = []
    signs, has_host_array = "", False
    for x in args:
        if isinstance(x, Array):
            arrays.append(x)
            given.append(Array)
        elif type(x) in (float, int) or is_number(x):
            given.append(x[()] if isinstance(x, np.ndarray) else x)
            signs += "" if x else str(x)
        elif keywords and (x is None or type(x) is str):
            given.append(x)
        elif type(x) in (np.ndarray, list, tuple) and np.asarray(x).dtype.name in dtypes.ALL:
            arrays.append(np.asarray(x))
            given.append(Array)
            has_host_array = True
        else:
            return NotImplemented
    if len(arrays) not in _BY_COUNT or (has_host_array and out is None and _on_cpu(arrays)):
        return NotImplemented
    form = (name, None if out is None else out._view.dtype, keywords, signs, *given)
    try:
        if out is None:
            return _BY_COUNT[len(arrays)](*arrays, form)
        return _BY_COUNT[len(arrays)](_spread(arrays[0], out.shape), *arrays[1:], form, out=out)
    except KernelNotBuiltError as error:
        raise _advised(name, error) from None


def _on_cpu(arrays: Sequence[Any]) -> bool:
    return all(x._view.backend.kind == "cpu" for x in arrays if isinstance(x, Array))


def _spread(x: Any, shape: tuple[int, ...]) -> Any:
    """`x` broadcast to the shape of `out`, which takes part in broadcasting."""
    if x.shape == shape:
        return x
    if np.broadcast_shapes(x.shape, shape) != shape:
        raise ValueError(f"an operand of shape {x.shape} does not broadcast to out's {shape}")
    if isinstance(x, np.ndarray):
        return np.broadcast_to(x, shape)
    return Array(x._view.seen_as(x._view.layout.broadcast(shape)))


def _advised(name: str, error: KernelNotBuiltError) -> KernelNotBuiltError:
    if (miss := advice.miss_of(error)) is None:
        return error
    cure = miss.build_call(f"np.{name}")
    return KernelNotBuiltError(f"np.{name} of a {miss.dtypes[0]} tk.Array {miss.problem}; {cure}")


@cache
def _parameters(function: Any, count: int, *keywords: str) -> list[inspect.Parameter] | None:
    """Which of ours each argument is for. None if NumPy's function has more than ours."""
    signature = inspect.signature(ufuncs.FUNCTIONS[function])
    try:
        signature.bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return None
    positional = [*signature.parameters.values()][:count]
    return [*positional, *(signature.parameters[name] for name in keywords)]


def _of_function(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    out = kwargs.pop("out", None) if function in (np.clip, np.round, np.around) else None
    if function is np.nan_to_num and not kwargs.pop("copy", True):
        out = args[0] if args else kwargs["x"]
    parameters = _parameters(function, len(args), *kwargs)
    if parameters is None or not (out is None or isinstance(out, Array)):
        return NotImplemented
    given = dict(zip((each.name for each in parameters), (*args, *kwargs.values()), strict=True))
    for each in parameters:
        x = given[each.name]
        if x is None and each.default is None:
            continue
        if each.name == "dtype":
            try:
                given["dtype"] = dtypes.name_of(x)
            except TypeError:
                return NotImplemented
        elif x is None or isinstance(x, str):
            return NotImplemented
    if not given.pop("copy", True) and given["x"].dtype.name == given["dtype"]:
        return given["x"]
    return _computed(function.__name__, [*given.values()], out, " ".join(given))


class _Arithmetic:
    def operator(self, ufunc: np.ufunc, operands: Sequence[Any], out: Array | None) -> Any:
        result = _computed(ufunc.__name__, operands, out)
        if result is NotImplemented and all(map(_suits_numpy, operands)):
            return deferring.call(ufunc, operands, {} if out is None else {"out": (out,)})
        return result

    def ufunc(
        self, ufunc: np.ufunc, method: str, operands: Sequence[Any], options: Mapping[str, Any]
    ) -> Any:
        outs, result = options.get("out", ()), NotImplemented
        is_ours = method == "__call__" and ufunc in ufuncs.UFUNCS and options.keys() <= {"out"}
        if is_ours and not deferring.is_inside_numpy.get():
            if not outs:
                result = _computed(ufunc.__name__, operands, None)
            elif all(isinstance(each, Array) for each in outs):
                result = _into(outs, ufunc, operands)
        if result is NotImplemented:
            return deferring.call(getattr(ufunc, method), operands, options)
        return result

    def function(
        self, function: Any, types: Sequence[type], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        result = NotImplemented
        if function in ufuncs.FUNCTIONS and not deferring.is_inside_numpy.get():
            result = _of_function(function, args, dict(kwargs))
        if result is NotImplemented:
            return deferring.array_function(function, types, args, kwargs)
        return result


def _suits_numpy(x: Any) -> bool:
    return isinstance(x, list | tuple) or getattr(x, "__array_ufunc__", None) is not None


def _into(outs: Sequence[Array], ufunc: np.ufunc, operands: Sequence[Any]) -> Any:
    if len(outs) == 1:
        return _computed(ufunc.__name__, operands, outs[0])
    # Both results are computed before either is stored, since an `out` may be an operand.
    if (results := _computed(ufunc.__name__, operands, None)) is NotImplemented:
        return results
    return tuple(_computed("positive", [x], out) for x, out in zip(results, outs, strict=True))


Array._arithmetic = _Arithmetic()
