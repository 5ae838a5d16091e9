"""Moving windows on images and measured spectra, and their policies for NaN."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal
from scipy import ndimage

import tvmkern as tk
from tests.reference import WINDOWS

from . import data
from .harness import check, only_on, put, thinned

IN_SCIPY = [
    (tk.opening, ndimage.grey_opening),
    (tk.closing, ndimage.grey_closing),
    (tk.moving_min, ndimage.grey_erosion),
    (tk.moving_max, ndimage.grey_dilation),
    (tk.white_tophat, ndimage.white_tophat),
]


@pytest.mark.parametrize("picture", ["camera", "coins", "astronaut"])
def test_images_equal_scipy(device, picture):
    image = getattr(pytest.importorskip("skimage.data"), picture)()
    for ours, theirs in thinned(device, IN_SCIPY, 4):
        for window in thinned(device, [(15, 31), (3, 3), (101, 1)], 3):
            wanted = theirs(image, size=(*window, 1)[: image.ndim])
            assert_array_equal(ours(image, window, (0, 1), device=device), wanted, strict=True)


@pytest.mark.parametrize("name", ["moving_max", "opening", "closing", "white_tophat"])
def test_windows_on_several_axes(device, name):
    x = data.noise((9, 12, 40), "float32")
    for window, axis in [((3, 4, 9), (0, 1, 2)), ((7, 3), (-1, 0)), (5, (0, 1)), ((1, 1), (0, 2))]:
        check(device, name, x, window, axis)
    for policy in ("propagate", "omit"):
        check(device, name, data.with_gaps(x), (3, 3), (1, 2), nan_policy=policy)


@pytest.mark.parametrize("name", WINDOWS)
def test_measured_spectra(device, spectra, name):
    for x in spectra.values():
        for window in thinned(device, (101, 10, 301), 3):
            check(device, name, x, window)


def test_every_window_up_to_twice_the_axis(device):
    x = data.walk((2, 70), "float32")
    for window in range(1, 143):
        check(device, "opening", x, window)
        check(device, "moving_mean", x, window)


def test_integers_at_their_limits(device):
    for dtype in thinned(device, data.INTEGERS, 4):
        limits = np.iinfo(dtype)
        x = np.array([limits.min, limits.max], dtype)[[0, 1, 0, 0, 1, 1, 1, 0, 0, 0, 1]]
        for name in ("opening", "closing", "white_tophat"):
            check(device, name, x, 3)


@pytest.mark.parametrize("name", WINDOWS)
@pytest.mark.parametrize("value", [nan, inf, -inf])
def test_the_first_value_that_is_not_finite_is_named(device, name, value):
    x = data.noise((3, 700), "float32")
    x[1, 699], x[2, 0] = value, nan
    for operand, axis in [(x, 1), (x.copy("F"), 1), (x, 0)]:
        with pytest.raises(ValueError, match=rf"{value} at index \(1, 699\)"):
            getattr(tk, name)(put(operand, device), 5, axis)
    with pytest.raises(ValueError, match=f"{value} at index 699"):
        getattr(tk, name)(put(x[1], device), 5)


@pytest.mark.parametrize("window", [1, 31, 1201, 12_001])
def test_a_nan_is_noticed_in_every_regime(device, window):
    for place in (0, 15_000, 29_999):
        x = np.zeros(30_000, np.float32)
        x[place] = nan
        with pytest.raises(ValueError, match=f"index {place};"):
            tk.opening(x, window, device=device)


def test_the_index_is_right_when_out_overwrites_the_input(device):
    x = np.zeros(40, np.float32)
    x[20] = nan
    x = put(x, device)
    with pytest.raises(ValueError, match="index 10;"):
        tk.moving_max(x[::2], 5, out=x[:20])


def test_a_nan_of_either_sign_and_any_payload(device):
    bits = np.uint32([0x7FC00000, 0xFFC00000, 0x7FFFFFFF, 0xFFFFFFFF, 0x7FC00001])
    x = data.noise((5, 40), "float32")
    x[:, 20] = bits.view(np.float32)
    for name in ("moving_min", "moving_max", "opening"):
        for policy in ("propagate", "omit"):
            check(device, name, x, 3, nan_policy=policy)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
def test_narrow_integers_that_share_a_word(device, dtype):
    """Each lane has its own line and ends, and the sign of one must not reach its neighbour."""
    limits, generator = np.iinfo(dtype), np.random.default_rng(0)
    for shape, axis in [((12, 701), 1), ((4, 333, 3), 1), ((300, 64), 0)]:
        x = generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        for window in (3, 11, 31):
            check(device, "closing", x, window, axis)


@pytest.mark.parametrize("name", ["moving_min", "opening", "closing"])
def test_a_box_on_an_image_large_enough_for_bands(device, name, monkeypatch):
    only_on(device, "cpu")
    monkeypatch.setattr("tvmkern.planning.slab_sizes.BYTES_PER_THREAD", 1)
    filters = {
        "moving_min": ndimage.grey_erosion,
        "opening": ndimage.grey_opening,
        "closing": ndimage.grey_closing,
    }
    x = np.random.default_rng(0).random((301, 40, 3), np.float32)
    for image in (x, np.asfortranarray(x), x.transpose(1, 0, 2)):
        found = getattr(tk, name)(image, (5, 7), (0, 1))
        np.testing.assert_array_equal(found, filters[name](image, (5, 7, 1)))
    x[250, 3, 1] = np.inf
    with pytest.raises(ValueError, match=r"\(250, 3, 1\)"):
        getattr(tk, name)(x, (5, 7), (0, 1))
