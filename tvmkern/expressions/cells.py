"""The grid of cells through which a histogram finds the edges that lie near a value.

The host sorts the edges into cells, and a kernel the values, by this one function.
"""

from __future__ import annotations

from .generic import Expr, cast, dtype_of, maximum, minimum, reinterpret


def distance_key(value: Expr, origin: Expr) -> Expr:
    """An int32 that never falls as a value above `origin` rises, and is negative below it.

    It is a float's bits. So it runs evenly far from the origin, and as a logarithm close to it.
    """
    return reinterpret(cast("float32", cast(dtype_of(origin), value) - origin), "int32")


def cell_of(key: Expr, first_key: Expr, shift: Expr, last_cell: Expr) -> Expr:
    return minimum((maximum(key, first_key) - first_key) >> shift, last_cell)
