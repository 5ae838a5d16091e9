"""NumPy's elementwise functions, rewritten as map primitives.

An operand is a graph's `Value`, a number, which is compiled in, or a `Scalar`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from . import dtypes
from .graph import Node, Value
from .primitives import PRIMITIVES
from .promotion import Scalar, common_type, given_as, literal, number_of, resolved, type_of


def primitive(op: str, result: str, *operands: Value) -> Value:
    """A map primitive, with broadcasting. Its operands have the dtypes that it takes."""
    shapes = dict.fromkeys(x.shape for x in operands)
    shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else operands[0].shape
    varies = frozenset().union(*(x.varies for x in operands))
    return Node(op, operands).give(shape, result, varies)


def astype(x: Any, dtype: Any, *, copy: bool = True) -> Value:
    """`copy` makes no difference, since nothing changes a value."""
    name = dtypes.name_of(dtype)
    if not isinstance(x, Value):
        return literal(name, x)
    return x if x.dtype == name else primitive("convert", name, x)


def apply(ufunc: np.ufunc, *operands: Any) -> Any:
    """A ufunc's result; for `divmod`, a pair."""
    if ufunc not in UFUNCS:
        raise TypeError(f"np.{ufunc.__name__} cannot be traced")
    if ufunc in _ON_OPERANDS:
        return _ON_OPERANDS[ufunc](*operands)
    dtype, *_, result = resolved(ufunc, operands)
    values = [astype(x, dtype) for x in operands]
    if dtype == "bool":
        ufunc = _ON_BOOLEANS.get(ufunc, ufunc)
    if dtype not in dtypes.FLOATS and ufunc in _ON_INTEGERS:
        return _ON_INTEGERS[ufunc](*values)
    if ufunc in _REWRITTEN:
        return _REWRITTEN[ufunc](*values)
    return primitive(ufunc.__name__, result, *values)


_multiply, _divide = partial(apply, np.multiply), partial(apply, np.divide)
_and, _or, _not = (partial(apply, each) for each in (np.bitwise_and, np.bitwise_or, np.invert))
_less, _equal = partial(apply, np.less), partial(apply, np.equal)


def _same(x: Value) -> Value:
    return x


def _in_working_type(function: Callable[[Value], Value], x: Value) -> Value:
    """Several steps that are one operation to NumPy, so half precision is rounded only once."""
    return astype(function(astype(x, dtypes.working_type(x.dtype))), x.dtype)


# Comparisons

_WIDER = {8: "int16", 16: "int32", 32: "int64"}


def _compared(ufunc: np.ufunc, a: Any, b: Any) -> Value:
    """`equal`, `less` or `less_equal`. Integers are compared exactly, whatever their types."""
    types = [type_of(a), type_of(b)]
    if int in types and any(each in ("bool", *dtypes.INTEGERS) for each in types):
        return _compared_with_int(ufunc, a, b)
    left, right, _ = resolved(ufunc, (a, b))
    if left == right:
        return primitive(ufunc.__name__, "bool", astype(a, left), astype(b, right))
    a, b = astype(a, left), astype(b, right)
    as_unsigned = _compared(ufunc, astype(a, "uint64"), astype(b, "uint64"))
    is_negative = _less(a if left == "int64" else b, 0)
    if left == "int64" and ufunc is not np.equal:
        return _or(as_unsigned, is_negative)  # type: ignore[no-any-return]
    return _and(as_unsigned, _not(is_negative))  # type: ignore[no-any-return]


def _compared_with_int(ufunc: np.ufunc, a: Any, b: Any) -> Value:
    """The int may lie beyond the array's dtype. A `Scalar` gives one graph wherever it lies."""
    is_first = type_of(a) is int
    given, array = (a, b) if is_first else (b, a)
    dtype, number = "uint8" if type_of(array) == "bool" else type_of(array), number_of(given)
    limits = np.iinfo(dtype)
    may_not_fit = isinstance(given, Scalar) or not limits.min <= number <= limits.max
    if may_not_fit and limits.bits in _WIDER:  # whose own limits lie beyond every element
        dtype, may_not_fit = _WIDER[limits.bits], False
        limits = np.iinfo(dtype)
    nearest = min(max(number, limits.min), limits.max)
    pair = [literal(dtype, given_as(given, nearest)), astype(array, dtype)]
    found = primitive(ufunc.__name__, "bool", *(pair if is_first else pair[::-1]))
    if not may_not_fit:
        return found
    # Beyond the limits, every element gives the answer that 0 does.
    sign = 1 if number > 0 else -1
    answer = bool(ufunc(sign, 0) if is_first else ufunc(0, sign))
    outcome = literal("int32", given_as(given, -1 if nearest == number else int(answer)))
    return where(_less(outcome, 0), found, astype(outcome, "bool"))


