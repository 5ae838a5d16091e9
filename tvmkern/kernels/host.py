"""The numbers and arrays that a kernel's function computes with on the host."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .forms import FORMS


class Traced:
    """The base of `Line`, by which the host's classes know to leave an operation to it."""

    __slots__ = ()


def has_traced(x: Any) -> bool:
    return any(map(has_traced, x)) if isinstance(x, tuple | list) else isinstance(x, Traced)


def plain(x: Any) -> Any:
    """With its own value in the place of each `Number`."""
    if type(x) in (tuple, list):
        return type(x)(map(plain, x))
    if type(x) is slice:
        return slice(plain(x.start), plain(x.stop), plain(x.step))
    return x.value if type(x) is Number else x


def hosted(x: Any) -> Any:
    """With a `Number` in the place of each number, and a `Table` in that of each array."""
    if type(x) is tuple:
        return tuple(map(hosted, x))
    if type(x) is np.ndarray:
        return x.view(Table)
    is_number = type(x) is not Number and isinstance(x, int | float | np.number | np.bool_)
    return Number(x) if is_number else x


def on_host(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return hosted(function(*plain(args), **{name: plain(x) for name, x in kwargs.items()}))


def _arithmetic(function: Callable[..., Any], *, reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        if any(isinstance(x, Traced) for x in operands):
            return NotImplemented
        return on_host(function, *(operands[::-1] if reflected else operands))

    return method


def _both_ways(function: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _arithmetic(function), _arithmetic(function, reflected=True)


def _conversion(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: function(self.value, *args)


class Number:
    """An argument or a length, which the kernel is given when it runs.

    Arithmetic on it gives another `Number`. Where Python itself needs the value, as `if` and
    `range` do, it gets the plain one, which is then compiled in.
    """

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(window, int)` holds, as it does in the plain function."""
        return type(self.value)

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __divmod__, __rdivmod__ = _both_ways(divmod)
    __pow__, __rpow__ = _both_ways(pow)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __lt__, __gt__ = _both_ways(operator.lt)
    __le__, __ge__ = _both_ways(operator.le)
    __eq__, __ne__ = _arithmetic(operator.eq), _arithmetic(operator.ne)
    __neg__, __pos__ = _arithmetic(operator.neg), _arithmetic(operator.pos)
    __abs__, __invert__ = _arithmetic(abs), _arithmetic(operator.invert)
    __round__, __trunc__ = _arithmetic(round), _arithmetic(math.trunc)
    __floor__, __ceil__ = _arithmetic(math.floor), _arithmetic(math.ceil)

    __bool__, __int__, __float__ = _conversion(bool), _conversion(int), _conversion(float)
    __index__, __hash__ = _conversion(operator.index), _conversion(hash)
    __str__, __repr__, __format__ = _conversion(str), _conversion(repr), _conversion(format)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return hosted, (self.value,)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.value, name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray[Any, Any]:
        return np.array(self.value, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if has_traced([*args, *kwargs.values()]):
            return NotImplemented
        if "out" in kwargs:  # `array += number` must keep the array
            return getattr(ufunc, method)(*plain(args), **kwargs)
        return on_host(getattr(ufunc, method), *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(issubclass(each, Traced) for each in types):
            return NotImplemented
        return on_host(function, *args, **kwargs)

    @staticmethod
    def _run_operation(public: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        return FORMS["operation"](public, args, kwargs)


class Table(np.ndarray[Any, Any]):
    """A NumPy array that can also be indexed by computed places: `shift[np.argmax(y)]`."""

    def __getitem__(self, index: Any) -> Any:
        if has_traced([index.start, index.stop, index.step] if type(index) is slice else index):
            return FORMS["index"](self, index)
        return super().__getitem__(plain(index))

    def take(self, indices: Any, *args: Any, **kwargs: Any) -> Any:
        if has_traced(indices):
            return FORMS[np.take](self, indices, *args, **kwargs)
        return super().take(indices, *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(function, types, args, kwargs)
        return result.view(Table) if type(result) is np.ndarray else result

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Reductions give scalars, as those of plain arrays do."""
        if return_scalar:
            return np.asarray(array)[()]
        return array if type(array) is Table else array.view(Table)
