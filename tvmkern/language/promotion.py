"""NumPy 2's promotion rules: the dtype in which arrays and numbers meet."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import dtypes
from .graph import Node, Value


class Scalar(NamedTuple):
    """A number that a kernel is given when it runs, so that a new value compiles nothing.

    It promotes as the number itself does: Python's take the array's dtype, NumPy's have their own.
    """

    value: Any


_WITHIN_BFLOAT16 = {"bool", "int8", "uint8", "bfloat16"}


def is_number(x: Any) -> bool:
    """Whether it is one real number, of Python's or NumPy's."""
    if isinstance(x, np.generic | np.ndarray):
        return x.ndim == 0 and x.dtype.name in dtypes.ALL
    return isinstance(x, int | float)


def number_of(x: Any) -> Any:
    """The number itself, whether it is compiled in or given at run time."""
    number = x.value if isinstance(x, Scalar) else x
    if not is_number(number):
        raise TypeError(f"expected an array or a real number, not {type(number).__name__}")
    return number


def given_as(x: Any, number: Any) -> Any:
    """Another number, which is given at run time if `x` is."""
    return Scalar(number) if isinstance(x, Scalar) else number


def type_of(x: Any) -> Any:
    """An operand's dtype; or `int` or `float` for a Python number, which has none."""
    if isinstance(x, Value):
        return x.dtype
    number = number_of(x)
    return type(number) if type(number) in (int, float) else np.asarray(number).dtype.name


def resolved(ufunc: np.ufunc, operands: Sequence[Any]) -> list[str]:
    """The dtypes of a ufunc's inputs, then of its results. Raises NumPy's own `TypeError`s."""
    types = [type_of(x) for x in operands]
    # NumPy has no bfloat16, so it is asked about float32.
    asked = [
        np.dtype("float32" if each == "bfloat16" else each) if isinstance(each, str) else each
        for each in types
    ]
    names = [each.name for each in ufunc.resolve_dtypes((*asked, *[None] * ufunc.nout))]
    if "bfloat16" in types and _WITHIN_BFLOAT16.issuperset(set(types) - {int, float}):
        return ["bfloat16" if name == "float32" else name for name in names]
    return names


def common_type(first: Any, *others: Any) -> str:
    """The dtype that holds all the operands, as `np.result_type` finds it."""
    ordered = sorted([first, *others], key=lambda x: not isinstance(type_of(x), str))
    dtype = resolved(np.maximum, (ordered[0], ordered[0]))[-1]
    for x in ordered[1:]:
        dtype = resolved(np.maximum, (literal(dtype, 0), x))[-1]
    return dtype


def literal(dtype: str, x: Any) -> Value:
    """A number as a node. A Python int that the dtype cannot hold is an `OverflowError`."""
    with np.errstate(over="ignore"):
        held = np.array(number_of(x), "float32" if dtype == "bfloat16" else dtype).item()
    op = "scalar" if isinstance(x, Scalar) else "constant"
    return Node(op, options={"value": held}).give((), dtype)
