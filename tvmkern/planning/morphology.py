"""Moving windows on views, along one axis or several."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, SupportsInt

import numpy as np

from ..language import arguments, dtypes
from ..language.kernel import Kernel
from ..runtime.layout import View
from ..runtime.site import NoRouteError, Site
from . import arithmetic, canonical
from .reductions import read_numbers

POLICIES = ("raise", "propagate", "omit")
STAGES = {"opening": ("moving_min", "moving_max"), "closing": ("moving_max", "moving_min")}
_BAND_BYTES = 3 << 19
_FEW = 8


class _DefaultAxis(int):
    """Tells the axis that a caller has left out from the same one given."""


LAST_AXIS: int = _DefaultAxis(-1)

Reach = tuple[int, int]
"""An axis, and a window's radius along it."""
Pass = tuple[str, Reach]
_KEEP_GAPS = "keep_gaps"
"""A pass that empties the places where the input of a whole chain is NaN."""


def radius_of(window: Any, name: str = "window") -> int:
    if (size := arguments.integer(name, window)) < 1:
        raise ValueError(f"{name} must be at least 1, not {window}")
    return size // 2


def reaches(
    shape: Sequence[int],
    dtype: str,
    window: Any,
    axis: Any,
    nan_policy: str,
    *,
    several: bool = True,
) -> list[Reach]:
    """Check a window function's arguments. One window serves for every axis given."""
    if nan_policy not in POLICIES:
        raise ValueError(
            f"nan_policy must be one of {', '.join(map(repr, POLICIES))}, not {nan_policy!r}"
        )
    if dtype == "bool":
        raise TypeError("moving windows take numbers, not bool; use x.view(np.uint8)")
    if not several and isinstance(window, tuple | list):
        raise TypeError(f"window must be an integer, not {window}: this works along one axis")
    if several and isinstance(axis, tuple | list):
        axes = canonical.axes_of(axis, len(shape))
    else:
        axes = (canonical.one_axis(axis, len(shape)),)
    windows = window if several and isinstance(window, tuple | list) else [window] * len(axes)
    if len(windows) != len(axes) or not axes:
        raise ValueError(f"window={window} needs one axis for each of its sizes, not axis={axis}")
    radii = [radius_of(each) for each in windows]
    if 0 in shape:
        raise ValueError(f"the input is empty (shape {tuple(shape)})")
    return [
        (along, min(radius, shape[along] - 1)) for along, radius in zip(axes, radii, strict=True)
    ]


def doubt(shape: Sequence[int], window: Any, axis: Any) -> str | None:
    """A warning for a table of columns, such as x and y, that passes as many tiny spectra."""
    n, size = shape[-1], window[0] if isinstance(window, tuple | list) else window
    if axis is not LAST_AXIS or n > _FEW or size < 2 * n or max(shape) == n:
        return None
    return (
        f"window={size} is far longer than the last axis of shape {tuple(shape)}, along which it "
        f"slides by default; if the spectra lie along the longest, pass axis={np.argmax(shape)} "
        "(or axis=-1 to confirm the last)"
    )


def checked_reaches(
    site: Site, x: View, window: Any, axis: Any, nan_policy: str, *, several: bool = True
) -> list[Reach]:
    found = reaches(x.shape, x.dtype, window, axis, nan_policy, several=several)
    if message := doubt(x.shape, window, axis):
        site.warn(message)
    return found


def not_finite(index: Sequence[SupportsInt], value: Any) -> ValueError:
    where = int(index[0]) if len(index) == 1 else tuple(map(int, index))
    return ValueError(
        f"the input holds {value} at index {where}; "
        "pass nan_policy='propagate' or 'omit' to allow it"
    )


def _launch(
    site: Site, out: View | None, x: View, op: str, reach: Reach, watch: bool, **scalars: float
) -> tuple[View, bool]:
    """One module's windows along one axis, and whether its check failed."""
    source, lines = site.lines(x, reach[:1])
    kernel = Kernel(op, x.dtype, dtypes.mean_type(x.dtype) if op == "moving_mean" else x.dtype)
    result = site.output(source.layout.compact(kernel.result), out, source)
    symbols = lines._asdict() | scalars
    return result, site.run(kernel, [source, result], watch=watch, radius=reach[1], **symbols)


def _first_not_finite(site: Site, x: View) -> ValueError:
    """A kernel only tells that there is one. Finding it is the error message's business."""
    host = read_numbers(site, x)
    index = np.unravel_index(np.argmin(np.isfinite(host)), host.shape)
    return not_finite(index, host[index])


def _omits(x: View, nan_policy: str) -> bool:
    return nan_policy == "omit" and x.dtype in dtypes.FLOATS


def slide(site: Site, out: View | None, x: View, op: str, reach: Reach, nan_policy: str) -> View:
    """A moving minimum or maximum along one axis, or both, as an opening or closing."""
    omit = _omits(x, nan_policy)
    name = f"nan{op}" if omit and op in STAGES else op
    try:  # an opening in a bundle from an earlier release asks for `omit` too
        result, failed = _launch(site, out, x, name, reach, nan_policy == "raise", omit=omit)
    except NoRouteError:  # too long a window to fuse
        return chain(site, out, x, _unfused(op, [reach], omit), nan_policy)
    if failed:
        raise _first_not_finite(site, x)
    return result


def _unfused(op: str, found: Sequence[Reach], omit: bool) -> list[Pass]:
    first, last = ([(stage, reach) for reach in found] for stage in STAGES[op])
    return [*first, *[(_KEEP_GAPS, found[0])] * omit, *last]


def after_check(nan_policy: str) -> str:
    """The policy for later passes, once the first has seen the input."""
    return "propagate" if nan_policy == "raise" else nan_policy


