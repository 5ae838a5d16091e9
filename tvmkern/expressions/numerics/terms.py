"""An expression with operators that build exactly the node that is written.

TVM's own operators simplify as they go: they fold `x * 0.0` to 0 even for a NaN, and refuse a
constant that overflows.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from tvm import ir, tirx

from ..scalars import Expr, cast, dtype_of


def _operator(node: Callable[[Expr, Expr], Expr]) -> Callable[[Term, Term | float], Term]:
    return lambda a, b: Term(node(a.expr, a.like(b).expr))


def _reflected(node: Callable[[Expr, Expr], Expr]) -> Callable[[Term, float], Term]:
    return lambda a, b: Term(node(a.like(b).expr, a.expr))


class Term:
    """A Python number beside it takes its dtype. Signed integers must not overflow."""

    def __init__(self, expr: Expr) -> None:
        self.expr, self.dtype = expr, dtype_of(expr)

    def like(self, value: Term | float) -> Term:
        return value if isinstance(value, Term) else Term(tirx.const(value, self.dtype))

    def to(self, dtype: str) -> Term:
        return Term(cast(dtype, self.expr))

    def view(self, dtype: str) -> Term:
        """The same bits: a float as an integer of its width, or the reverse."""
        return Term(tirx.reinterpret(dtype, self.expr))

    __add__, __radd__ = _operator(tirx.Add), _reflected(tirx.Add)
    __sub__, __rsub__ = _operator(tirx.Sub), _reflected(tirx.Sub)
    __mul__, __rmul__ = _operator(tirx.Mul), _reflected(tirx.Mul)
    # As in C, a quotient of integers is rounded towards zero.
    __truediv__, __rtruediv__ = _operator(tirx.Div), _reflected(tirx.Div)
    __lshift__, __rlshift__ = _operator(tirx.LShift), _reflected(tirx.LShift)
    __rshift__, __xor__ = _operator(tirx.RShift), _operator(tirx.BitwiseXor)
    __lt__, __le__ = _operator(tirx.LT), _operator(tirx.LE)
    __gt__, __ge__ = _operator(tirx.GT), _operator(tirx.GE)
    minimum, maximum = _operator(tirx.Min), _operator(tirx.Max)

    def __eq__(self, other: Any) -> Term:  # type: ignore[override]
        return Term(tirx.EQ(self.expr, self.like(other).expr))

    def __ne__(self, other: Any) -> Term:  # type: ignore[override]
        return Term(tirx.NE(self.expr, self.like(other).expr))

    def __and__(self, other: Term | int) -> Term:
        return _operator(tirx.And if self.dtype == "bool" else tirx.BitwiseAnd)(self, other)

    def __or__(self, other: Term | int) -> Term:
        return _operator(tirx.Or if self.dtype == "bool" else tirx.BitwiseOr)(self, other)

    def __invert__(self) -> Term:
        return Term((tirx.Not if self.dtype == "bool" else tirx.BitwiseNot)(self.expr))

    def __bool__(self) -> bool:
        raise TypeError("a term has no value until its kernel runs; choose with `select`")


def select(condition: Term, a: Term | float, b: Term | float) -> Term:
    """Both are computed. One may be a Python number."""
    typed = a if isinstance(a, Term) else b
    assert isinstance(typed, Term)
    return Term(tirx.Select(condition.expr, typed.like(a).expr, typed.like(b).expr))


def rarely(condition: Term, rare: Term, usual: Term) -> Term:
    """As `select`, but `rare` is computed only where some lane needs it."""
    return Term(tirx.if_then_else(condition.expr, rare.expr, usual.expr))


def subroutine(function: Callable[..., Term], *arguments: Expr) -> Expr:
    """A call of `function`, which carries its body in attributes and is inlined by the schedules.

    TVM walks a stage's expression as a tree, which would take years for one that shares as many
    terms as `power` does. It does not look into attributes.
    """
    attributes = _definition(function, *map(dtype_of, arguments))
    dtype = dtype_of(attributes["body"])
    return ir.Call("tirx.call_pure_extern", list(arguments), attributes, ret_ty=dtype)


@cache
def _definition(function: Callable[..., Term], *dtypes: str) -> Any:
    parameters = [ir.Var(f"parameter{i}", dtype) for i, dtype in enumerate(dtypes)]
    body = function(*map(Term, parameters)).expr
    return ir.make_node("ir.DictAttrs", parameters=parameters, body=body)
