"""Integers that sort as the terms do, so that a range of terms can be cut into equal parts."""

from __future__ import annotations

from ..builder.kernel import KernelBuilder
from ..builder.values import Expr, const, dtype_of, itemsize, lanes_of, limit, reinterpret, splat


def like(value: Expr, number: float) -> Expr:
    return splat(const(number, dtype_of(value)), lanes_of(value))


def _ordered(k: KernelBuilder, word: Expr) -> Expr:
    """Turns the magnitudes of negative floats round, which it also undoes."""
    dtype = dtype_of(word)
    signs = k.let(word >> like(word, 8 * itemsize(dtype) - 1))
    return k.let(word ^ (signs & splat(limit(dtype, largest=True), lanes_of(word))))


def to_key(k: KernelBuilder, term: Expr) -> Expr:
    """An integer is its own key."""
    dtype = dtype_of(term)
    if "float" not in dtype:
        return term
    return _ordered(k, k.let(reinterpret(dtype.replace("float", "int"), k.let(term))))


def from_key(k: KernelBuilder, key: Expr, dtype: str) -> Expr:
    return k.let(reinterpret(dtype, _ordered(k, key))) if "float" in dtype else key
