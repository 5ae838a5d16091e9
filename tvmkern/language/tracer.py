"""The array that an operation's definition sees. Computing with it adds nodes to a graph."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from . import ufuncs
from .graph import Shape, Value
from .operators import Operators
from .promotion import Scalar as Scalar
from .promotion import is_number


class Tracer(Operators):
    """It has Python's operators, and takes NumPy's elementwise functions (`ufuncs.py`)."""

    __slots__ = ("order", "value")

    def __init__(self, value: Value, order: Sequence[int] = ()) -> None:
        self.value = value
        self.order = tuple(order if len(order) == self.ndim else range(self.ndim))
        """Its axes as they will probably lie in memory, from slowest to fastest."""

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def dtype(self) -> str:
        return self.value.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def _is_boolean(self) -> bool:
        return self.dtype == "bool"

    def astype(self, dtype: Any, *, copy: bool = True) -> Tracer:
        return elementwise(ufuncs.astype, self, dtype)  # type: ignore[no-any-return]

    def _operate(self, ufunc: np.ufunc, *operands: Any) -> Any:
        return elementwise(partial(ufuncs.apply, ufunc), *operands)

    def __bool__(self) -> NoReturn:
        raise TypeError("an array has no value while it is traced; choose with np.where")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options or not all(map(_is_operand, operands)):
            return NotImplemented
        return self._operate(ufunc, *operands)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        if function not in ufuncs.FUNCTIONS:
            return NotImplemented
        return elementwise(ufuncs.FUNCTIONS[function], *args, **kwargs)


def _is_operand(x: Any) -> bool:
    return isinstance(x, Tracer | Scalar) or is_number(x)


def elementwise(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function of the graph's values with tracers. It gives a value, or a tuple of them."""
    tracers = [x for x in (*args, *kwargs.values()) if isinstance(x, Tracer)]

    def unwrapped(x: Any) -> Any:
        return x.value if isinstance(x, Tracer) else x

    def wrapped(value: Value) -> Tracer:
        return Tracer(value, next((x.order for x in tracers if x.shape == value.shape), ()))

    result = function(*map(unwrapped, args), **{name: unwrapped(x) for name, x in kwargs.items()})
    return wrapped(result) if isinstance(result, Value) else tuple(map(wrapped, result))


def mapped(op: str, result: str, *operands: Tracer) -> Tracer:
    """A map primitive, with broadcasting. Its operands have the dtypes that it takes."""
    return elementwise(ufuncs.primitive, op, result, *operands)  # type: ignore[no-any-return]


def where(condition: Tracer, a: Any, b: Any) -> Tracer:
    return elementwise(ufuncs.where, condition, a, b)  # type: ignore[no-any-return]
