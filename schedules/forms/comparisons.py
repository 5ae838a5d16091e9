"""What an expression does, if all that it does is to compare its operands and choose among them.

Such an expression can tell only how its operands are ordered and which are NaN. So trying it on
a few values, in every order, shows what it does on all.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tvm import tirx

from ..builder.nodes import call_name, operands, same
from ..builder.values import Expr, dtype_of

_ON_ANY: dict[Any, Callable[..., Any]] = {
    tirx.EQ: operator.eq,
    tirx.NE: operator.ne,
    tirx.LT: operator.lt,
    tirx.LE: operator.le,
    tirx.GT: operator.gt,
    tirx.GE: operator.ge,
    tirx.Min: min,
    tirx.Max: max,
    tirx.Select: lambda condition, then, otherwise: then if condition else otherwise,
    "isnan": math.isnan,
}
_ON_BOOLEANS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((tirx.And, tirx.BitwiseAnd), operator.and_),
    **dict.fromkeys((tirx.Or, tirx.BitwiseOr), operator.or_),
    **dict.fromkeys((tirx.Not, tirx.BitwiseNot), operator.not_),
}


def samples(dtype: str) -> list[float]:
    """Enough values to put two operands in every order."""
    return [0, 1, math.nan] if "float" in dtype else [0, 1]


def are_alike(a: float, b: float) -> bool:
    return a == b or (math.isnan(a) and math.isnan(b))


def evaluate(node: Expr, leaves: Sequence[Expr], values: Sequence[float]) -> Any:
    """Its value when `leaves` have `values`; None if it does more than compare and choose."""
    for leaf, value in zip(leaves, values, strict=True):
        if same(node, leaf):
            return value
    functions = _ON_ANY | _ON_BOOLEANS if dtype_of(node) == "bool" else _ON_ANY
    function = functions.get(call_name(node) or type(node))
    if function is None:
        return None
    arguments = [evaluate(operand, leaves, values) for operand in operands(node)]
    return None if None in arguments else function(*arguments)
