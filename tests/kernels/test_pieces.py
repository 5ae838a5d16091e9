"""Filters on lines that are cut into pieces: down columns, and along rows that fit no tile."""

import numpy as np
import pytest
from scipy import ndimage, signal

import tvmkern as tk

from .harness import check, hostile, sample

LAYOUTS = [
    ((301, 19), 0, "strips"),
    ((2, 1100, 17), 1, "strips"),
    ((5003, 3), 0, "strips"),
    ((3, 5003), 1, "long rows"),
    ((1, 20011), 1, "long rows"),
]


def assert_route(device, regime, function, *args, **options):
    if device.kind != "cpu":
        assert f"[{regime}]" in str(tk.explain(function, *args, device=device, **options))


@pytest.mark.parametrize(("shape", "axis", "regime"), LAYOUTS)
def test_every_count_of_taps_and_every_mode(device, shape, axis, regime):
    x, modes = sample(shape), ["reflect", "nearest", "mirror", "wrap", "constant"]
    for count in (*range(1, 19), 51, 333):
        weights, mode = sample(count, seed=count) / count, modes[count % 5]
        wanted = ndimage.correlate1d(x.astype(float), weights, axis, mode=mode, cval=3)
        found = tk.correlate1d(x, weights, axis, mode=mode, cval=3, device=device)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5)
    assert_route(device, regime, tk.correlate1d, x, weights, axis)


@pytest.mark.smoke
@pytest.mark.parametrize(("shape", "axis", "regime"), LAYOUTS)
def test_fitted_ends(device, shape, axis, regime):
    x = sample(shape)
    for window, order in ((1, 0), (6, 2), (11, 3), (131, 4), (301, 2)):
        wanted = signal.savgol_filter(x.astype(float), window, order, axis=axis)
        found = tk.savgol_filter(x, window, order, axis=axis, device=device)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5)
    assert_route(device, regime, tk.savgol_filter, x, window, order, axis=axis)


def test_very_long_lines_take_one_launch_on_a_gpu(device):
    x = sample((40001, 2))
    for y, axis in ((x, 0), (x.T.copy(), 1), (x[::-1, 0], 0)):
        wanted = signal.savgol_filter(y.astype(float), 9, 2, axis=axis)
        found = tk.savgol_filter(y, 9, 2, axis=axis, device=device)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5)
        if device.kind != "cpu":
            assert tk.explain(tk.savgol_filter, y, 9, 2, axis=axis, device=device).passes == 1


def sharpened(y, w):
    return 2 * y - np.convolve(np.abs(y), w, "same"), y[3]


def two_lengths(y, w):
    return np.correlate(y, w, "valid")[5:] + 1, np.convolve(y[2:], w[1:4], "full")


def joined(y, w):
    narrow, wide = (np.convolve(y, each, "valid") for each in (w[:2], w))
    return np.concatenate([w - w.max(), narrow[40:200], w[:1], wide[9:]])


def read_at_two_places(y, w):
    return np.diff(np.convolve(y, w, "same"))


def twice(y, w):
    return np.convolve(np.convolve(y, w, "same"), w, "valid")


@pytest.mark.parametrize(
    ("function", "dtype", "is_cut"),
    [
        (sharpened, "float32", True),
        pytest.param(two_lengths, "int32", True, marks=pytest.mark.full),
        pytest.param(joined, "float64", True, marks=pytest.mark.full),
        pytest.param(read_at_two_places, "float32", False, marks=pytest.mark.full),
        pytest.param(twice, "int16", False, marks=pytest.mark.full),
    ],
)
def test_users_kernels(device, function, dtype, is_cut):
    kernel = tk.kernel(function)
    for shape, axis, regime in LAYOUTS:
        for count in (4, 21):
            x, w = sample(shape, dtype), sample(count, dtype, seed=1)
            check(device, kernel, x, w, axis=axis)
        if is_cut:
            assert_route(device, regime, kernel, x, w, axis=axis)


def test_what_is_not_finite_spoils_only_the_results_that_read_it(device):
    kernel, w = tk.kernel(sharpened), sample(11, seed=1)
    check(device, kernel, hostile(length=4500), w)
    check(device, kernel, hostile(length=300).T.copy(), w, axis=0)
