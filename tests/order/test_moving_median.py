import bottleneck
import numpy as np
import pytest
import skimage.data
from scipy import ndimage

import tvmkern as tk
from tests.conformance.harness import is_emulated
from tests.conformance.test_bounds import against_a_guard_page

from .support import DTYPES, assert_same, check_moving, lines, moving_medians, sampled


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_window_along_rows_and_columns(request, device, dtype):
    if dtype != "float32":
        sampled(request, device)
    windows = (1, 3, 4, 7, 11, 13, 31, 33, 48, 501) if dtype == "float32" else (5, 9, 41)
    for count, n in [(9, 1), (9, 2), (19, 6), (17, 70)]:
        x = lines(count, n, dtype)
        for window in windows:
            for nan_policy in ("propagate", "omit"):
                check_moving(device, x, window, 1, nan_policy)
                check_moving(device, x.T.copy(), window, 0, nan_policy)


@pytest.mark.parametrize("window", [3, 5, 9, 31, 301])
def test_long_lines_are_cut_without_a_seam(device, window):
    for shape, axis in [((40_003,), 0), ((2, 5003, 3), 1)]:
        x = np.random.default_rng(window).integers(-99, 99, shape).astype(np.float32)
        found = np.moveaxis(tk.moving_median(x, window, axis, device=device), axis, 0)
        padded = np.pad(np.moveaxis(x, axis, 0), [(0, window // 2), *[(0, 0)] * (x.ndim - 1)])
        padded[x.shape[axis] :] = np.nan
        assert_same(found, bottleneck.move_median(padded, window, 1, 0)[window // 2 :])


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_windows_along_rows_that_pass_through_shared_memory(request, device, dtype):
    if dtype != "float32":
        sampled(request, device)
    for count, n in [(1, 128), (29, 131), (3, 3067), (67, 64), (70, 97)]:
        x = lines(count, n, dtype)
        for window in (1, 3, 5, 11, 31):
            for nan_policy in ("propagate", "omit"):
                check_moving(device, x, window, 1, nan_policy)


def test_measured_spectra_and_an_image(device, spectra):
    image = skimage.data.camera()[::4].astype(np.float32)
    for x in (image, *(each.astype(np.float32) for each in spectra.values())):
        wanted = ndimage.median_filter(x, (*[1] * (x.ndim - 1), 15))
        assert_same(tk.moving_median(x, 15, device=device)[..., 7:-7], wanted[..., 7:-7])


@pytest.mark.parametrize("window", [3, 9, 41])
def test_padding_is_omitted_and_refused(device, window):
    x = np.random.default_rng(0).random((3, 90), np.float32)
    padded = np.pad(x, [(0, 0), (4, 30)], constant_values=np.nan)
    found = tk.moving_median(padded, window, nan_policy="omit", device=device)
    assert_same(found[:, 4:-30], moving_medians(x, window))
    for index in [(0, 0), (1, 47), (2, 89)]:
        spoilt = x.copy()
        spoilt[index] = np.inf
        with pytest.raises(ValueError, match=rf"inf at index \({index[0]}, {index[1]}\)"):
            tk.moving_median(spoilt, window, device=device)


def test_a_window_of_thousands(device):
    x = np.random.default_rng(0).random(3000, np.float32)
    if not is_emulated(device):
        return check_moving(device, x, 2001)
    with pytest.raises(tk.DeviceError, match="65,535 steps, too few for moving_median"):
        tk.moving_median(x, 2001, device=device)
    check_moving(device, x[:1000], 801)


def test_between_guard_pages_and_in_place():
    for shape, axis in [((3, 7), 1), ((67,), 0), ((5, 37), 0), ((3, 21, 3), 1)]:
        x = np.random.default_rng(0).random(shape, np.float32)
        for window in (5, 9):
            for at_end in (False, True):
                given, out = (against_a_guard_page(x, at_end) for _ in range(2))
                wanted = moving_medians(x, window, axis)
                assert_same(tk.moving_median(given, window, axis, out=out), wanted)
                assert_same(tk.moving_median(given, window, axis, out=given), wanted)


def test_the_mean_of_two_large_numbers_is_finite():
    x = np.float32([3e38, 3.2e38])
    assert_same(tk.moving_median(x, 3), np.float32([x.astype(float).mean()] * 2))
