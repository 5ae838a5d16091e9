"""Where operators, ufuncs and NumPy's functions go when they meet a `Line`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..language import ufuncs
from ..language.tracer import Scalar, Tracer
from . import forms
from .errors import unsupported
from .forms import FORMS, implements
from .host import Number, plain
from .line import Line, common_length, lifted, line_in_step
from .scope import current

_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


@implements("operator")
def _operator(ufunc: np.ufunc, *operands: Any) -> Any:
    _check_operands(operands)
    return elementwise(ufunc, *operands, is_operator=True)


@implements("ufunc")
def _ufunc(call: tuple[np.ufunc, str], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    ufunc, method = call
    name = f"np.{ufunc.__name__}" if hasattr(np, ufunc.__name__) else ufunc.__name__
    if method != "__call__":
        return _formed(f"{name}.{method}", method, (ufunc, *args), kwargs)
    if ufunc not in ufuncs.UFUNCS:
        return _formed(name, ufunc, args, kwargs)
    _check_operands(args)
    return _mapped(ufunc, args, **kwargs)


@implements("function")
def _function(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return _formed(forms.name_of(function), function, args, kwargs)


@implements(np.nan_to_num)
def _nan_to_num(
    x: Line, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    found = elementwise(np.nan_to_num, x, nan=nan, posinf=posinf, neginf=neginf)
    return found if copy or not x.ndim else x.assign(found)


def _check_operands(operands: Sequence[Any]) -> None:
    for x in operands:
        if isinstance(x, str | type | None):
            raise unsupported(f"the operand {x!r}", "a line holds real numbers")


def _formed(name: str, key: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if key in FORMS:
        forms.check_arguments(name, FORMS[key], args, kwargs)
        return FORMS[key](*args, **kwargs)
    if key not in ufuncs.FUNCTIONS:
        raise forms.missing(name)
    if key is np.where and len(args) == 1:
        raise forms.missing("np.nonzero")
    forms.check_arguments(name, ufuncs.FUNCTIONS[key], args, kwargs)
    return elementwise(key, *args, **kwargs)


def _mapped(ufunc: np.ufunc, operands: Sequence[Any], dtype: Any = None, **others: Any) -> Any:
    if others:
        instead = "use np.where" if "where" in others else ""
        raise unsupported(f"{next(iter(others))}= of np.{ufunc.__name__}", instead)
    if dtype is not None:
        signature = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
        given = [
            type(plain(x)) if type(plain(x)) in (int, float) else lifted(x).dtype for x in operands
        ]
        types = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), signature=signature)
        operands = [lifted(x, each).astype(each) for x, each in zip(operands, types, strict=False)]
    return elementwise(ufunc, *operands)


def _operand(x: Any) -> Any:
    """A `Line`, a `Scalar`, or what is compiled in. NumPy's scalars come mostly from arithmetic on
    arguments and lengths, so they are given at run time too."""
    if isinstance(x, Number | np.generic) or (isinstance(x, np.ndarray) and not x.ndim):
        return Scalar(x[()] if isinstance(x, np.ndarray) else plain(x))
    if isinstance(x, Line | int | float | str | type | np.dtype | None):
        return x
    return lifted(x)


def _dtype_of(x: Any) -> np.dtype[Any] | None:
    """None for a Python number, a weak value, or an option."""
    if isinstance(x, Line):
        return None if x.is_weak else x.dtype
    return getattr(x.value, "dtype", None) if isinstance(x, Scalar) else None


def elementwise(function: Any, /, *args: Any, is_operator: bool = False, **kwargs: Any) -> Any:
    """One of NumPy's elementwise functions, by way of the operands' tracers."""
    scope, operands = current(), [_operand(x) for x in (*args, *kwargs.values())]
    lines = [x for x in operands if isinstance(x, Line)]
    ndim, length = max(x.ndim for x in lines), common_length(lines)
    if ndim and any(x.is_stepwise for x in lines):
        raise line_in_step()
    typed = [dtype for dtype in map(_dtype_of, operands) if dtype is not None]

    def traced(x: Any) -> Any:
        if not isinstance(x, Line):
            return x
        if x.is_weak and typed:
            dtype = np.result_type(*typed, x.dtype.type(0).item())
            is_exact = function in _COMPARISONS and dtype.kind != "f"
            return x.tracer if is_exact else x.tracer.astype(dtype)
        is_short = x.ndim and x.length != length and scope.is_line(x.tracer)
        return scope.repeated(x.tracer, length) if is_short else x.tracer

    def wrapped(result: Tracer) -> Line:
        return Line(result, ndim, is_weak=is_operator and not typed and result.dtype != "bool")

    values = [traced(x) for x in operands]
    result = function(*values[: len(args)], **dict(zip(kwargs, values[len(args) :], strict=True)))
    return tuple(map(wrapped, result)) if isinstance(result, tuple) else wrapped(result)