def chain(site: Site, out: View | None, x: View, passes: Sequence[Pass], nan_policy: str) -> View:
    result = x
    for index, (op, reach) in enumerate(passes, 1):
        if op == _KEEP_GAPS:
            result = arithmetic.binary(site, result, result, x, op)
        else:
            result = slide(
                site, out if index == len(passes) else None, result, op, reach, nan_policy
            )
        nan_policy = after_check(nan_policy)
    return result


def extremes(
    site: Site, out: View | None, x: View, window: Any, axis: Any, nan_policy: str, op: str
) -> View:
    """A box's minimum is that of each axis in turn, so only the middle two passes of an opening
    share an axis; they are fused, along the one that lies closest in memory."""
    found = checked_reaches(site, x, window, axis, nan_policy)
    moving = [reach for reach in found if reach[1]] or found[:1]
    *others, closest = sorted(moving, key=lambda reach: -abs(x.layout.strides[reach[0]]))
    first, last = STAGES.get(op, (op, None))
    passes = [*((first, reach) for reach in others), (op, closest)]
    passes += [(last, reach) for reach in others if last]
    if others and last and _omits(x, nan_policy):  # the first pass would hide the gaps
        passes = _unfused(op, [*others, closest], omit=True)
    if others and site.backend.kind == "cpu" and x.layout.is_dense:
        slowest = max(range(len(x.shape)), key=x.layout.strides.__getitem__)
        halo = dict(others).get(slowest, 0) * (2 if last else 1)
        height = max(
            site.backend.units * _BAND_BYTES * x.shape[slowest] // x.layout.nbytes, 8 * halo, 1
        )
        if 4 * height <= x.shape[slowest]:
            result = site.output(x.layout, out, x)
            with naming_the_index(site, x, closest, nan_policy):
                _in_bands(site, result, x, passes, nan_policy, slowest, height, halo)
            return result
    return chain(site, out, x, passes, nan_policy)


def _in_bands(
    site: Site,
    out: View,
    x: View,
    passes: Sequence[Pass],
    nan_policy: str,
    axis: int,
    height: int,
    halo: int,
) -> None:
    """All the passes on one band after another, so that what lies between them stays in cache."""
    n = x.shape[axis]

    def rows(start: int) -> tuple[int, int, int]:
        """The band's own rows, and how many more it reads before and after them."""
        own = min(height, n - start)
        return own, min(halo, start), min(halo, n - start - own)

    for (own, before, after), starts in groupby(range(0, n, height), rows):

        def work(source: View, target: View, before: int = before) -> None:
            band = chain(site, None, source, passes, nan_policy)
            site.assign(target, band.narrow(axis, before, target.shape[axis]))

        pieces = [
            (x.narrow(axis, start - before, before + own + after), out.narrow(axis, start, own))
            for start in starts
        ]
        site.for_each(pieces, work)


@contextmanager
def naming_the_index(site: Site, x: View, reach: Reach, nan_policy: str) -> Iterator[None]:
    """Around work on pieces of `x`: an error from one is raised again with its index in `x`."""
    try:
        yield
    except ValueError:
        slide(site, None, x, "moving_min", reach, nan_policy)
        raise


def white_tophat(
    site: Site, out: View | None, x: View, window: Any, axis: Any, nan_policy: str
) -> View:
    target = site.output(x.layout.compact(), out, x)
    opened = extremes(site, target, x, window, axis, nan_policy, "opening")
    return arithmetic.binary(
        site, opened, x, opened, "subtract" if x.dtype in dtypes.FLOATS else "saturating_sub"
    )


def window_means(site: Site, out: View | None, x: View, reach: Reach, nan_policy: str) -> View:
    """With "omit", NaN counts as 0.

    A window's sum may overflow though its mean fits, and scaling its terms down costs the smallest
    numbers some bits. So they are scaled only once the kernel's check has found a large one, or
    where reading that check would hold a GPU up.
    """
    is_strict, scale = nan_policy == "raise", 2.0 ** -(2 * reach[1] + 1).bit_length()
    largest = float(np.finfo("float64" if x.dtype == "float64" else "float32").max)

    def attempt(watch: bool, unit: float, limit: float) -> tuple[View, bool]:
        scalars = {"omit": nan_policy == "omit", "tally": False, "strict": is_strict}
        return _launch(site, out, x, "moving_mean", reach, watch, **scalars, unit=unit, limit=limit)

    if is_strict or site.backend.kind == "cpu":
        result, failed = attempt(True, 1, largest * scale)
        if not failed:
            return result
    result, failed = attempt(is_strict, scale, largest)
    if failed:
        raise _first_not_finite(site, x)
    return result


def window_shares(site: Site, x: View, reach: Reach) -> View:
    """How much of each window is not NaN."""
    scalars = {"omit": True, "tally": True, "strict": False, "unit": 1, "limit": 0}
    return _launch(site, None, x, "moving_mean", reach, False, **scalars)[0]


def moving_mean(
    site: Site, out: View | None, x: View, window: Any, axis: Any, nan_policy: str
) -> View:
    (reach,) = checked_reaches(site, x, window, axis, nan_policy, several=False)
    if not _omits(x, nan_policy):
        return window_means(site, out, x, reach, nan_policy)
    # Half precision is widened, so that the quotient is rounded to it only once.
    wide = site.copy(x, x.layout.compact("float32")) if dtypes.ITEMSIZE[x.dtype] == 2 else x
    shares = window_shares(site, wide, reach)
    means = window_means(site, out if wide is x else None, wide, reach, nan_policy)
    means = arithmetic.binary(site, means, means, shares, "divide")
    return means if wide is x else site.copy(means, means.layout.compact(x.dtype))
