"""Rebuilding a scalar tensor expression inside a kernel, on scalars or on whole vectors.

TVM's simplifier, which assumes that no value is NaN, never sees the result.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from tvm import ir, te, tirx

from . import halves
from .kernel import Cell, KernelBuilder
from .nodes import Inliner, call_name, loop_variables, operands, same
from .values import (
    HALVES,
    Expr,
    cast,
    const,
    dtype_of,
    held_as,
    itemsize,
    lanes_of,
    nonzero,
    reinterpret,
    select,
    shuffle,
    splat,
    unsigned,
)

_BINARY = (
    *(tirx.Add, tirx.Sub, tirx.Mul, tirx.Div, tirx.Mod, tirx.Min, tirx.Max),
    *(tirx.EQ, tirx.LT, tirx.LE, tirx.GT, tirx.GE, tirx.And, tirx.Or),
    *(tirx.LShift, tirx.RShift, tirx.BitwiseAnd, tirx.BitwiseOr, tirx.BitwiseXor),
)
_LOGICAL = {tirx.BitwiseAnd: tirx.And, tirx.BitwiseOr: tirx.Or}
_ON_INDICES = {tirx.FloorDiv: tirx.Div, tirx.FloorMod: tirx.Mod}
"""An index is never negative, so truncating division serves."""
_OTHERS = (tirx.NE, tirx.Not, tirx.BitwiseNot, tirx.Select, tirx.Cast, tirx.FloatImm, tirx.IntImm)
_CALLS = ("if_then_else", "large_uint_imm", "reinterpret", "isnan", "sqrt", "subroutine")
_LARGEST_COUNT = 2.0**80
_POWERS_OF_TWO = {2.0**n for n in range(1, 64)}

Loads = Mapping[te.Tensor, Expr | Callable[[Expr], Expr]]
"""For each stage that the schedule supplies: its value, or a function of its last index.

