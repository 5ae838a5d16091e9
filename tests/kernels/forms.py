"""Plain functions of a line `y` and a second line `w`, which use every form between them."""

import math

import numpy as np

import tvmkern as tk


def arithmetic(y, w):
    return y + w * 2, y / 4 - w, y // 2, y % 3, y**2, abs(-y), (y > 0) & (w <= 1), y != w


def choices(y, w):
    return (
        np.where(y > w, y, 0),
        np.clip(y, 0, w),
        np.nan_to_num(np.minimum(y, 3).clip(-3)),
        np.fmax(y, w),
        np.isfinite(y),
        np.full_like(y, 2) + np.zeros_like(w) * np.ones_like(y),
        (y > 0).astype(np.int8),
    )


def mathematics(y, w):
    x = y.astype(np.float32).clip(-9, 9)
    return np.exp(x), np.log1p(abs(x)), np.sqrt(x), np.sin(x), np.tanh(x), np.floor(x), np.sign(x)


def totals(y, w):
    return y.sum(), np.nansum(y), y.mean(), np.nanmean(y), y.var(), np.std(y, ddof=1), np.nanstd(y)


def total_options(y, w):
    return (
        y.sum(0, np.float64),
        np.sum(y, axis=-1, keepdims=True, initial=2),
        np.sum(y, where=w > 0),
        y.mean(dtype=np.float64),
        np.mean(y, where=w > 0),
        np.nanvar(y, ddof=1, dtype=np.float64),
        np.add.reduce(y),
    )


def extremes(y, w):
    return y.min(), np.max(y), np.nanmin(y), np.nanmax(y), y.argmin(), np.argmax(y), np.ptp(y)


def seeded_extremes(y, w):
    return (
        np.max(y, initial=1),
        np.nanmin(y, initial=0),
        np.min(y, where=w > 0, initial=1),
        np.maximum.reduce(y, initial=w.max(initial=0)),
    )


def truths(y, w):
    return (
        np.any(y > 1),
        y.all(),
        np.all(y > -1, where=w > 0),
        np.count_nonzero(y),
        np.logical_or.reduce(y),
        np.isclose(y, w, atol=0.5),
        np.allclose(y, y),
    )


def products(y, w):
    head = y[:9]
    return head.prod(), np.nanprod(head), np.cumprod(head), np.multiply.reduce(head, initial=2)


def inner_products(y, w):
    return y @ w, np.dot(y, 2), y.dot(y), np.vdot(w, y), np.inner(y, w), np.polyval([2, 0, 1], w)


def averages(y, w):
    weights = w * w + 1
    return np.average(y), *np.average(y, weights=weights, returned=True)


def norms(y, w):
    return tuple(np.linalg.norm(y, ord) for ord in (None, 0, 1, 3, np.inf))


def scans(y, w):
    return (
        y.cumsum(),
        np.nancumsum(y),
        np.maximum.accumulate(y),
        np.minimum.accumulate(y),
        np.fmax.accumulate(y),
        np.fmin.accumulate(y[::-1]),
        np.logical_and.accumulate(y > -1),
    )


def ordered_accumulations(y, w):
    return np.subtract.accumulate(y), np.logical_xor.accumulate(y > 0), np.bitwise_or.reduce(y > 1)


def differences(y, w):
    return (
        np.diff(y),
        np.diff(y, 2),
        np.diff(y, prepend=w[:1], append=0),
        np.ediff1d(y, to_end=w[:2]),
        np.trapezoid(y),
        np.trapezoid(y, w),
        np.trapezoid(y, dx=0.5),
    )


def gradients(y, w):
    return np.gradient(y), np.gradient(y, 0.5, edge_order=2)


def gradients_by_coordinates(y, w):
    np.gradient(y)  # given coordinates, NumPy stumbles over an empty line before it refuses it
    return np.gradient(y, np.cumsum(1 + (w > 0)), edge_order=2), np.gradient(y, np.arange(len(y)))


