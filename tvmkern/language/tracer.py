"""The array that an operation's definition sees. Computing with it adds nodes to a graph."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from . import dtypes
from .graph import Node, Shape, Value
from .primitives import PRIMITIVES


class Scalar(NamedTuple):
    """A Python number that a kernel is given when it runs, so that a new value compiles nothing."""

    value: float


def _operator(ufunc: np.ufunc, *, reflected: bool = False) -> Callable[..., Tracer]:
    def method(*operands: Any) -> Tracer:
        return _applied(ufunc, operands[::-1] if reflected else operands)

    return method


class Tracer:
    """It has Python's operators, and takes NumPy's `where` and the ufuncs that are primitives."""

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

    def astype(self, dtype: str) -> Tracer:
        return self if dtype == self.dtype else mapped("convert", dtype, self)

    __add__, __radd__ = _operator(np.add), _operator(np.add, reflected=True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, reflected=True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, reflected=True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, reflected=True)
    __and__, __or__ = _operator(np.bitwise_and), _operator(np.bitwise_or)
    __neg__, __abs__, __invert__ = map(_operator, (np.negative, np.absolute, np.invert))
    __lt__, __gt__ = _operator(np.less), _operator(np.greater)
    __le__, __ge__ = _operator(np.less_equal), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)  # type: ignore[assignment]

    def __bool__(self) -> NoReturn:
        raise TypeError("an array has no value while it is traced; choose with np.where")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        return NotImplemented if method != "__call__" or options else _applied(ufunc, operands)

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> Any:
        return where(*operands) if function is np.where and len(operands) == 3 else NotImplemented


def mapped(op: str, result: str, *operands: Tracer) -> Tracer:
    """A map primitive, with broadcasting. Its operands have the dtypes that it takes."""
    node = Node(op, tuple(x.value for x in operands))
    shapes = dict.fromkeys(x.shape for x in operands)
    shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else operands[0].shape
    value = node.give(shape, result, frozenset().union(*(x.value.varies for x in operands)))
    return Tracer(value, next((x.order for x in operands if x.shape == shape), ()))


def where(condition: Tracer, a: Any, b: Any) -> Tracer:
    dtype = _resolved(np.maximum, (a, b))[-1]
    return mapped("where", dtype, condition.astype("bool"), _as(dtype, a), _as(dtype, b))


_MIRRORED: dict[np.ufunc, np.ufunc] = {np.greater: np.less, np.greater_equal: np.less_equal}
_ON_BOOLEANS = {"add": "bitwise_or", "multiply": "bitwise_and"}


def _applied(ufunc: np.ufunc, operands: Sequence[Any]) -> Tracer:
    if ufunc in _MIRRORED:
        return _applied(_MIRRORED[ufunc], operands[::-1])
    if ufunc is np.not_equal:
        return ~_applied(np.equal, operands)
    if ufunc.__name__ not in PRIMITIVES:
        raise TypeError(f"np.{ufunc.__name__} cannot be traced")
    dtype, *others, result = _resolved(ufunc, operands)
    if any(other != dtype for other in others):
        raise TypeError(f"np.{ufunc.__name__} of {dtype} and {others[0]} cannot be traced")
    if ufunc is np.isnan and dtype not in dtypes.FLOATS:
        return _applied(np.not_equal, [*operands, *operands])
    op = _ON_BOOLEANS.get(ufunc.__name__, ufunc.__name__) if dtype == "bool" else ufunc.__name__
    return mapped(op, result, *(_as(dtype, x) for x in operands))


def _resolved(ufunc: np.ufunc, operands: Sequence[Any]) -> list[str]:
    """The dtypes of a ufunc's inputs and result, by NumPy's rules; bfloat16 counts as float32."""
    names = [name.name for name in ufunc.resolve_dtypes((*map(_numpy_type, operands), None))]
    if {x.dtype for x in operands if isinstance(x, Tracer)} == {"bfloat16"}:
        return ["bfloat16" if name == "float32" else name for name in names]
    return names


def _numpy_type(x: Any) -> Any:
    if isinstance(x, Tracer):
        return np.dtype("float32" if x.dtype == "bfloat16" else x.dtype)
    number = x.value if isinstance(x, Scalar) else x
    return type(number) if type(number) in (int, float) else np.result_type(number)


def _as(dtype: str, x: Any) -> Tracer:
    if isinstance(x, Tracer):
        return x.astype(dtype)
    op, number = ("scalar", x.value) if isinstance(x, Scalar) else ("constant", x)
    with np.errstate(over="ignore"):
        held = np.array(number, "float32" if dtype == "bfloat16" else dtype).item()
    return Tracer(Node(op, options={"value": held}).give((), dtype))
