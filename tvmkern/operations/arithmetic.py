"""Integer arithmetic that stops at the dtype's limits. It broadcasts; one operand may be an int."""

from __future__ import annotations

from typing import Any

from ..dispatch import dispatch
from ..planning import arithmetic
from .operation import Operand, Out, Where, operation


def _saturating(op: str, a: Any, b: Any, out: Out, device: Where) -> Any:
    if type(b) is int:
        return dispatch(arithmetic.saturating_with_int, (a,), (b, op, False), out, device)
    if type(a) is int:
        return dispatch(arithmetic.saturating_with_int, (b,), (a, op, True), out, device)
    return dispatch(arithmetic.saturating, (a, b), (op,), out, device)


@operation
def saturating_add(a: Operand, b: Operand, *, out: Out = None, device: Where = None) -> Any:
    """`a + b`, held within the range of their one integer dtype.

    >>> tk.saturating_add(np.uint8([100, 200]), 100).tolist()
    [200, 255]
    """
    return _saturating("saturating_add", a, b, out, device)


@operation
def saturating_sub(a: Operand, b: Operand, *, out: Out = None, device: Where = None) -> Any:
    """`a - b`, held within the range of their one integer dtype.

    >>> tk.saturating_sub(np.int8([0, 5]), np.int8([-128, 6])).tolist()
    [127, -1]
    """
    return _saturating("saturating_sub", a, b, out, device)
