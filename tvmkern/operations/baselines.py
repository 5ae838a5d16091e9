"""Whole baselines: pybaselines' methods of these names, with `half_window = window // 2`.

Integer input gives float64.
"""

from __future__ import annotations

from typing import Any

from ..dispatch import dispatch
from ..planning import baselines
from ..planning.morphology import LAST_AXIS
from .morphology import Policy
from .operation import Dims, Operand, Out, Where, operation


@operation
def mor_baseline(
    x: Operand,
    window: int,
    axis: int = LAST_AXIS,
    *,
    nan_policy: Policy = "raise",
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The opening, lowered to the midline of its dilation and erosion where that lies below it.

    >>> tk.mor_baseline([2, 2, 9, 2, 2], 3).tolist()
    [2.0, 2.0, 2.0, 2.0, 2.0]
    """
    return dispatch(baselines.mor, (x,), (window, axis, nan_policy), out, device)


@operation
def imor_baseline(
    x: Operand,
    window: int,
    axis: int = LAST_AXIS,
    *,
    tol: float = 1e-3,
    max_iter: int = 200,
    nan_policy: Policy = "raise",
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """That midline, taken again and again under the data.

    Each spectrum stops, as it would alone, once a step's norm is below `tol` of the baseline's.

    >>> tk.imor_baseline([2, 2, 9, 2, 2], 3).tolist()
    [2.0, 2.0, 2.0, 2.0, 2.0]
    """
    return dispatch(baselines.imor, (x,), (window, axis, nan_policy, tol, max_iter), out, device)


@operation
def rolling_ball_baseline(
    x: Operand,
    window: int,
    axis: int = LAST_AXIS,
    *,
    smooth_window: int | None = None,
    nan_policy: Policy = "raise",
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The opening's moving mean over `smooth_window` (by default `window`).

    Beyond each end the opening is continued along a straight line.

    >>> tk.rolling_ball_baseline([2, 2, 9, 2, 2], 3).round(9).tolist()
    [2.0, 2.0, 2.0, 2.0, 2.0]
    """
    return dispatch(
        baselines.rolling_ball, (x,), (window, axis, nan_policy, smooth_window), out, device
    )
