"""Awkward lines, and a comparison with NumPy that allows for no rounding."""

import warnings

import numpy as np
import pytest

import tvmkern as tk
from tests.conformance.harness import is_emulated

RARER = ["int8", "uint16", "int32", "int64", "uint64", "float16", "float64"]
DTYPES = ["float32", *(pytest.param(each, marks=pytest.mark.full) for each in RARER)]


def sampled(request, device):
    """Skips an emulated device unless it was asked for by name: a module takes seconds there."""
    if is_emulated(device) and not request.config.getoption("--device"):
        pytest.skip("an emulated device takes a sample")


def lines(count, n, dtype="float32", seed=0):
    """In turn: noise, few values, one value, sorted, the type's limits; for floats, NaN too."""
    rng, is_float = np.random.default_rng([count, n, seed]), np.dtype(dtype).kind == "f"
    if is_float:
        x = (rng.normal(size=(count, n)) * 10.0 ** rng.integers(-3, 4, (count, 1))).astype(dtype)
        ends = [-np.inf, np.finfo(dtype).min / 4, -0.0, 0.0, np.finfo(dtype).max / 4, np.inf]
    else:
        least, greatest = np.iinfo(dtype).min, np.iinfo(dtype).max
        x = rng.integers(least, greatest, (count, n), dtype, endpoint=True)
        ends = [least, least + 1, 0, greatest - 1, greatest]
    x[1::8] = rng.integers(0, 4, x[1::8].shape)
    x[2::8] = x[2::8, :1]
    x[3::8] = np.sort(x[3::8])
    x[4::8] = rng.choice(np.array(ends, dtype), x[4::8].shape)
    if is_float:
        x[5::8] = np.where(rng.random(x[5::8].shape) < 0.3, -np.nan, x[5::8])
        x[6::8, n // 3 :] = np.nan
        x[7::16] = np.nan
    return x


def quietly(function, *args, **options):
    with warnings.catch_warnings(action="ignore"):
        return function(*args, **options)


def assert_same(found, wanted):
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    np.testing.assert_array_equal(found, wanted)


def check(device, name, x, *args, **options):
    found = getattr(tk, name)(x, *args, device=device, **options)
    assert_same(found, quietly(getattr(np, name), x, *args, **options))


def moving_medians(x, window, axis=-1, nan_policy="raise"):
    y, radius = np.moveaxis(x, axis, -1), window // 2
    median = np.nanmedian if nan_policy == "omit" else np.median
    windows = (y[..., max(j - radius, 0) : j + radius + 1] for j in range(y.shape[-1]))
    return np.stack([quietly(median, each, axis=-1) for each in windows], axis % x.ndim)


def check_moving(device, x, window, axis=-1, nan_policy="raise"):
    found = tk.moving_median(x, window, axis, nan_policy=nan_policy, device=device)
    assert_same(found, moving_medians(x, window, axis, nan_policy))
