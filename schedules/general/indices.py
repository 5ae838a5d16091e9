"""The integer arithmetic of a scheduled function: inside a kernel, and as launch formulas."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence

import tvm
from tvm import ir, tirx

from ..builder.formula import Size, choose, least, most, symbol
from ..builder.kernel import KernelBuilder
from ..builder.values import Expr, const, equal, lanes_of, select, splat


def _truncated(a: Size, b: Size) -> Size:
    sign = choose(most(a * b, -1).equals(-1), -1, 1)
    return sign * (most(a, 0 - a) // most(b, 0 - b))


def _extreme(
    of_numbers: Callable[..., Size], of_formulas: Callable[..., Size]
) -> Callable[..., Size]:
    return lambda a, b: (of_numbers if type(a) is type(b) is int else of_formulas)(a, b)


ARITHMETIC: Mapping[type, Callable[..., Size]] = {
    tirx.Add: operator.add,
    tirx.Sub: operator.sub,
    tirx.Mul: operator.mul,
    tirx.FloorDiv: operator.floordiv,
    tirx.FloorMod: lambda a, b: a - a // b * b,
    tirx.Div: _truncated,
    tirx.Mod: lambda a, b: a - _truncated(a, b) * b,
    tirx.Min: _extreme(min, least),
    tirx.Max: _extreme(max, most),
}
"""The nodes of an index, each with its meaning for formulas."""


def formula(node: Expr, known: Mapping[str, int]) -> Size:
    """An expression of sizes and scalars alone, some of whose values may be `known`."""
    if isinstance(node, tirx.IntImm):
        return int(node.value)
    if isinstance(node, ir.Var):
        return known[node.name] if node.name in known else symbol(node.name)
    return ARITHMETIC[type(node)](formula(node.a, known), formula(node.b, known))


def slopes(index: Expr, variables: Sequence[Expr]) -> list[int] | None:
    """How much an index grows with each variable, if that is constant."""
    found = list(tvm.sym.detect_linear_equation(index, list(variables)))[:-1]
    if len(found) == len(variables) and all(isinstance(x, tirx.IntImm) for x in found):
        return [int(x.value) for x in found]
    return None


def apply(k: KernelBuilder, kind: type, a: Expr, b: Expr) -> Expr:
    """One node on values that may differ in their lanes."""
    if isinstance(a, tirx.IntImm) and isinstance(b, tirx.IntImm) and kind in _FOLDED:
        return const(ARITHMETIC[kind](a.value, b.value))  # type: ignore[arg-type]
    if kind is tirx.Add and _is(a, 0):
        return b
    if (kind in (tirx.Add, tirx.Sub) and _is(b, 0)) or (kind is tirx.Mul and _is(b, 1)):
        return a
    if kind is tirx.Mul and (_is(a, 0) or _is(b, 0)):
        return const(0)
    lanes = max(lanes_of(a), lanes_of(b))
    if kind in (tirx.FloorDiv, tirx.FloorMod):
        return _floored(k, kind, splat(k.let(a), lanes), b)
    return kind(splat(a, lanes), splat(b, lanes))


_FOLDED = (tirx.Add, tirx.Sub, tirx.Mul, tirx.Min, tirx.Max)


def _is(value: Expr, number: int) -> bool:
    return isinstance(value, tirx.IntImm) and value.value == number


def _floored(k: KernelBuilder, kind: type, a: Expr, b: Expr) -> Expr:
    """Code generators only have the division that truncates."""
    lanes = lanes_of(a)
    if isinstance(b, tirx.IntImm) and b.value > 0 and b.value.bit_count() == 1:
        if kind is tirx.FloorMod:
            return tirx.BitwiseAnd(a, splat(const(b.value - 1), lanes))
        return tirx.RShift(a, splat(const(b.value.bit_length() - 1), lanes))
    b, zero = splat(k.let(b), lanes), splat(const(0), lanes)
    b = k.let(select(equal(b, 0), 1, b))  # a lane that is masked off may hold anything
    quotient = k.let(tirx.Div(a, b))
    remainder = k.let(tirx.Sub(a, tirx.Mul(quotient, b)))
    is_over = k.let(select(b < zero, zero - remainder, remainder) < zero)
    if kind is tirx.FloorMod:
        return tirx.Add(remainder, select(is_over, b, zero))
    return tirx.Sub(quotient, select(is_over, const(1), const(0)))
