"""Scans."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from ..dispatch import dispatch
from ..planning import scans
from .operation import Dims, Operand, Out, Where, operation


@operation
def cumsum(
    x: Operand,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    exclusive: bool = False,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The running sum. An exclusive one starts at 0. Integers wrap in `dtype`.

    >>> tk.cumsum([1, 2, 3], exclusive=True).tolist()
    [0, 1, 3]
    """
    return dispatch(scans.cumsum, (x,), (axis, dtype, exclusive), out, device)
