"""Whole baselines on views, as compositions of kernels.

They work through the input a slab of spectra at a time. That bounds their intermediates' memory,
keeps those in cache, and lets `imor` leave a slab as soon as its own spectra have converged.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..language import arguments, dtypes
from ..language.kernel import Kernel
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

    def with_gaps(self, values: View, out: View | None = None) -> View:
        """Under "omit", the places where the input is NaN stay empty from one step to the next."""
        if not self.omit:
            return values
        return self.site.pointwise("keep_gaps", [values, self.x], out or self.new())

    def per_spectrum(
        self, op: str, source: View, result: str = "", out: View | None = None, **scalars: float
    ) -> View:
        kernel = Kernel(op, source.dtype, result or source.dtype)
        return reductions.reduce(self.site, out, source, kernel, [_ALONG], True, None, **scalars)[0]

    def sum_powers(self, source: View, outputs: list[View]) -> None:
        _, lines = self.site.lines(source, [_ALONG])
        kernel = Kernel("power_sums", source.dtype, outputs[0].dtype)
        self.site.run(kernel, [source, *outputs], watch=False, **lines._asdict())


def _by_slabs(
    site: Site,
    out: View | None,
    x: View,
    window: Any,
    axis: Any,
    nan_policy: str,
    method: Callable[[_Slab, View], None],
    threads: int,
) -> View:
    """On the CPU, slabs are cut for so many `threads`."""
    (reach,) = morphology.checked_reaches(site, x, window, axis, nan_policy, several=False)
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

    # Six intermediates take a twentieth of the input's size plus 16 MiB, at most.
    room = (source.layout.nbytes // 20 + (15 << 20)) // 6
    if site.backend.kind == "cpu":  # in the last cache, yet enough to pay for waking each thread
        room = min(room, threads << 20)
    pieces = zip(*(_slabs(view, room, real) for view in whole), strict=True)
    with morphology.naming_the_index(site, x, reach, nan_policy):
        site.for_each(pieces, work)
    return result


def _slabs(view: View, room: int, real: str) -> Iterator[View]:
    outer, n, inner = view.shape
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
        numbers = slab.with_gaps(opened)
        high, low = slab.slide("moving_max", numbers), slab.slide("moving_min", numbers)
        site.pointwise("midline", [high, opened, low], baseline, omit=slab.omit)

    return _by_slabs(site, out, x, window, axis, nan_policy, method, site.backend.units)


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
    tol, max_iter = arguments.number("tol", tol), arguments.integer("max_iter", max_iter)
    for name, value in (("tol", tol), ("max_iter", max_iter)):
        if not value >= 0:
            raise ValueError(f"{name} must be at least 0, not {value}")

    def method(slab: _Slab, baseline: View) -> None:
        # Squares of float32 can overflow it, so they are summed in float64 where there is one.
        wide = "float64" if "float64" in site.backend.dtypes else "float32"
        pedestal = slab.per_spectrum("pedestal", slab.x)
        x = site.pointwise("subtract", [slab.x, pedestal], slab.new())
        opened, high, low = slab.new(), slab.new(), slab.new()
        wide_pedestal = site.copy(pedestal, pedestal.layout.compact(wide))
        count, total, squares, change = (site.empty(wide_pedestal.layout) for _ in range(4))
        moving = site.empty(pedestal.layout.compact("bool"))
        site.assign(baseline, x)

        def open_baseline() -> None:
            slab.with_gaps(slab.slide("opening", baseline, opened), opened)

        def advance() -> None:
            """A spectrum that has converged keeps its baseline, so it stays converged."""
            slab.slide("moving_max", opened, high)
            slab.slide("moving_min", opened, low)
            parts = [baseline, high, x, low]
            # The midline takes on the input's NaN, so that gaps stay empty and out of the norms.
            step = site.pointwise("midline_step", parts, opened, omit=False)
            slab.per_spectrum("sum_of_squares", step, wide, change)
            slab.sum_powers(baseline, [count, total, squares])
            norms = [count, wide_pedestal, squares, change, total]
            site.pointwise("is_moving", norms, moving, tol=tol)
            site.pointwise("midline_advance", [*parts, moving], baseline, omit=False)

        open_baseline()  # this one checks the input, so it is not repeated
        open_again, take_step = site.repeater(open_baseline), site.repeater(advance)
        take_step()
        for done in range(max_iter):
            if done % _CHECK_EVERY == 0 and not site.read(moving).any():
                break
            open_again()
            take_step()
        if slab.omit:
            midline = site.pointwise("midline", [high, x, low], opened, omit=True)
            site.pointwise("fill_gaps", [baseline, midline], baseline)
        site.pointwise("raised_mean", [pedestal, baseline, _table(site, 1, x.dtype)], baseline)

    return _by_slabs(site, out, x, window, axis, nan_policy, method, site.backend.units)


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
        """A window's mean is its total over its weight. Both are divided by the window's clipped
        length, as the kernel gives them, and then gain what lies beyond the spectrum's ends."""
        values, n = slab.slide("opening", slab.x), slab.x.shape[_ALONG]
        slab.with_gaps(values, values)
        pedestal = slab.per_spectrum("pedestal", values)
        site.pointwise("subtract", [values, pedestal], values)

        reach, places = (_ALONG, min(radius, n - 1)), np.arange(n)
        lengths = np.minimum(places, reach[1]) + np.minimum(places[::-1], reach[1]) + 1
        totals = morphology.window_means(site, baseline, values, reach, slab.policy)
        if slab.omit:
            weights = morphology.window_shares(site, values, reach)
        else:
            weights = _table(site, (2.0 * radius + 1) / lengths, values.dtype)
        for is_last in (False, True) if radius else ():
            end = _End.of(slab, values, lengths, radius, is_last)
            end.extend(site, totals, end.fit(slab, values))
            if slab.omit:
                zero, one = (_table(site, number, values.dtype) for number in (0, 1))
                end.extend(site, weights, _Line(one, zero, zero, zero))
        site.pointwise("raised_mean", [pedestal, totals, weights], baseline)

    # How the fits are rounded depends on the slabs, so those must not depend on a thread setting.
    return _by_slabs(site, out, x, window, axis, nan_policy, method, os.cpu_count() or 1)


