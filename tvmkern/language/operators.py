"""Python's operators, for a class of arrays that computes NumPy's ufuncs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T", bound="Operators")


def _unary(ufunc: np.ufunc) -> Callable[[T], T]:
    return lambda self: self._operate(ufunc, self)


def _binary(ufunc: np.ufunc) -> Callable[[T, Any], T]:
    return lambda self, other: self._operate(ufunc, self, other)


def _reflected(ufunc: np.ufunc) -> Callable[[T, Any], T]:
    return lambda self, other: self._operate(ufunc, other, self)


class Operators:
    """Each operator is the ufunc that it is on a NumPy array."""

    __slots__ = ()

    def _operate(self, ufunc: np.ufunc, *operands: Any) -> Any:
        """The ufunc's result, or `NotImplemented` to let the other operand try."""
        raise NotImplementedError

    @property
    def _is_boolean(self) -> bool:
        """NumPy's `** 2` is `square`, which differs from `power` only in the dtype for booleans."""
        raise NotImplementedError

    __add__, __radd__ = _binary(np.add), _reflected(np.add)
    __sub__, __rsub__ = _binary(np.subtract), _reflected(np.subtract)
    __mul__, __rmul__ = _binary(np.multiply), _reflected(np.multiply)
    __truediv__, __rtruediv__ = _binary(np.divide), _reflected(np.divide)
    __floordiv__, __rfloordiv__ = _binary(np.floor_divide), _reflected(np.floor_divide)
    __mod__, __rmod__ = _binary(np.remainder), _reflected(np.remainder)
    __rpow__ = _reflected(np.power)
    __and__, __rand__ = _binary(np.bitwise_and), _reflected(np.bitwise_and)
    __or__, __ror__ = _binary(np.bitwise_or), _reflected(np.bitwise_or)
    __xor__, __rxor__ = _binary(np.bitwise_xor), _reflected(np.bitwise_xor)
    __lshift__, __rlshift__ = _binary(np.left_shift), _reflected(np.left_shift)
    __rshift__, __rrshift__ = _binary(np.right_shift), _reflected(np.right_shift)
    __lt__, __le__ = _binary(np.less), _binary(np.less_equal)
    __gt__, __ge__ = _binary(np.greater), _binary(np.greater_equal)
    __eq__, __ne__ = _binary(np.equal), _binary(np.not_equal)  # type: ignore[assignment]
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)

    def __pow__(self: T, other: Any) -> T:
        is_square = type(other) is int and other == 2 and self._is_boolean
        operation = (np.square, self) if is_square else (np.power, self, other)
        return self._operate(*operation)  # type: ignore[no-any-return]

    def __divmod__(self: T, other: Any) -> tuple[T, T]:
        return self._operate(np.divmod, self, other)  # type: ignore[no-any-return]

    def __rdivmod__(self: T, other: Any) -> tuple[T, T]:
        return self._operate(np.divmod, other, self)  # type: ignore[no-any-return]
