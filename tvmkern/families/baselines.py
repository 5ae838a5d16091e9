"""Whole baselines on views, as compositions of kernels.

They work through the input a slab of spectra at a time. That bounds their intermediates' memory,
keeps those in cache, and lets `imor` leave a slab as soon as its own spectra have converged.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..runtime import canonical, dtypes
from ..runtime.catalogue import Kernel
from ..runtime.layout import Layout, View
from ..runtime.site import Site
from . import morphology, reductions

_ALONG = 1
_ALIGNED = 16
_CHECK_EVERY = 4
"""Iterations between two looks at whether any spectrum is still moving; a look stalls a GPU."""


class _Slab:
    """Spectra along the middle axis of a dense float32 or float64 view."""

    def __init__(self, site: Site, x: View, radius: int, nan_policy: str) -> None:
        self.site, self.x, self.omit = site, x, nan_policy == "omit"
        self._reach, self.policy = (_ALONG, radius), nan_policy

    def new(self) -> View:
        return self.site.empty(self.x.layout)

    def slide(self, op: str, source: View, out: View | None = None) -> View:
        """The first window to see the input checks it."""
        policy, self.policy = self.policy, morphology.after_check(self.policy)
        return morphology.slide(self.site, out, source, op, self._reach, policy)

    def per_spectrum(self, op: str, source: View, result: str, out: View | None = None) -> View:
        kernel = Kernel(op, source.dtype, result)
        return reductions.reduce(self.site, out, source, kernel, [_ALONG], keepdims=True)[0]


def _by_slabs(
    site: Site,
    out: View | None,
    x: View,
    window: Any,
    axis: Any,
    nan_policy: str,
    method: Callable[[_Slab, View], None],
) -> View:
    (reach,) = morphology.reaches(x.shape, x.dtype, window, axis, nan_policy, several=False)
    source, (_, *shape) = site.lines(x, reach[:1])
    result = site.output(source.layout.compact(dtypes.mean_type(x.dtype)), out, source)
    real = "float64" if result.dtype == "float64" else "float32"
    whole = [view.seen_as(Layout.dense(shape, view.dtype)) for view in (source, result)]

    def work(piece: View, target: View) -> None:
        layout = Layout.dense(piece.shape, real)
        dense = piece if piece.layout == layout else site.copy(piece, layout)
        slab = _Slab(site, dense, reach[1], nan_policy)
        baseline = target if target.layout == layout else slab.new()
        method(slab, baseline)
        if baseline is not target:
            site.assign(target, baseline)

    pieces = zip(*(_slabs(site, view, source.layout.nbytes, real) for view in whole), strict=True)
    with morphology.naming_the_index(site, x, reach, nan_policy):
        site.for_each(pieces, work)
    return result


def _slabs(site: Site, view: View, input_bytes: int, real: str) -> Iterator[View]:
    outer, n, inner = view.shape
    # Six intermediates take a twentieth of the input's size plus 16 MiB, at most.
    room = (input_bytes // 20 + (15 << 20)) // 6
    if site.backend.kind == "cpu":  # in the last cache, yet enough to pay for waking each thread
        room = min(room, site.backend.units << 20)
    spectra = max(room // (n * dtypes.ITEMSIZE[real]), 1)
    for top, height in _even_pieces(outer, max(spectra // inner, 1)):
        for left, width in _even_pieces(inner, spectra):
            yield view.narrow(0, top, height).narrow(2, left, width)


def _even_pieces(total: int, most: int) -> list[tuple[int, int]]:
    """Starts and lengths. All are as long, so that they share their plans and memory, and keep
    their alignment where they can. The last steps back to fit."""
    most = most & -_ALIGNED or most
    length = -(-total // -(-total // most))
    length = min(-(-length // _ALIGNED) * _ALIGNED, most, total)
    return [(min(start, total - length), length) for start in range(0, total, length)]


def mor(site: Site, out: View | None, x: View, window: Any, axis: Any, nan_policy: str) -> View:
    def method(slab: _Slab, baseline: View) -> None:
        opened = slab.slide("opening", slab.x, baseline)
        high, low = slab.slide("moving_max", opened), slab.slide("moving_min", opened)
        site.pointwise("midline", [high, opened, low], baseline, omit=slab.omit)

    return _by_slabs(site, out, x, window, axis, nan_policy, method)


def imor(
    site: Site,
    out: View | None,
    x: View,
    window: Any,
    axis: Any,
    nan_policy: str,
    tol: float,
    max_iter: int,
) -> View:
    if not tol >= 0 or operator.index(max_iter) < 0:
        raise ValueError(f"tol and max_iter must be at least 0, not {tol} and {max_iter}")

    def method(slab: _Slab, baseline: View) -> None:
        # Squares of float32 can overflow it, so they are summed in float64 where there is one.
        wide = "float64" if "float64" in site.backend.dtypes else "float32"
        opened, high, low = slab.new(), slab.new(), slab.new()
        size, change, moving = (
            site.empty(canonical.reduced(baseline.layout, [_ALONG], dtype, keepdims=True))
            for dtype in (wide, wide, "bool")
        )
        site.assign(baseline, slab.x)

        def iterate() -> None:
            """A spectrum that has converged keeps its baseline, so it stays converged."""
            slab.slide("opening", baseline, opened)
            slab.slide("moving_max", opened, high)
            slab.slide("moving_min", opened, low)
            parts = [baseline, high, slab.x, low]
            step = site.pointwise("midline_step", parts, opened, omit=slab.omit)
            slab.per_spectrum("sum_of_squares", step, wide, change)
            slab.per_spectrum("sum_of_squares", baseline, wide, size)
            site.pointwise("still_moving", [size, change], moving, tol=tol)
            site.pointwise("midline_advance", [*parts, moving], baseline, omit=slab.omit)

        iterate()
        repeat = site.repeater(iterate)
        for done in range(max_iter):
            if done % _CHECK_EVERY == 0 and not site.read(moving).any():
                break
            repeat()

    return _by_slabs(site, out, x, window, axis, nan_policy, method)


def rolling_ball(
    site: Site,
    out: View | None,
    x: View,
    window: Any,
    axis: Any,
    nan_policy: str,
    smooth_window: Any,
) -> View:
    radius = (
        morphology.radius_of(window)
        if smooth_window is None
        else morphology.radius_of(smooth_window, "smooth_window")
    )

    def method(slab: _Slab, baseline: View) -> None:
        opened = slab.slide("opening", slab.x)
        morphology.moving_mean(site, baseline, opened, 2 * radius + 1, _ALONG, slab.policy)
        if radius:
            _extend_means(slab, baseline, opened, radius, already_scaled=0)
            _extend_means(
                slab, _mirrored(baseline), _mirrored(opened), radius, already_scaled=radius
            )

    return _by_slabs(site, out, x, window, axis, nan_policy, method)


def _mirrored(view: View) -> View:
    shape, (outer, along, inner), dtype = view.layout
    return view.seen_as(Layout(shape, (outer, -along, inner), dtype), (shape[_ALONG] - 1) * along)


def _extend_means(slab: _Slab, means: View, values: View, radius: int, already_scaled: int) -> None:
    """Turn the clipped means near a spectrum's start into means over whole windows.

    The values that a window lacks lie on the least-squares line through the first `radius`, so
    their sum is linear in that line's level and slope. The last `already_scaled` means have been
    weighted for their window's full length by the call for the other end.
    """
    site, n, real = slab.site, means.shape[_ALONG], means.dtype
    count, full = min(radius, n), 2.0 * radius + 1
    j = np.arange(count, dtype=np.float64)
    centred, lacking = j - j.mean(), radius - j

    def table(weights: Any) -> View:
        return site.constant(np.asarray(weights, real).reshape(-1, 1))

    edge, head, zero = means.narrow(_ALONG, 0, count), values.narrow(_ALONG, 0, count), table(0)
    level = slab.per_spectrum("mean", head, real)
    weighted = site.empty(head.layout.compact())
    site.pointwise("multiply_add", [level, table(-1), head], weighted)
    site.pointwise(
        "multiply_add", [weighted, table(centred / (centred @ centred or 1)), zero], weighted
    )
    slope = slab.per_spectrum("sum", weighted, real)
    share = (j + np.minimum(n - 1 - j, float(radius)) + 1) / full
    site.pointwise(
        "multiply_add", [edge, table(np.where(n - 1 - j < already_scaled, 1, share)), zero], edge
    )
    site.pointwise("multiply_add", [level, table(lacking / full), edge], edge)
    site.pointwise(
        "multiply_add", [slope, table(-lacking * ((lacking + 1) / 2 + j.mean()) / full), edge], edge
    )