def _table(site: Site, values: Any, dtype: str) -> View:
    """A value for each place, the same in every spectrum."""
    return site.constant(np.array(values, dtype).reshape(-1, 1))


class _Line(NamedTuple):
    """Each spectrum's least-squares line, over the distance from one of its ends."""

    level: View
    middle: View
    covariance: View
    variance: View


class _End(NamedTuple):
    """The stretch of a slab in which the spectra's first, or last, windows lie."""

    first: int
    radius: float
    places: View
    """Counted inwards from this end of the axis."""
    starts: View
    """The place of each spectrum's outermost number."""
    lengths: View
    """Of the clipped windows."""

    @staticmethod
    def of(slab: _Slab, values: View, lengths: Any, radius: int, is_last: bool) -> _End:
        site, n = slab.site, len(lengths)
        count = n if slab.omit else min(radius, n)  # padding may put an end anywhere
        first, places = n - count if is_last else 0, np.arange(count)
        starts = _table(site, 0, "int64")
        if slab.omit:
            inwards = _mirrored(values) if is_last else values
            numbers = site.pointwise(
                "is_number", [inwards], site.empty(values.layout.compact("bool"))
            )
            starts = slab.per_spectrum("argmax", numbers, "int64")
        return _End(
            first,
            float(radius),
            _table(site, places[::-1] if is_last else places, "int64"),
            starts,
            _table(site, lengths[first : first + count], values.dtype),
        )

    def _part(self, view: View) -> View:
        return view.narrow(_ALONG, self.first, self.places.shape[0])

    def fit(self, slab: _Slab, values: View) -> _Line:
        """Through the numbers among the outermost `radius` places."""
        site, values = slab.site, self._part(values)
        distances, terms = (site.empty(values.layout.compact()) for _ in range(2))
        ends = [self.places, self.starts]
        site.pointwise("fitted_distance", [values, *ends], distances, radius=self.radius)
        middle = slab.per_spectrum("nanmean", distances)
        variance = slab.per_spectrum("nanvar", distances, ddof=0, root=False)
        level = slab.per_spectrum(
            "nanmean", site.pointwise("keep_gaps", [values, distances], terms)
        )
        site.pointwise("codeviation", [distances, middle, values, level], terms)
        return _Line(level, middle, slab.per_spectrum("nanmean", terms), variance)

    def extend(self, site: Site, totals: View, line: _Line) -> None:
        """Add to each window the line's values at the places that it lacks."""
        part, (level, middle, covariance, variance) = self._part(totals), line
        operands = [
            self.lengths,
            covariance,
            level,
            middle,
            self.places,
            self.starts,
            part,
            variance,
        ]
        site.pointwise("add_beyond_end", operands, part, radius=self.radius)


def _mirrored(view: View) -> View:
    shape, (outer, along, inner), dtype = view.layout
    return view.seen_as(Layout(shape, (outer, -along, inner), dtype), (shape[_ALONG] - 1) * along)