def _logical(ufunc: np.ufunc, *operands: Any) -> Value:
    return primitive(ufunc.__name__, "bool", *(astype(x, "bool") for x in operands))


# Powers

_PRODUCTS: dict[float, Callable[[Value], Value]] = {
    -2: lambda x: apply(np.square, _divide(1, x)),
    -1: lambda x: _divide(1, x),
    0.5: lambda x: apply(np.sqrt, x),
    2: lambda x: _multiply(x, x),
    3: lambda x: _multiply(_multiply(x, x), x),
    4: lambda x: apply(np.square, _multiply(x, x)),
}
"""Powers of floats that take at most three roundings."""


def _power(ufunc: np.ufunc, base: Any, exponent: Any) -> Value:
    dtype = resolved(ufunc, (base, exponent))[-1]
    x, y, is_float = astype(base, dtype), astype(exponent, dtype), dtype in dtypes.FLOATS
    if isinstance(exponent, Value):
        return primitive("power", dtype, x, y)
    number = y.node.options["value"]
    if number < 0 and not is_float:
        raise ValueError("Integers to negative integer powers are not allowed.")
    if isinstance(exponent, Scalar):
        return primitive("scalar_power" if is_float else "power", dtype, x, y)
    if number in (0, 1):
        return x if number else full_like(x, 1)
    if not is_float:
        return _by_squaring(x, number)
    if number in _PRODUCTS:
        return _in_working_type(_PRODUCTS[number], x)
    return primitive("power", dtype, x, y)


def _by_squaring(x: Value, exponent: int) -> Value:
    power = x
    for digit in f"{exponent:b}"[1:]:
        power = _multiply(power, power)
        if digit == "1":
            power = _multiply(power, x)
    return power


# Functions that are not ufuncs


def where(condition: Any, x: Any, y: Any) -> Value:
    dtype = common_type(x, y)
    return primitive("where", dtype, astype(condition, "bool"), astype(x, dtype), astype(y, dtype))


