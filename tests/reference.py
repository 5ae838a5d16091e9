"""What each operation must give, from NumPy, SciPy and plain Python. No code of tvmkern's is used.

`REFERENCES[name]` takes the arguments of `tk.<name>`, and gives an `Expected` for each result.
"""

import math
import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage


class Expected(NamedTuple):
    value: np.ndarray
    """Where the result is rounded, in a more precise type than `dtype`."""
    dtype: np.dtype
    tolerance: Any = None
    """Absolute. None: exact. Infinite: a step may overflow, so the order of adding decides."""


def expected(name, *args, **kwargs):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)
        found = REFERENCES[name](*args, **kwargs)
    return found if isinstance(found, list) else [found]


def _exact(value):
    value = np.asarray(value)
    return Expected(value, value.dtype.newbyteorder("="))


def _real(x):
    return x.dtype.newbyteorder("=") if x.dtype.kind == "f" else np.dtype("float64")


def _precise(x, dtype):
    """NumPy rounds each element to `dtype` first."""
    return x.astype(dtype).astype(np.longdouble if dtype == "float64" else np.float64)


def _magnitudes(x):
    return np.where(np.isfinite(x), np.abs(x), 0)


def _accumulator(dtype):
    return np.finfo(np.promote_types(dtype, "float32"))


def _bound(dtype):
    return 1e-13 if dtype == "float64" else 1e-5


def _error_of_sum(scale, dtype):
    """The contract's bound for a sum whose terms' magnitudes add up to `scale`."""
    return np.where(scale > _accumulator(dtype).max / 2, np.inf, _bound(dtype) * scale)


def _adding(function, x, axis=None, *, dtype=None, **options):
    dtype = np.zeros(1, x.dtype).sum(dtype=dtype).dtype
    if dtype.kind != "f":
        return _exact(function(x, axis, dtype=dtype, **options))
    x = _precise(x, dtype)
    scale = function(_magnitudes(x), axis, **options)
    return Expected(function(x, axis, **options), dtype, _error_of_sum(scale, dtype))


def _scan(x, axis, dtype=None, exclusive=False):
    sums = np.cumsum(x, axis, dtype)
    if exclusive and sums.size:
        sums = np.roll(sums, 1, axis or 0)
        np.moveaxis(sums, axis or 0, 0)[:1] = 0
    return sums


def _length(x, axis):
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return math.prod(x.shape[each] for each in axes)


def _mean(add, x, axis=None, *, keepdims=False):
    if not _length(x, axis):
        raise ValueError("empty axis")
    total = _adding(add, x, axis, dtype=_real(x), keepdims=keepdims)
    count = add(np.where(np.isnan(x), np.nan, 1), axis, keepdims=keepdims)
    # A mean always fits, even where the sum does not.
    scale = add(_magnitudes(_precise(x, total.dtype)), axis, keepdims=keepdims)
    return Expected(total.value / count, total.dtype, _bound(total.dtype) * scale / count)


def _variance(function, root, x, axis=None, *, keepdims=False, ddof=0):
    dtype = _real(x)
    x, limits = _precise(x, dtype), _accumulator(dtype)
    centre = np.nan_to_num(np.nanmean(x, axis, keepdims=True), posinf=0, neginf=0)
    value = function(x - centre, axis, keepdims=keepdims, ddof=ddof)
    largest = _magnitudes(x).max(axis, keepdims=keepdims, initial=0)
    # Relative to the variance itself, however far from zero the data lies.
    error = 2 * _bound(dtype) * value + (4 * limits.eps * largest) ** 2 * 1e-3 + limits.tiny
    error = np.where(np.isfinite(value), error, 0)
    if root:
        value, error = np.sqrt(value), 2 * (np.sqrt(value + error) - np.sqrt(value))
    return Expected(value, dtype, error)


def _numpy(function, *args, **kwargs):
    return _exact(function(*args, **kwargs))


def _minmax(x, axis=None, **options):
    return [_numpy(function, x, axis, **options) for function in (np.min, np.max)]


def _nanarg(extreme, x, axis=None, *, keepdims=False):
    """NumPy's own may point at a NaN, if the slice's only numbers are infinite."""
    best = extreme(x, axis, keepdims=True)
    if np.isnan(best).any():
        raise ValueError("All-NaN slice")
    return _exact(np.argmax(x == best, axis, keepdims=keepdims))


def _stats(x, axis=None):
    count = _length(x, axis)
    if count:
        found = [*_minmax(x, axis), _mean(np.sum, x, axis), _variance(np.var, True, x, axis)]
    else:
        dtypes = (x.dtype, x.dtype, _real(x), _real(x))
        found = [_exact(np.zeros(np.shape(x.sum(axis)), dtype)) for dtype in dtypes]
    return [*found, _exact(count)]


def _count_each_slice(x, axis, bins, count):
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    kept = [each for each in range(x.ndim) if each not in axes]
    shape = [x.shape[each] for each in kept]
    slices = x.transpose(*kept, *axes).reshape(math.prod(shape), _length(x, axis))
    return _exact(np.array([count(each) for each in slices], np.int64).reshape(*shape, bins))


def _bincount(x, minlength=0, *, axis=None):
    bins = max(minlength, int(x.max()) + 1 if x.size else 0)
    return _count_each_slice(x, axis, bins, lambda each: np.bincount(each.astype(int), None, bins))


