"""Moving windows.

A window is centred, has radius `window // 2`, and is clipped at both ends of the axis. The
minimum and maximum functions also take a window for each of several axes. `nan_policy` is
"raise" (NaN or infinity in the input is a `ValueError`), "propagate" or "omit".
"""

from __future__ import annotations

from typing import Any, Literal

from ..dispatch import dispatch
from ..planning import morphology
from ..planning.morphology import LAST_AXIS
from .operation import Dims, Operand, Out, Where, operation

Policy = Literal["raise", "propagate", "omit"]
Sizes = int | tuple[int, ...]


@operation
def moving_min(
    x: Operand,
    window: Sizes,
    axis: Sizes = LAST_AXIS,
    *,
    nan_policy: Policy = "raise",
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The least value in the window around each element (erosion).

    >>> tk.moving_min([[3, 2, 4, 1], [5, 8, 6, 7]], 3).tolist()
    [[2, 2, 1, 1], [5, 5, 6, 6]]
    """
    return dispatch(
        morphology.extremes, (x,), (window, axis, nan_policy, "moving_min"), out, device
    )


@operation
def moving_max(
    x: Operand,
    window: Sizes,
    axis: Sizes = LAST_AXIS,
    *,
    nan_policy: Policy = "raise",
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The greatest value in the window around each element (dilation).

    >>> tk.moving_max([0, 1, np.nan, 0], 3, nan_policy="omit").tolist()
    [1.0, 1.0, 1.0, 0.0]
    """
    return dispatch(
        morphology.extremes, (x,), (window, axis, nan_policy, "moving_max"), out, device
    )


@operation
def opening(
    x: Operand,
    window: Sizes,
    axis: Sizes = LAST_AXIS,
    *,
    nan_policy: Policy = "raise",
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """`moving_min`, then `moving_max`: removes the peaks that are narrower than the window.

    >>> tk.opening([1, 1, 9, 1, 2, 2, 2], 3).tolist()
    [1, 1, 1, 1, 2, 2, 2]
    """
    return dispatch(morphology.extremes, (x,), (window, axis, nan_policy, "opening"), out, device)


@operation
def tophat_baseline(
    x: Operand,
    window: Sizes,
    axis: Sizes = LAST_AXIS,
    *,
    nan_policy: Policy = "raise",
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The baseline under a spectrum's peaks: `opening`, by its name in spectroscopy.

    >>> tk.tophat_baseline([1.0, 1.0, 9.0, 1.0, 1.0], 3).tolist()
    [1.0, 1.0, 1.0, 1.0, 1.0]
    """
    return dispatch(morphology.extremes, (x,), (window, axis, nan_policy, "opening"), out, device)


@operation
def closing(
    x: Operand,
    window: Sizes,
    axis: Sizes = LAST_AXIS,
    *,
    nan_policy: Policy = "raise",
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """`moving_max`, then `moving_min`: fills the dips that are narrower than the window.

    >>> tk.closing([5, 5, 0, 5, 5], 3).tolist()
    [5, 5, 5, 5, 5]
    """
    return dispatch(morphology.extremes, (x,), (window, axis, nan_policy, "closing"), out, device)


@operation
def white_tophat(
    x: Operand,
    window: Sizes,
    axis: Sizes = LAST_AXIS,
    *,
    nan_policy: Policy = "raise",
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """`x` minus its opening: the narrow peaks alone. For integers the difference saturates.

    >>> tk.white_tophat([1, 1, 9, 1, 1], 3).tolist()
    [0, 0, 8, 0, 0]
    """
    return dispatch(morphology.white_tophat, (x,), (window, axis, nan_policy), out, device)


@operation
def moving_mean(
    x: Operand,
    window: int,
    axis: int = LAST_AXIS,
    *,
    nan_policy: Policy = "raise",
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The mean of the window around each element, along one axis; float64 for integers.

    >>> tk.moving_mean([1, 2, 6, 4], 3).tolist()
    [1.5, 3.0, 4.0, 5.0]
    """
    return dispatch(morphology.moving_mean, (x,), (window, axis, nan_policy), out, device)
