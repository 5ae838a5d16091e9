"""What the operations on moving windows share: their arguments, and single windows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from ..language import arguments, dtypes
from ..language.functions import stored, window
from ..language.tracer import Tracer, mapped

Policy = Literal["raise", "propagate", "omit"]
Sizes = int | tuple[int, ...]
_FEW = 8
_OMITTING = {"opening": "nanopening", "closing": "nanclosing"}
"""Two windows in one leave NaN out in a primitive of their own; one window has a scalar for it."""


class _DefaultAxis(int):
    """Tells the axis that a caller has left out from the same one given."""


LAST_AXIS: int = _DefaultAxis(-1)


class Reach(NamedTuple):
    """A window along one axis."""

    axis: int
    radius: int


def radius_of(window: Any, name: str = "window") -> int:
    if (size := arguments.integer(name, window)) < 1:
        raise ValueError(f"{name} must be at least 1, not {window}")
    return size // 2


def checked(
    x: Tracer, window: Any, axis: Any, nan_policy: str, *, several: bool = True
) -> tuple[Tracer, list[Reach]]:
    """Check a window function's arguments. One window serves for every axis given."""
    arguments.one_of("nan_policy", nan_policy, get_args(Policy))
    if x.dtype == "bool":
        raise TypeError("this window takes numbers, not bool; use x.view(np.uint8)")
    if not several and isinstance(window, tuple | list):
        raise TypeError(f"window must be an integer, not {window}: this works along one axis")
    if several and isinstance(axis, tuple | list):
        axes = arguments.axes_of(axis, x.ndim)
    else:
        axes = (arguments.one_axis(axis, x.ndim),)
    windows = window if several and isinstance(window, tuple | list) else [window] * len(axes)
    if len(windows) != len(axes) or not axes:
        raise ValueError(f"window={window} needs one axis for each of its sizes, not axis={axis}")
    radii = [radius_of(each) for each in windows]
    if 0 in x.shape:
        raise ValueError(f"the input is empty (shape {x.shape})")
    reaches = [Reach(a, min(r, x.shape[a] - 1)) for a, r in zip(axes, radii, strict=True)]
    doubt = _doubt(x.shape, window, axis)
    return stored(x, warning=doubt) if doubt else x, reaches


def _doubt(shape: Sequence[int], window: Any, axis: Any) -> str | None:
    """A warning for a table of columns, such as x and y, that passes as many tiny spectra."""
    n, size = shape[-1], window[0] if isinstance(window, tuple | list) else window
    if axis is not LAST_AXIS or n > _FEW or size < 2 * n or max(shape) == n:
        return None
    return (
        f"window={size} is far longer than the last axis of shape {tuple(shape)}, along which it "
        f"slides by default; if the spectra lie along the longest, pass axis={np.argmax(shape)} "
        "(or axis=-1 to confirm the last)"
    )


def omits(x: Tracer, nan_policy: Policy) -> bool:
    return nan_policy == "omit" and x.dtype in dtypes.FLOATS


def after_check(nan_policy: Policy) -> Policy:
    """The policy for later windows, once the first has seen the input."""
    return "propagate" if nan_policy == "raise" else nan_policy


def with_gaps(values: Tracer, x: Tracer, nan_policy: Policy) -> Tracer:
    """Under "omit", the places where `x` is NaN stay empty from one window to the next."""
    return mapped("keep_gaps", x.dtype, values, x) if omits(x, nan_policy) else values


def slide(op: str, x: Tracer, reach: Reach, nan_policy: Policy) -> Tracer:
    """A moving minimum or maximum along one axis, or both, as an opening or closing."""
    omit, is_strict = omits(x, nan_policy), nan_policy == "raise"
    op = _OMITTING.get(op, op) if omit else op
    return window(op, x, reach.axis, x.dtype, is_checked=is_strict, radius=reach.radius, omit=omit)


def window_means(x: Tracer, reach: Reach, nan_policy: Policy) -> Tracer:
    """With "omit", NaN counts as 0.

    A window's sum may overflow though its mean fits, and scaling its terms down costs the smallest
    numbers some bits. So the first attempt leaves them as they are, and checks that none is large.
    """
    is_strict, scale = nan_policy == "raise", 2.0 ** -(2 * reach.radius + 1).bit_length()
    largest = float(np.finfo("float64" if x.dtype == "float64" else "float32").max)
    return window(
        "moving_mean",
        x,
        reach.axis,
        dtypes.mean_type(x.dtype),
        is_checked=is_strict,
        attempt={"unit": 1, "limit": largest * scale},
        radius=reach.radius,
        omit=nan_policy == "omit",
        tally=False,
        strict=is_strict,
        unit=scale,
        limit=largest,
    )


def window_shares(x: Tracer, reach: Reach) -> Tracer:
    """How much of each window is not NaN."""
    scalars: dict[str, Any] = {"omit": True, "tally": True, "strict": False, "unit": 1, "limit": 0}
    return window("moving_mean", x, reach.axis, x.dtype, radius=reach.radius, **scalars)
