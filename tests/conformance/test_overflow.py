"""A mean, a deviation or a range that fits its dtype is found, though its sums would not fit."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import tvmkern as tk

from . import data
from .cases import REDUCTIONS
from .harness import check, is_emulated, keeps_subnormals, thinned

REALS = ["float32", "float64"]


def needing(device, dtype):
    if dtype not in device.dtypes:
        pytest.skip(f"no {dtype}")
    return np.finfo(dtype).max


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("name", ["mean", "nanmean", "std", "nanvar", "stats"])
def test_huge_values_in_every_regime(device, name, dtype):
    """Slices take turns: ordinary, huge throughout, with a few fill values, and only large."""
    largest = needing(device, dtype)
    if is_emulated(device) and dtype == "float64" and name != "stats":
        pytest.skip("float32 stands for both on an emulated device")
    for shape, axis, *_ in thinned(device, REDUCTIONS.regimes + REDUCTIONS.long[:5], 3):
        x = data.slices(shape, dtype, axis, 0.2 * name.startswith("nan")) / 16
        kept = x.sum(axis, keepdims=True).shape
        turn = (np.arange(np.prod(kept)).reshape(kept) + 1) % 4
        x *= np.array([1, largest, 1, np.sqrt(largest) / 2**20], dtype)[turn]
        x[(turn == 2) & (data.noise(shape, "uint8") < 9)] = -largest
        check(device, name, x, axis)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("n", [3, 1001, 70_001])
def test_the_largest_number_is_its_own_mean(device, dtype, n):
    largest = needing(device, dtype)
    x = np.full(n, -largest)
    found = tk.stats(x, device=device)
    means = [found.mean, tk.mean(x, device=device), *tk.moving_mean(x, 7, device=device)[:9]]
    assert_allclose(means, -largest, rtol=1e-5)
    assert found.std == tk.var(x, device=device) == 0
    x[::2] = largest
    assert_allclose(tk.std(x[1:], device=device), largest, rtol=1e-5)
    assert tk.var(x, device=device) == inf


@pytest.mark.parametrize(("last", "mean"), [(inf, inf), (-inf, -inf), (nan, nan)])
def test_a_real_infinity_outweighs_an_overflow(device, last, mean):
    x = np.float32([3e38] * 500 + [last])
    found = tk.stats(x, device=device)
    assert_array_equal([tk.mean(x, device=device), found.mean, found.std], [mean, mean, nan])


@pytest.mark.parametrize("policy", ["raise", "propagate", "omit"])
@pytest.mark.parametrize("dtype", REALS)
def test_moving_means_of_huge_values(device, dtype, policy):
    x = data.noise((3, 700), dtype)
    x[1] = (x[1] / 5 + 0.5) * needing(device, dtype)
    x[2, 100] = 1 if policy == "raise" else nan
    for window in (3, 101):
        check(device, "moving_mean", x, window, nan_policy=policy)
    x[2, 5] = inf
    with pytest.raises(ValueError, match=r"inf at index \(2, 5\)"):
        tk.moving_mean(x, 101, device=device)


def test_the_smallest_numbers_keep_their_means(device):
    if not keeps_subnormals(device):
        pytest.skip("this device may flush subnormals")
    x = np.full(300, 3e-45, np.float32)
    assert tk.mean(x, device=device) == tk.stats(x, device=device).mean == x[0]
    assert_array_equal(tk.moving_mean(x, 31, device=device), x)


@pytest.mark.parametrize("method", ["mor", "imor", "rolling_ball"])
def test_the_baseline_of_a_fill_value(device, method):
    x = np.full(200, 9.96921e36, np.float32)
    assert_array_equal(getattr(tk, f"{method}_baseline")(x, 101, device=device), x)


@pytest.mark.parametrize("dtype", ["float16", *REALS])
def test_a_histogram_over_a_range_that_overflows(device, dtype):
    end = needing(device, dtype) // 2**10 * 2**10 if dtype == "float16" else needing(device, dtype)
    x = np.array([-end, -end / 4, -np.finfo(dtype).smallest_normal, 0, end / 4 * 3, end], dtype)
    for limits in (None, (x[0], x[-1])):
        counts, edges = tk.histogram(x, 4, limits, device=device)
        assert (counts.tolist(), edges.dtype) == ([1, 2, 1, 2], dtype)
        assert_allclose(edges, [-end, -end / 2, 0, end / 2, end], rtol=2 * np.finfo(dtype).eps)


def test_edges_that_their_dtype_cannot_hold_are_named(device):
    for bins, limits in ((100, None), (2, (0, 1e5))):
        with pytest.raises(ValueError, match=r"distinct edges.*float16; use fewer bins"):
            tk.histogram(np.float16([1000, 1001]), bins, limits, device=device)