def convolutions(y, w):
    modes = ("full", "same", "valid")
    return (
        *(np.convolve(y, w[:4], mode) for mode in modes),
        *(np.correlate(y, w[:6], mode) for mode in modes),
        np.convolve(y, [0.25, 0.5, 0.25], "same"),
    )


def long_weights(y, w):
    pairs = [(np.convolve, 4), (np.correlate, 4), (np.correlate, 3)]
    return tuple(f(y[:n], w[:9], mode) for f, n in pairs for mode in ("same", "valid"))


def arrangements(y, w):
    return (
        np.concatenate([y, w[:3], y[::2]]),
        np.concatenate(([0], y)),
        np.hstack([y.sum(), y, 1.5]),
        np.append(y, w.max(initial=0)),
        np.flip(y),
        np.roll(y, 3),
        np.repeat(y[:5], 2),
    )


def paddings(y, w):
    modes = ("edge", "wrap", "reflect", "symmetric")
    return (
        np.pad(y, 2),
        np.pad(y, (1, 3), constant_values=(1, 2)),
        *(np.pad(y, (4, 2), m) for m in modes),
    )


def slices(y, w):
    return y[1:], y[:-1], y[::2], y[::-1], y[-3:1:-2], y[5:2], y[y.size // 2 :][1::3], y[:1] * w


def elements(y, w):
    return (
        y[0],
        y[-1],
        y[y.size // 2],
        y[[0, -1, 0]],
        y[np.arange(len(y)) % 2 == 0],
        y[..., 0][None],
    )


def computed_places(y, w):
    places = (w > 0).astype(np.int8) - 1
    return (
        w[np.argmax(y)],
        y[places],
        y[np.argmin(w) - y.size],
        np.take(y, places * 50, mode="wrap"),
        np.take(y, np.argmax(w) + np.arange(-2, 3), mode="clip"),
        np.linspace(1, 2, y.size)[np.argmax(w)],
        np.roll(y, np.argmax(w)),
    )


def medians(y, w):
    return np.median(y), np.nanmedian(y), np.median(y[1:], keepdims=True)


def quantiles(y, w):
    return np.quantile(y, 0.3), np.nanpercentile(y, 85), np.percentile(w, [0, 100])


def in_place(y, w):
    alias, kept = y, y.copy()
    y -= y[:3].sum().astype(y.dtype)
    y *= w
    tail = w[1:]
    tail += tail
    np.negative(kept, out=kept)
    return alias, kept, tail


def host_arithmetic(y, w):
    n = y.size
    return y / math.sqrt(n + 1), y[: n // 2] * np.log(n + 2), y * (n > 3), n, np.arange(n) * w, 2.5


def recurrences(y, w):
    smooth = tk.recur(lambda s, v: s + 0.25 * (v - s), 0, y)
    low, count = tk.recur(lambda s, v, u: (np.minimum(s[0], v), s[1] + (u > 0)), (9, 0), y, w)
    backwards = tk.recur(lambda s, v: np.where(v > 0, v, s), w.max(initial=0), y, reverse=True)
    mean, steps = tk.recur(lambda s, v: (s[0] + (v - s[0]) / s[1], s[1] + 1), (0.0, 1), y)
    return smooth, low, count, backwards, mean, steps


def iterations(y, w):
    def halve(state):
        line, steps = state
        return (line / 2, steps + 1), np.all(abs(line) < 0.3)

    return *tk.iterate(halve, (y, 0), 5), tk.iterate(lambda s: (s + w, False), 0, 3)


FORMS = [
    arithmetic,
    choices,
    mathematics,
    totals,
    total_options,
    extremes,
    seeded_extremes,
    truths,
    products,
    inner_products,
    averages,
    norms,
    scans,
    ordered_accumulations,
    differences,
    gradients,
    gradients_by_coordinates,
    convolutions,
    long_weights,
    arrangements,
    paddings,
    slices,
    elements,
    computed_places,
    medians,
    quantiles,
    in_place,
    host_arithmetic,
    recurrences,
    iterations,
]