The other indices are not read. Whoever supplies a stage must know where the expression reads it.
"""


def instantiate(
    k: KernelBuilder,
    expressions: Iterable[Expr],
    loads: Loads | None = None,
    variables: Iterable[tuple[Expr, Expr]] = (),
    *,
    stages: Iterable[te.Tensor] = (),
) -> list[Expr]:
    """Emit the expressions. Stages that are not in `loads` are inlined at the indices given.

    A variable that is not in `variables` is a run-time scalar, unless it is a loop variable of
    `stages`, those that the expressions come from. Computing with one of those is an error.
    """
    known = {var.__chandle__(): value for var, value in variables}
    rebuild = _Rebuild(k, loads or {}, known, frozenset(loop_variables(stages)))
    return [rebuild(expression) for expression in expressions]


def is_supported(node: Expr) -> bool:
    """Whether a node is arithmetic that can be emitted for any values of its operands."""
    return type(node) in (*_BINARY, *_OTHERS) or call_name(node) in _CALLS


def any_lane(condition: Expr) -> Expr:
    """Whether a condition holds in any lane. Only CPU kernels have more than one."""
    if lanes_of(condition) == 1:
        return condition
    return tirx.call_llvm_pure_intrin("bool", "llvm.vector.reduce.or", condition)


def fold_lanes(
    k: KernelBuilder, vector: Expr, combine: Callable[[Expr, Expr], Expr], groups: int
) -> Expr:
    """Combine the halves of each group of a vector's lanes until one lane a group is left."""
    while (half := lanes_of(vector) // groups // 2) > 0:
        lower = [2 * half * group + i for group in range(groups) for i in range(half)]
        low, high = (k.let(shuffle([vector], [i + at for i in lower])) for at in (0, half))
        vector = k.let(combine(low, high))
    return vector


class _Rebuild:
    """Emits each node once, however often it occurs."""

    def __init__(
        self, k: KernelBuilder, loads: Loads, known: dict[int, Expr], loops: frozenset[Expr]
    ) -> None:
        self.k, self.loads, self.known, self.loops = k, loads, known, loops
        self.inlined = Inliner()

    def __call__(self, node: Expr) -> Expr:
        key = node.__chandle__()
        if key not in self.known:
            value = self._build(node)
            is_literal = isinstance(value, tirx.IntImm | tirx.FloatImm) and abs(value.value) < 128
            self.known[key] = value if is_literal else self.k.let(value)
        return self.known[key]

    def _build(self, node: Any) -> Expr:
        kind, dialect = type(node), self.k.dialect
        if kind in (tirx.Add, tirx.Sub, tirx.Mul) and dtype_of(node).startswith("uint"):
            negates = partial(_is_integer, {tirx.Sub: 0, tirx.Mul: -1}.get(kind))
            return dialect.wrapping(kind, *self._hiding(dialect.negation, negates, node.a, node.b))
        if kind in (tirx.LT, tirx.LE, tirx.GT, tirx.GE):
            return kind(*self._hiding(dialect.opaque, _is_long_constant, node.a, node.b))
        if kind is tirx.BitwiseAnd and dtype_of(node) == "int64" and same(node.b, 2**63 - 1):
            value, mask = self._alike(node.a, node.b)
            return kind(value, dialect.magnitude_mask(self.k, mask))
        if kind is tirx.BitwiseAnd and dtype_of(node) != "bool":
            return kind(*self._hiding(dialect.mask, _is_upper_mask, node.a, node.b))
        if kind in (tirx.Div, tirx.Add) and "float" in dtype_of(node):
            return self._quotient(node) if kind is tirx.Div else self._sum(node)
        if kind in _BINARY:
            if dtype_of(node) == "bool":
                kind = _LOGICAL.get(kind, kind)
            return kind(*self._alike(node.a, node.b))
        if kind in _ON_INDICES and not _reads_data(node):
            return _ON_INDICES[kind](*self._alike(node.a, node.b))
        if kind is tirx.NE:  # LLVM's code generator makes NE false for NaN
            return tirx.Not(tirx.EQ(*self._alike(node.a, node.b)))
        if kind in (tirx.Not, tirx.BitwiseNot):
            return (tirx.Not if dtype_of(node) == "bool" else kind)(self(node.a))
        if kind is tirx.Select:
            return select(self(node.condition), self(node.true_value), self(node.false_value))
        if kind is tirx.Cast:
            return self._cast(dtype_of(node.value), dtype_of(node), self(node.value))
        if kind is tirx.FloatImm:
            return (
                dialect.opaque(self.k, node) if repr(node.value) == "0.0" else _float(self.k, node)
            )
        if kind is tirx.IntImm:
            return node
        if kind is ir.Var:
            if node in self.loops:
                raise NotImplementedError(f"nothing supplies the loop variable {node.name}")
            return self.k.scalar(node.name, held_as(dtype_of(node)))
        if kind is ir.Call:
            return self._call(node)
        raise NotImplementedError(f"schedules cannot restage a {kind.__name__} node")

    def _quotient(self, node: Any) -> Expr:
        if isinstance(node.b, tirx.FloatImm) and node.b.value in _POWERS_OF_TWO:
            a = self(node.a)
            inverse = _float(self.k, const(1 / node.b.value, dtype_of(node)))
            return tirx.Mul(a, splat(inverse, lanes_of(a)))
        is_count = _bound(node.b) <= _LARGEST_COUNT
        divide = self.k.dialect.divided_by_count if is_count else tirx.Div
        return divide(*self._alike(node.a, node.b))

    def _sum(self, node: Any) -> Expr:
        """A step of a polynomial may round once or twice. Compensated sums have no constants."""
        if self.k.dialect.fuses_on_request and isinstance(node.a, tirx.Mul):
            terms = node.a.a, node.a.b, node.b
            if any(isinstance(each, tirx.FloatImm) for each in terms):
                return tirx.call_pure_extern(dtype_of(node), "fma", *self._alike(*terms))
        return tirx.Add(*self._alike(node.a, node.b))

    def _alike(self, *nodes: Expr) -> list[Expr]:
        values = [self(node) for node in nodes]
        lanes = max(lanes_of(value) for value in values)
        return [splat(value, lanes) for value in values]

    def _hiding(
        self, hide: Callable[..., Expr], is_hidden: Callable[[Expr], bool], *nodes: Expr
    ) -> list[Expr]:
        """As `_alike`, with some constants passed through a method of the dialect."""
        pairs = zip(nodes, self._alike(*nodes), strict=True)
        return [hide(self.k, x) if is_hidden(node) else x for node, x in pairs]

    def _cast(self, source: str, dtype: str, value: Expr) -> Expr:
        k = self.k
        if source in HALVES:
            widen = k.dialect.from_float16 if source == "float16" else halves.from_bfloat16
            value = k.let(widen(k, value))
        if dtype in HALVES:
            narrow = k.dialect.to_float16 if dtype == "float16" else halves.to_bfloat16
            return narrow(k, k.let(cast("float32", value)))
        return nonzero(value) if dtype == "bool" else cast(dtype, value)

    def _call(self, node: Any) -> Expr:
        name, args = call_name(node), list(node.args)
        if name == "tensor_load":
            return self._load(args[0], args[1:])
        if name == "if_then_else":
            return self._rarely(*args)
        if name == "subroutine":  # with equal lanes, any argument may decide a branch
            values = self._alike(*args)
            arguments = zip(node.attrs["parameters"], values, strict=True)
            named = [(parameter, self.k.let(value)) for parameter, value in arguments]
            return instantiate(self.k, [node.attrs["body"]], variables=named)[0]
        if name == "large_uint_imm":
            return node
        if name == "reinterpret":
            return reinterpret(held_as(dtype_of(node)), self.k.let(self(args[0])))
        if name == "isnan":
            return self.k.dialect.is_nan(self(args[0]))
        if name == "sqrt":
            return self.k.dialect.sqrt(self(args[0]))
        raise NotImplementedError(f"schedules cannot restage a call of {name}")

    def _load(self, tensor: te.Tensor, indices: Sequence[Expr]) -> Expr:
        if tensor in self.loads:
            given = self.loads[tensor]
            return given if isinstance(given, ir.Expr) else given(self(indices[-1]))
        if isinstance(tensor.op, te.PlaceholderOp):
            if tensor.ndim != 1:  # a lookup table
                raise NotImplementedError(f"nothing supplies the input {tensor.op.name}")
            return self.k.buffer(tensor.op.name, str(tensor.dtype.dtype))[self(indices[0])]
        if tensor.op.reduce_axis:
            raise NotImplementedError(f"nothing supplies the reduction {tensor.op.name}")
        return self(self.inlined(tensor, indices))

    def _rarely(self, condition: Expr, rare: Expr, usual: Expr) -> Expr:
        """`if_then_else`: its first branch is computed only when some lane takes it."""
        taken, default = self._alike(condition, usual)
        result = Cell(self.k, default)
        with self.k.rarely(any_lane(taken)):
            inside = _Rebuild(self.k, self.loads, dict(self.known), self.loops)
            inside.inlined = self.inlined
            result.set(select(taken, inside(rare), default))
        return result.get()


def _reads_data(node: Expr) -> bool:
    is_data = call_name(node) == "tensor_load" or "float" in dtype_of(node)
    return is_data or any(map(_reads_data, operands(node)))


def _bound(node: Expr, depth: int = 5) -> float:
    """On the magnitude of a float that is plainly a whole number; infinite for any other."""
    if isinstance(node, tirx.Cast) and "int" in dtype_of(node.value):
        return float(2 ** (8 * itemsize(dtype_of(node.value))))
    if isinstance(node, tirx.FloatImm) and node.value.is_integer():
        return float(max(abs(node.value), 1))
    if depth and isinstance(node, tirx.Add | tirx.Mul | tirx.Max):
        a, b = _bound(node.a, depth - 1), _bound(node.b, depth - 1)
        return a * b if isinstance(node, tirx.Mul) else a + b
    return math.inf


def _is_long_constant(node: Expr) -> bool:
    """One that a narrower integer could equal."""
    return isinstance(node, tirx.IntImm) and dtype_of(node) == "int64" and abs(node.value) <= 2**32


def _is_integer(number: int | None, node: Expr) -> bool:
    """Whether it is that constant, modulo 2³², or a conversion of it."""
    if isinstance(node, tirx.Cast):
        return _is_integer(number, node.value)
    return (
        number is not None and isinstance(node, tirx.IntImm) and not (node.value - number) % 2**32
    )


def _is_upper_mask(node: Expr) -> bool:
    """Whether it is a constant other than a run of low bits. Of m and ~m, at least one is."""
    if isinstance(node, tirx.IntImm):
        return bool(node.value < 0 or node.value & (node.value + 1))
    return call_name(node) == "large_uint_imm"


def _float(k: KernelBuilder, node: Any) -> Expr:
    """Metal's source keeps seven digits of a literal, so all but small integers go as bits."""
    dtype = dtype_of(node)
    if abs(node.value) < 128 and node.value.is_integer():
        return node
    packed = struct.pack("<f" if dtype == "float32" else "<d", node.value)
    bits = int.from_bytes(packed, "little", signed=True)
    return reinterpret(dtype, k.let(const(bits, unsigned(dtype)[1:])))