def clip(
    a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Value:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("np.clip takes a_min and a_max, or else min and max")
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if (own := type_of(a)) in dtypes.INTEGERS:
        low = _loosest(low, np.iinfo(own).min, operator.lt)
        high = _loosest(high, np.iinfo(own).max, operator.gt)
    dtype = common_type(a, *(bound for bound in (low, high) if bound is not None))
    x = astype(a, dtype)
    for ufunc, bound in ((np.maximum, low), (np.minimum, high)):
        if bound is not None:
            x = apply(ufunc, x, astype(bound, dtype))
    return x


def _loosest(bound: Any, limit: int, is_beyond: Callable[[int, int], bool]) -> Any:
    """A Python int beyond the dtype's limit clips nothing, as the limit itself does."""
    is_int = bound is not None and type_of(bound) is int
    return given_as(bound, limit) if is_int and is_beyond(number_of(bound), limit) else bound


def full_like(a: Value, fill_value: Any, dtype: Any = None) -> Value:
    """A choice that never takes `a`, which is there for its shape."""
    name = a.dtype if dtype is None else dtypes.name_of(dtype)
    return where(True, astype(fill_value, name), astype(a, name))


def zeros_like(a: Value, dtype: Any = None) -> Value:
    return full_like(a, 0, dtype)


def ones_like(a: Value, dtype: Any = None) -> Value:
    return full_like(a, 1, dtype)


def nan_to_num(x: Value, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Value:
    if x.dtype not in dtypes.FLOATS:
        return x
    largest = (2 - 2**-7) * 2.0**127 if x.dtype == "bfloat16" else float(np.finfo(x.dtype).max)
    found = x
    for is_replaced, number in (
        (apply(np.isnan, x), nan),
        (_equal(x, math.inf), largest if posinf is None else posinf),
        (_equal(x, -math.inf), -largest if neginf is None else neginf),
    ):
        found = where(is_replaced, astype(number, x.dtype), found)
    return found


def around(a: Value, decimals: Any = 0) -> Value:
    """NumPy's method: scale by a power of ten, round to the nearest integer, and scale back."""
    places, is_integer = operator.index(number_of(decimals)), a.dtype in dtypes.INTEGERS
    if is_integer and places >= 0:
        return a
    if a.dtype == "bool" and places:
        raise TypeError("np.round of booleans takes no decimals")
    if a.dtype == "bool" or not (places or isinstance(decimals, Scalar)):
        return apply(np.rint, a)  # type: ignore[no-any-return]
    scale = given_as(decimals, float(f"1e{abs(places)}"))
    there, back = (_multiply, _divide) if places >= 0 else (_divide, _multiply)
    return astype(back(apply(np.rint, there(a, scale)), scale), a.dtype)


FUNCTIONS: dict[Callable[..., Any], Callable[..., Value]] = {
    np.where: where,
    np.clip: clip,
    np.nan_to_num: nan_to_num,
    np.round: around,
    np.around: around,
    np.zeros_like: zeros_like,
    np.ones_like: ones_like,
    np.full_like: full_like,
    np.astype: astype,
}
"""NumPy's functions that are elementwise, and ours with the same parameters."""


# The tables of ufuncs


def _heaviside(x: Value, at_zero: Value) -> Value:
    step = where(apply(np.isnan, x), x, astype(_less(0, x), x.dtype))
    return where(_equal(x, 0), at_zero, step)


def _scaled(factor: float) -> Callable[[Value], Value]:
    return partial(_in_working_type, lambda x: _multiply(x, factor))


_ON_OPERANDS: dict[np.ufunc, Callable[..., Any]] = {
    **{each: partial(_compared, each) for each in (np.equal, np.less, np.less_equal)},
    np.not_equal: lambda a, b: _not(_equal(a, b)),
    np.greater: lambda a, b: _less(b, a),
    np.greater_equal: lambda a, b: apply(np.less_equal, b, a),
    np.logical_and: partial(_logical, np.bitwise_and),
    np.logical_or: partial(_logical, np.bitwise_or),
    np.logical_xor: partial(_logical, np.bitwise_xor),
    np.logical_not: partial(_logical, np.invert),
    np.power: partial(_power, np.power),
    np.float_power: partial(_power, np.float_power),
}
"""Those that see their operands as they were given."""

_REWRITTEN: dict[np.ufunc, Callable[..., Any]] = {
    np.positive: _same,
    np.conjugate: _same,
    np.fabs: partial(apply, np.absolute),
    np.square: lambda x: _multiply(x, x),
    np.reciprocal: lambda x: _divide(1, x),
    np.divmod: lambda a, b: (apply(np.floor_divide, a, b), apply(np.remainder, a, b)),
    np.heaviside: _heaviside,
    np.isinf: lambda x: _equal(apply(np.absolute, x), math.inf),
    np.isfinite: lambda x: _less(apply(np.absolute, x), math.inf),
    np.arctan: lambda x: apply(np.arctan2, x, 1),
    **dict.fromkeys((np.deg2rad, np.radians), _scaled(math.pi / 180)),
    **dict.fromkeys((np.rad2deg, np.degrees), _scaled(180 / math.pi)),
}
"""Those that are no primitive. They see their operands in the dtype of NumPy's loop."""

_ON_BOOLEANS: dict[np.ufunc, np.ufunc] = {np.add: np.bitwise_or, np.multiply: np.bitwise_and}
_ON_INTEGERS: dict[np.ufunc, Callable[[Value], Value]] = {
    **dict.fromkeys((np.floor, np.ceil, np.trunc), _same),
    **dict.fromkeys((np.isnan, np.isinf), lambda x: full_like(x, False, "bool")),
    np.isfinite: lambda x: full_like(x, True, "bool"),
    np.reciprocal: lambda x: where(_equal(apply(np.absolute, x), 1), x, 0),
}

_NAMESAKES: Sequence[Any] = [getattr(np, name, None) for name in PRIMITIVES]
UFUNCS = frozenset([*_ON_OPERANDS, *_REWRITTEN, *(x for x in _NAMESAKES if type(x) is np.ufunc)])
"""All that can be traced."""
