"""Mistakes that other libraries have shipped."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal

import tvmkern as tk

from . import data
from .harness import check, is_emulated

pytestmark = pytest.mark.smoke


def test_a_long_float32_mean_does_not_stall(device):
    assert tk.mean(np.ones(2**25, np.float32), device=device) == 1.0


def test_an_int32_sum_does_not_overflow(device):
    assert tk.sum(np.int32([2**31 - 1, 1]), device=device) == 2147483648


@pytest.mark.parametrize("values", [[nan, 1, 2], [1, nan, 2], [1, 2, nan]])
def test_nan_propagates_from_any_place(device, values):
    x = np.float32(values)
    found = [tk.max(x, device=device), tk.min(x, device=device), *tk.minmax(x, device=device)]
    assert np.isnan(found).all()


@pytest.mark.parametrize("function", [tk.argmax, tk.argmin])
def test_the_first_nan_wins(device, function):
    assert function(np.float32([1, nan, 3, nan]), device=device) == 1


def test_nanarg_never_points_at_a_nan(device):
    assert tk.nanargmax(np.float32([nan, -inf]), device=device) == 1
    assert tk.nanargmin(np.float32([nan, inf]), device=device) == 1


def test_an_index_beyond_int32(device):
    if is_emulated(device):
        pytest.skip("a software driver allocates no more than 2 GiB at once")
    x = np.zeros(2**31 + 1, np.uint8)
    x[-1] = 1
    assert tk.argmax(x, device=device) == 2147483648


def test_a_count_beyond_float32(device):
    assert tk.bincount(np.zeros(2**24 + 1, np.uint8), device=device).tolist() == [16777217]


@pytest.mark.parametrize(
    ("policy", "answer"),
    [("propagate", [1, nan, nan, nan, nan, nan, 1]), ("omit", [1, 1, 1, nan, 1, 1, 1])],
)
def test_nan_in_a_window(device, policy, answer):
    x = np.float32([0, 1, nan, nan, nan, 1, 0])
    assert_array_equal(tk.moving_max(x, 3, nan_policy=policy, device=device), answer)


def test_a_peak_survives_its_padding(device):
    found = tk.white_tophat(np.float32([0, 0, 9, nan, nan]), 3, nan_policy="omit", device=device)
    assert_array_equal(found, [0, 0, 9, nan, nan])


def test_the_statistics_of_a_fill_value(device):
    found = tk.stats(np.full(64, 9.96921e36, np.float32), device=device)
    assert (found.mean, found.std) == (np.float32(9.96921e36), 0)


def test_a_sum_over_many_short_stretches(device):
    found = tk.sum(np.ones((10000, 2, 4), np.uint8), axis=(0, 2), device=device)
    assert found.tolist() == [40000, 40000]


def test_a_histogram_wider_than_float16(device):
    counts, _ = tk.histogram(np.float16([-40000, 100, 40000]), 4, device=device)
    assert counts.tolist() == [1, 0, 1, 1]


def test_a_window_longer_than_the_axis(device):
    assert tk.moving_min([3, 1, 2], 5, device=device).tolist() == [1, 1, 1]


def test_a_window_stays_within_its_spectrum(device):
    found = tk.moving_min([[3, 2, 4, 1], [5, 8, 6, 7]], 3, device=device)
    assert found.tolist() == [[2, 2, 1, 1], [5, 5, 6, 6]]


@pytest.mark.parametrize("window", [1, 2, 3, 4, 10, 31, 64, 299, 300, 1000])
def test_an_opening_is_below_its_input_and_idempotent(device, window):
    x = data.noise((4, 300), "float32")
    opened = tk.opening(x, window, device=device)
    assert (opened <= x).all()
    assert_array_equal(tk.opening(opened, window, device=device), opened)


@pytest.mark.parametrize(
    ("function", "dtype", "a", "b", "answer"),
    [
        (tk.saturating_add, "uint64", 2**64 - 1, 1, 2**64 - 1),
        (tk.saturating_add, "int8", -128, -1, -128),
        (tk.saturating_sub, "int32", 2**31 - 2, -1, 2**31 - 1),
        (tk.saturating_sub, "int8", 0, -128, 127),
        (tk.saturating_sub, "uint8", 2, 6, 0),
    ],
)
def test_saturation_at_the_limits(device, function, dtype, a, b, answer):
    for operands in ((np.array([a], dtype), np.array([b], dtype)), (np.array([a], dtype), b)):
        found = function(*operands, device=device)
        assert (found.tolist(), found.dtype) == ([answer], dtype)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("name", ["saturating_add", "saturating_sub"])
def test_saturation_of_every_pair_of_bytes(device, name, dtype):
    values = np.arange(256, dtype=np.uint8).view(dtype)
    check(device, name, values.repeat(256), np.tile(values, 256))
