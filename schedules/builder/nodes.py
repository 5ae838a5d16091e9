"""Walking, comparing and substituting in the body of a tensor expression's stage.

TVM's `structural_equal` fails on a load of a computed stage, and its `structural_map` takes a
shared node once for each use. These take every node once.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import tvm_ffi
from tvm import ir, te, tirx

from .values import Expr, cast, dtype_of


def call_name(node: Expr) -> str | None:
    """A "subroutine" has its `parameters` and its `body`, which reads only those, as attributes."""
    if type(node) is not ir.Call:
        return None
    name = str(node.op.name.split(".")[-1])
    return "subroutine" if name == "call_pure_extern" and node.attrs is not None else name


def is_load(node: Expr, tensor: te.Tensor | None) -> bool:
    return tensor is not None and call_name(node) == "tensor_load" and bool(node.args[0] == tensor)


def operands(node: Expr) -> list[Expr]:
    """Those of a load are its tensor, then its indices."""
    if call_name(node):
        return list(node.args)
    if isinstance(node, tirx.Select):
        return [node.condition, node.true_value, node.false_value]
    if isinstance(node, tirx.Cast):
        return [node.value]
    return [getattr(node, name) for name in "ab" if hasattr(node, name)]


def loop_variables(stages: Iterable[te.Tensor]) -> list[Expr]:
    computed = [each.op for each in stages if isinstance(each.op, te.ComputeOp)]
    return [axis.var for op in computed for axis in (*op.axis, *op.reduce_axis)]


def same(found: Any, expected: Any) -> bool:
    """Whether two expressions, or two sequences of them, are written alike."""
    compared = set()

    def are_same(a: Any, b: Any) -> bool:
        if isinstance(b, int):
            return isinstance(a, tirx.IntImm) and a.value == b
        if isinstance(b, Sequence):
            return len(a) == len(b) and all(map(are_same, a, b))
        if type(a) is not type(b):
            return False
        if isinstance(b, te.Tensor):
            return bool(a == b)
        if not operands(b):
            return bool(tvm_ffi.structural_equal(a, b))
        if (pair := (a.__chandle__(), b.__chandle__())) in compared:
            return True  # or the comparison would have ended there
        compared.add(pair)
        is_one_kind = call_name(a) == call_name(b) and dtype_of(a) == dtype_of(b)
        if is_one_kind and call_name(b) == "subroutine":
            is_one_kind = a.attrs.same_as(b.attrs)
        return is_one_kind and are_same(operands(a), operands(b))

    return are_same(found, expected)


def substituted(body: Expr, variables: Iterable[Expr], values: Iterable[Expr]) -> Expr:
    """`body` with `values` in place of `variables`. Nodes that were shared stay shared."""
    pairs = zip(variables, values, strict=True)
    done = {var.__chandle__(): cast(dtype_of(var), value) for var, value in pairs}

    def restated(node: Expr) -> Expr:
        key = node.__chandle__()
        if key not in done:
            done[key] = _with_operands(node, [restated(each) for each in operands(node)])
        return done[key]

    return restated(body)


def _with_operands(node: Expr, new: Sequence[Expr]) -> Expr:
    if not new:
        return node
    if call_name(node):
        return ir.Call(node.op, new, node.attrs, ret_ty=node.ty)
    return tirx.Cast(dtype_of(node), *new) if isinstance(node, tirx.Cast) else type(node)(*new)


class Inliner:
    """Gives a stage's body at some indices: the very same nodes, whenever the indices are alike."""

    def __init__(self) -> None:
        self._bodies: dict[te.Tensor, list[tuple[Sequence[Expr], Expr]]] = {}

    def __call__(self, tensor: te.Tensor, indices: Sequence[Expr]) -> Expr:
        known = self._bodies.setdefault(tensor, [])
        for place, body in known:
            if same(place, indices):
                return body
        body = substituted(tensor.op.body[tensor.value_index], loop_variables([tensor]), indices)
        known.append((indices, body))
        return body
