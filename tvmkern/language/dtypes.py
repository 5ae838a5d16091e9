"""Element types. Inside the package a dtype is its name, since NumPy has no bfloat16."""

from __future__ import annotations

from typing import Any

import numpy as np

SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
FLOATS = ("float16", "bfloat16", "float32", "float64")
NUMBERS = INTEGERS + FLOATS
ALL = ("bool", *NUMBERS)

ITEMSIZE = {name: 2 if name == "bfloat16" else np.dtype(name).itemsize for name in ALL}
_NUMPY = {name: np.dtype(name) for name in ALL if name != "bfloat16"}
_NAMES = {dtype: name for name, dtype in _NUMPY.items()}


def name_of(dtype: Any) -> str:
    """The name of a NumPy or PyTorch dtype, or a `TypeError` if tvmkern has no such type."""
    if isinstance(dtype, np.dtype) and dtype in _NAMES:
        return _NAMES[dtype]
    text = str(dtype)
    if text.startswith(("torch.", "bfloat16")):
        return supported(text.removeprefix("torch."))
    try:
        name = np.dtype(dtype).name
    except (SyntaxError, TypeError, ValueError):
        name = repr(dtype)
    return supported(name)


def supported(name: str) -> str:
    if name not in ALL:
        raise TypeError(f"dtype {name} is not supported; use one of {', '.join(ALL)}")
    return name


def to_numpy(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        try:
            import ml_dtypes
        except ImportError:
            raise TypeError("NumPy holds bfloat16 only with the package ml_dtypes") from None
        found: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return found
    return _NUMPY[name]


def unsigned(name: str) -> str:
    """The unsigned type of the same width."""
    return f"uint{8 * ITEMSIZE[name]}"


def sum_type(name: str) -> str:
    return name if name in FLOATS else "uint64" if name in UNSIGNED else "int64"


def mean_type(name: str) -> str:
    return name if name in FLOATS else "float64"


def sums_directly(name: str, result: str) -> bool:
    """Whether modules are built to add one type up into another. Other pairs convert first."""
    return result == sum_type(name) or (name, result) == ("float32", "float64")


def working_type(name: str) -> str:
    """Half precision is computed with as float32."""
    return "float32" if name in ("float16", "bfloat16") else name
