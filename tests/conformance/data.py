"""Seeded inputs in which a misplaced or dropped element changes the result."""

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "float32", "float64")
NUMBERS = INTEGERS + FLOATS
DTYPES = ("bool", *NUMBERS)


def _generator(shape):
    return np.random.default_rng([7, *shape])


def noise(shape, dtype, seed=0):
    """Integers over their whole range; floats of both signs, with a mean that is not zero."""
    random, dtype = _generator([*shape, seed]), np.dtype(dtype)
    if dtype.kind == "f":
        return np.asarray(random.random(shape) * 4 - 1.75, dtype)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def slices(shape, dtype, axis, nan_share=0.0):
    """Each slice has its extremes twice each, and most often near its end.

    One float slice in five holds a NaN too. With `nan_share`, all do, but none holds only NaN.
    """
    random, dtype = _generator(shape), np.dtype(dtype)
    axes = normalize_axis_tuple(range(len(shape)) if axis is None else axis, len(shape))
    order = [*(each for each in range(len(shape)) if each not in axes), *axes]
    n = math.prod(shape[each] for each in axes)
    x = noise((math.prod(shape) // n, n), dtype)
    rows = np.arange(len(x))

    def places():
        back = np.where(random.random(len(x)) < 0.5, n, min(n, 3))
        return rows, n - 1 - random.integers(back)

    if dtype.kind == "b":
        x[:] = x[:, :1]
        extremes = [~x[:, 0]]
    elif dtype.kind == "f":
        extremes = [-0.0, 3 + rows % 5, -3 - rows % 7]
        x[random.random(x.shape) < nan_share] = np.nan
        x[rows[4::5], places()[1][4::5]] = np.nan
    else:
        limits = np.iinfo(dtype)
        x, extremes = x // 2 + dtype.type(2), [0, limits.max, limits.min]
    for value in extremes * 2:
        x[places()] = value
    return x.reshape([shape[each] for each in order]).transpose(np.argsort(order)).copy()


def walk(shape, dtype, axis=-1):
    """A random walk over the range of the dtype. Unlike noise, its windows differ in extremes."""
    dtype = np.dtype(dtype)
    path = (_generator(shape).random(shape) - 0.5).cumsum(axis)
    path = (path - path.min()) / (np.ptp(path) or 1)
    if dtype.kind == "f":
        return (200 * path - 80).astype(dtype)
    limits = np.iinfo(dtype)
    spread = (path * 0.999 * (float(limits.max) - limits.min) + limits.min).astype(dtype)
    return spread ^ (noise(shape, dtype) & 1)


def with_gaps(x, axis=-1):
    """With a lone NaN, a run of them, and both infinities."""
    x = x.copy()
    lines = np.moveaxis(x, axis, -1)
    first, last = lines[(0,) * (x.ndim - 1)], lines[(-1,) * (x.ndim - 1)]
    n = len(first)
    last[n // 5], last[n // 4] = np.inf, -np.inf
    first[n // 2 : n // 2 + n // 8 + 1] = last[-1] = np.nan
    return x
