"""The integer arithmetic of a scheduled function: inside a kernel, and as launch formulas."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import tvm
from tvm import ir, tirx

from ..builder.formula import Size, choose, least, most, symbol
from ..builder.kernel import KernelBuilder
from ..builder.values import Expr, const, equal, lanes_of, select, splat

_UNBOUNDED = 1 << 40
"""More elements than any memory holds."""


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


def upper_bound(node: Expr, loops: Mapping[Expr, Expr]) -> Expr:
    """The most that an index can be, in terms of sizes alone, given its loops' extents."""
    bounds = [_interval(tvm.sym.Analyzer().simplify(x), loops)[1] for x in _ceilings(node)]
    return reduce(tirx.Min, bounds)


def _ceilings(node: Expr) -> list[Expr]:
    """Expressions that are never below `node`. In a clipped window's length, the place cancels."""
    if isinstance(node, tirx.Min):
        return _ceilings(node.a) + _ceilings(node.b)
    if isinstance(node, tirx.Add):
        return [a + b for a in _ceilings(node.a) for b in _ceilings(node.b)]
    if isinstance(node, tirx.Sub):
        floors = [node.b.a, node.b.b] if isinstance(node.b, tirx.Max) else [node.b]
        return [a - b for a in _ceilings(node.a) for b in floors]
    return [node]


def _interval(node: Expr, loops: Mapping[Expr, Expr]) -> tuple[Expr, Expr]:
    if node in loops:
        return const(0), loops[node] - 1
    if isinstance(node, ir.Var | tirx.IntImm):
        return node, node
    kind = type(node)
    if kind in ARITHMETIC:
        (a_low, a_high), (b_low, b_high) = _interval(node.a, loops), _interval(node.b, loops)
        if kind in (tirx.Add, tirx.Min, tirx.Max):
            return kind(a_low, b_low), kind(a_high, b_high)
        if kind is tirx.Sub:
            return a_low - b_high, a_high - b_low
        if isinstance(node.b, tirx.IntImm) and node.b.value > 0:
            if kind in (tirx.FloorMod, tirx.Mod):
                return 1 - node.b, node.b - 1
            return kind(a_low, node.b), kind(a_high, node.b)
    return const(-_UNBOUNDED), const(_UNBOUNDED)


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