def _histogram(x, bins=10, range=None, *, clamp=False, axis=None):
    numbers = x[~np.isnan(x)].astype(x.dtype.newbyteorder("="))
    edges = np.histogram_bin_edges(numbers, bins, range)
    limits = range or ((numbers.min(), numbers.max()) if numbers.size else (0, 1))

    def count(values):
        # In float16, NumPy's arithmetic overflows or misses the bin; its search does neither.
        by_search = x.dtype.name == "float16"
        counts, _ = np.histogram(values, edges) if by_search else np.histogram(values, bins, limits)
        if clamp:
            counts[0] += np.count_nonzero(values < edges[0])
            counts[-1] += np.count_nonzero(values > edges[-1])
        return counts

    return [_count_each_slice(x, axis, bins, count), _exact(edges)]


def _filter(x, size, axis, largest, omit):
    """Repeating the end values gives the extreme of a clipped window."""
    slide = partial(
        ndimage.maximum_filter1d if largest else ndimage.minimum_filter1d,
        size=size,
        axis=axis,
        mode="nearest",
    )
    if x.dtype.kind != "f" and x.itemsize == 8:  # SciPy works in float64, which holds their ranks
        values, ranks = np.unique(x, return_inverse=True)
        return values[slide(ranks.reshape(x.shape))]
    missing, sign = np.isnan(x), 1 if largest else -1
    result = slide(np.where(missing, -sign * np.inf, x.astype(np.float64)))
    if missing.any():
        towards = -sign if omit else sign
        result[slide(towards * missing.astype(np.int8)) != 0] = np.nan
    return result.astype(x.dtype)


def _sizes(x, window, axis, nan_policy):
    if not x.size or (nan_policy == "raise" and not np.isfinite(x).all()):
        raise ValueError("empty or not finite")
    axes = normalize_axis_tuple(axis, x.ndim)
    windows = window if isinstance(window, tuple) else [window] * len(axes)
    return [(2 * min(w // 2, x.shape[a]) + 1, a) for w, a in zip(windows, axes, strict=True)]


def _extremes(stages, x, window, axis=-1, *, nan_policy="raise"):
    sizes = _sizes(x, window, axis, nan_policy)
    gaps = np.isnan(x) & (nan_policy == "omit")
    for largest in stages:
        if gaps.any():
            x = np.where(gaps, x.dtype.type(np.nan), x)
        for size, along in sizes:
            x = _filter(x, size, along, largest, nan_policy == "omit")
    return _exact(x)


def _white_tophat(x, *args, **kwargs):
    opened = _extremes([False, True], x, *args, **kwargs).value
    return _exact(x - opened) if x.dtype.kind == "f" else _saturating(-1, x, opened)


def _window_sums(x, size, axis):
    x = np.moveaxis(x, axis, -1)
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(size // 2 + 1, size // 2)])
    if size < 100 or x.shape[-1] < 100:
        sums = sliding_window_view(padded[..., 1:], size, -1).sum(-1)
    else:
        running = padded.cumsum(-1)
        sums = running[..., size:] - running[..., :-size]
    return np.moveaxis(sums, -1, axis)


def _moving_mean(x, window, axis=-1, *, nan_policy="raise"):
    ((size, axis),), dtype = _sizes(x, window, axis, nan_policy), _real(x)
    x, sums = _precise(x, dtype), partial(_window_sums, size=size, axis=axis)
    count = sums(~np.isnan(x))
    value = sums(np.where(np.isfinite(x), x, 0)) / count
    for special in (np.inf, -np.inf) if nan_policy == "omit" else (np.inf, -np.inf, np.nan):
        found = np.isnan(x) if np.isnan(special) else x == special
        if found.any():
            value = value + np.where(sums(found), special, 0)
    return Expected(value, dtype, _bound(dtype) * sums(_magnitudes(x)) / count)


def _saturating(sign, a, b):
    """In integers wide enough to be exact: Python's own, for 64-bit operands."""
    dtype = (b if isinstance(a, int) else a).dtype.newbyteorder("=")
    wide, limits = object if dtype.itemsize == 8 else np.int64, np.iinfo(dtype)
    a, b = np.broadcast_arrays(np.array(a, wide), np.array(b, wide))
    exact = a.ravel() + sign * b.ravel()
    return _exact(exact.clip(limits.min, limits.max).astype(dtype).reshape(a.shape))


REDUCTIONS = {
    "sum": partial(_adding, np.sum),
    "nansum": partial(_adding, np.nansum),
    "mean": partial(_mean, np.sum),
    "nanmean": partial(_mean, np.nansum),
    "var": partial(_variance, np.var, False),
    "std": partial(_variance, np.var, True),
    "nanvar": partial(_variance, np.nanvar, False),
    "nanstd": partial(_variance, np.nanvar, True),
    **{
        name: partial(_numpy, getattr(np, name))
        for name in ("min", "max", "nanmin", "nanmax", "argmin", "argmax", "count_nonzero")
    },
    "minmax": _minmax,
    "nanargmin": partial(_nanarg, np.nanmin),
    "nanargmax": partial(_nanarg, np.nanmax),
    "stats": _stats,
}
WINDOWS = {
    "moving_min": partial(_extremes, [False]),
    "moving_max": partial(_extremes, [True]),
    "opening": partial(_extremes, [False, True]),
    "tophat_baseline": partial(_extremes, [False, True]),
    "closing": partial(_extremes, [True, False]),
    "white_tophat": _white_tophat,
    "moving_mean": _moving_mean,
}
ARITHMETIC = {"saturating_add": partial(_saturating, 1), "saturating_sub": partial(_saturating, -1)}
REFERENCES = {
    **REDUCTIONS,
    **WINDOWS,
    **ARITHMETIC,
    "cumsum": partial(_adding, _scan),
    "bincount": _bincount,
    "histogram": _histogram,
}
