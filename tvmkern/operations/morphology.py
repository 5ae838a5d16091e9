"""Moving windows.

A window is centred, has radius `window // 2`, and is clipped at both ends of the axis. The
minimum and maximum functions also take a window for each of several axes, and take bool.
`nan_policy` is "raise" (NaN or infinity in the input is a `ValueError`), "propagate" or "omit".
"""

from __future__ import annotations

from typing import Any

from ..language import dtypes
from ..language.functions import bits, converted
from ..language.primitives import PRIMITIVES
from ..language.tracer import Tracer
from .arithmetic import saturating_sub
from .operation import Dims, Operand, Out, Where, operation
from .windows import (
    LAST_AXIS,
    Policy,
    Reach,
    Sizes,
    after_check,
    checked,
    omits,
    slide,
    window_means,
    window_shares,
    with_gaps,
)


def _extremes(op: str, x: Tracer, window: Sizes, axis: Sizes, nan_policy: Policy) -> Tracer:
    """Booleans are ordered as their bytes are, so the modules for uint8 serve them."""
    if x.dtype == "bool":
        return bits(_extremes(op, bits(x, "uint8"), window, axis, nan_policy), "bool")
    return _box(op, *checked(x, window, axis, nan_policy), nan_policy)


def _box(op: str, x: Tracer, reaches: list[Reach], nan_policy: Policy) -> Tracer:
    """A box's minimum is that along each axis in turn. So only the middle two passes of an opening
    share an axis; they are fused, along the one that lies closest in memory."""
    moving = [reach for reach in reaches if reach.radius] or reaches[:1]
    *others, closest = sorted(moving, key=lambda reach: x.order.index(reach.axis))
    first, *last = PRIMITIVES[op].parts or [op]

    def passes(op: str, source: Tracer, reaches: list[Reach]) -> Tracer:
        for reach in reaches:
            source = slide(
                op, source, reach, nan_policy if source is x else after_check(nan_policy)
            )
        return source

    if others and last and omits(x, nan_policy):  # the first pass would hide the gaps
        eroded = passes(first, x, [*others, closest])
        return passes(last[0], with_gaps(eroded, x, nan_policy), [*others, closest])
    middle = passes(op, passes(first, x, others), [closest])
    return passes(last[0], middle, others[::-1]) if last else middle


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
    """The moving minimum, or erosion: the least value in the window around each element.

    >>> tk.moving_min([[3, 2, 4, 1], [5, 8, 6, 7]], 3).tolist()
    [[2, 2, 1, 1], [5, 5, 6, 6]]
    """
    return _extremes("moving_min", x, window, axis, nan_policy)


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
    """The moving maximum, or dilation: the greatest value in the window around each element.

    >>> tk.moving_max([0, 1, np.nan, 0], 3, nan_policy="omit").tolist()
    [1.0, 1.0, 1.0, 0.0]
    """
    return _extremes("moving_max", x, window, axis, nan_policy)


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
    """The morphological opening: a moving minimum, then a moving maximum.

    It removes the peaks that are narrower than the window.

    >>> tk.opening([1, 1, 9, 1, 2, 2, 2], 3).tolist()
    [1, 1, 1, 1, 2, 2, 2]
    """
    return _extremes("opening", x, window, axis, nan_policy)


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
    return opening(x, window, axis, nan_policy=nan_policy)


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
    """The morphological closing: a moving maximum, then a moving minimum.

    It fills the dips that are narrower than the window.

    >>> tk.closing([5, 5, 0, 5, 5], 3).tolist()
    [5, 5, 5, 5, 5]
    """
    return _extremes("closing", x, window, axis, nan_policy)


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
    """The white top-hat: `x` minus its opening, which leaves the narrow peaks alone.

    For integers the difference saturates.

    >>> tk.white_tophat([1, 1, 9, 1, 1], 3).tolist()
    [0, 0, 8, 0, 0]
    """
    opened = opening(x, window, axis, nan_policy=nan_policy)
    if x.dtype == "bool":
        return x & ~opened
    return x - opened if x.dtype in dtypes.FLOATS else saturating_sub(x, opened)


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
    x, (reach,) = checked(x, window, axis, nan_policy, several=False)
    if not omits(x, nan_policy):
        return window_means(x, reach, nan_policy)
    # Half precision is widened, so that the quotient is rounded to it only once.
    wide = converted(x, dtypes.working_type(x.dtype))
    return converted(window_means(wide, reach, nan_policy) / window_shares(wide, reach), x.dtype)
