"""Moving windows on views, along one axis or several."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, SupportsInt

import numpy as np

from ..runtime import canonical, dtypes
from ..runtime.catalogue import Kernel
from ..runtime.layout import View
from ..runtime.site import NoRouteError, Site
from . import arithmetic
from .reductions import read_numbers

POLICIES = ("raise", "propagate", "omit")
STAGES = {"opening": ("moving_min", "moving_max"), "closing": ("moving_max", "moving_min")}
_BAND_BYTES = 3 << 19

Reach = tuple[int, int]
"""An axis, and a window's radius along it."""


def radius_of(window: Any, name: str = "window") -> int:
    if isinstance(window, bool) or not hasattr(window, "__index__"):
        raise TypeError(f"{name} must be an integer, not {window!r}")
    if operator.index(window) < 1:
        raise ValueError(f"{name} must be at least 1, not {window}")
    return operator.index(window) // 2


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


def not_finite(index: Sequence[SupportsInt], value: Any) -> ValueError:
    where = int(index[0]) if len(index) == 1 else tuple(map(int, index))
    return ValueError(
        f"the input holds {value} at index {where}; "
        "pass nan_policy='propagate' or 'omit' to allow it"
    )


def slide(
    site: Site, out: View | None, x: View, op: str, reach: Reach, nan_policy: str, **scalars: float
) -> View:
    """One module's windows along one axis."""
    source, lines = site.lines(x, reach[:1])
    kernel = Kernel(op, x.dtype, dtypes.mean_type(x.dtype) if op == "moving_mean" else x.dtype)
    result = site.output(source.layout.compact(kernel.result), out, source)
    scalars |= {"radius": reach[1], "omit": nan_policy == "omit"}
    try:
        failed = site.run(
            kernel, [source, result], watch=nan_policy == "raise", **lines._asdict(), **scalars
        )
    except NoRouteError:  # too long a window to fuse
        return chain(site, result, source, [(stage, reach) for stage in STAGES[op]], nan_policy)
    if failed:
        # The kernel only tells that there is one. Finding it is the error message's business.
        host = read_numbers(site, source)
        index = np.unravel_index(np.argmin(np.isfinite(host)), host.shape)
        raise not_finite(index, host[index])
    return result


def after_check(nan_policy: str) -> str:
    """The policy for later passes, once the first has seen the input."""
    return "propagate" if nan_policy == "raise" else nan_policy


def chain(
    site: Site, out: View | None, x: View, passes: Sequence[tuple[str, Reach]], nan_policy: str
) -> View:
    for index, (op, reach) in enumerate(passes, 1):
        x = slide(site, out if index == len(passes) else None, x, op, reach, nan_policy)
        nan_policy = after_check(nan_policy)
    return x


def extremes(
    site: Site, out: View | None, x: View, window: Any, axis: Any, nan_policy: str, op: str
) -> View:
    """A box's minimum is that of each axis in turn, so only the middle two passes of an opening
    share an axis; they are fused, along the one that lies closest in memory."""
    found = reaches(x.shape, x.dtype, window, axis, nan_policy)
    moving = [reach for reach in found if reach[1]] or found[:1]
    *others, closest = sorted(moving, key=lambda reach: -abs(x.layout.strides[reach[0]]))
    first, last = STAGES.get(op, (op, None))
    passes = [*((first, reach) for reach in others), (op, closest)]
    passes += [(last, reach) for reach in others if last]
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
    passes: Sequence[tuple[str, Reach]],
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


def moving_mean(
    site: Site, out: View | None, x: View, window: Any, axis: Any, nan_policy: str
) -> View:
    (reach,) = reaches(x.shape, x.dtype, window, axis, nan_policy, several=False)
    if nan_policy != "omit" or x.dtype not in dtypes.FLOATS:
        return slide(site, out, x, "moving_mean", reach, nan_policy, tally=False)
    if dtypes.ITEMSIZE[x.dtype] == 2:  # so that the quotient is rounded to half precision only once
        wide = moving_mean(
            site, None, site.copy(x, x.layout.compact("float32")), window, axis, nan_policy
        )
        return site.copy(wide, wide.layout.compact(x.dtype))
    share = slide(site, None, x, "moving_mean", reach, nan_policy, tally=True)
    padded = slide(site, out, x, "moving_mean", reach, nan_policy, tally=False)
    return arithmetic.binary(site, padded, padded, share, "divide")
