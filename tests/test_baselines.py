"""The whole baselines against pybaselines, which shares no code with them."""

from functools import partial

import numpy as np
import pytest

import tvmkern as tk
from tests.conformance.harness import is_emulated

METHODS = {
    "mor": tk.mor_baseline,
    "imor": tk.imor_baseline,
    "rolling_ball": tk.rolling_ball_baseline,
}


def expected(method, x, window, **options):
    fitter = pytest.importorskip("pybaselines").Baseline()
    rows = x.reshape(-1, x.shape[-1]).astype(np.float64)
    found = [getattr(fitter, method)(row, half_window=window // 2, **options)[0] for row in rows]
    return np.reshape(found, x.shape)


def assert_close(found, wanted, x):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5 * float(np.ptp(x)))


def generated(count, n, dtype="float32"):
    random, t = np.random.default_rng(count + n), np.linspace(0, 1, n)
    drift = 50 * random.random((count, 1)) * t + 20 * np.sin(5 * t) + 30
    peaks = 100 * np.exp(-(((t - random.random((count, 1))) / 0.02) ** 2))
    return (drift + peaks + random.random((count, n)) * 5 * random.random((count, 1))).astype(dtype)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["raman_linescan", "ftir_map", "xrd_tio2"])
def test_measured_spectra(device, spectra, name, method):
    x = spectra[name]
    if x.dtype not in device.dtypes:
        x = x.astype(np.float32)
    assert_close(METHODS[method](x, 101, device=device), expected(method, x, 101), x)


@pytest.mark.parametrize("name", ["raman_linescan", "ftir_map"])
def test_tophat_is_pybaselines_exactly(device, spectra, name):
    x = spectra[name]
    np.testing.assert_array_equal(
        tk.tophat_baseline(x, 101, device=device), expected("tophat", x, 101)
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n", "window"), [(300, 31), (300, 4), (40, 51), (9, 31)])
def test_generated_spectra_along_any_axis(device, method, n, window):
    x = generated(6, n)
    wanted = expected(method, x, window)
    assert_close(METHODS[method](x, window, device=device), wanted, x)
    assert_close(METHODS[method](x.T.copy(), window, 0, device=device), wanted.T, x)


@pytest.mark.parametrize(
    ("method", "options"),
    [("mor", {}), ("imor", {"tol": 0}), ("imor", {"tol": 1e-6}), ("rolling_ball", {})],
)
@pytest.mark.parametrize("level", [1000, -1000])
def test_far_from_zero_only_the_result_is_rounded(device, method, options, level):
    x = (level + np.random.default_rng(0).random((3, 400))).astype(np.float32)
    found = METHODS[method](x, 41, device=device, **options)
    error = abs(found - expected(method, x, 41, **options)).max()
    assert error <= 1e-5 * np.ptp(x) + np.spacing(np.float32(1000)) / 2


@pytest.mark.parametrize("smooth_window", [1, 3, 10, 101, 701])
def test_smooth_window(device, smooth_window):
    x = generated(3, 300)
    found = tk.rolling_ball_baseline(x, 31, smooth_window=smooth_window, device=device)
    assert_close(found, expected("rolling_ball", x, 31, smooth_half_window=smooth_window // 2), x)


@pytest.mark.parametrize(
    "options", [{"max_iter": 0}, {"max_iter": 5, "tol": 0}, {"tol": 0.02}, {"tol": 9}]
)
def test_imor_stops_as_pybaselines_does(device, options):
    x = generated(5, 200)
    assert_close(
        tk.imor_baseline(x, 21, device=device, **options), expected("imor", x, 21, **options), x
    )


@pytest.mark.parametrize("method", METHODS)
def test_integers_give_float64_and_halves_stay(device, method):
    function = partial(METHODS[method], device=device)
    x = generated(3, 120, "uint8")
    if "float64" not in device.dtypes:
        with pytest.raises(TypeError, match="float64"):
            function(x, 15)
        return
    found = function(x, 15)
    assert found.dtype == np.float64
    assert_close(found, expected(method, x, 15), x)
    half = function(x.astype(np.float16), 15)
    assert half.dtype == np.float16
    np.testing.assert_allclose(half, found, rtol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_many_slabs_give_what_each_spectrum_gives_alone(device, method):
    function = partial(METHODS[method], device=device)
    if is_emulated(device):
        pytest.skip("too slow on an emulated device")
    few = generated(7, 500)
    x, wanted = np.tile(few, (400, 1)), np.tile(function(few, 21), (400, 1))
    assert_close(function(x.T.copy(), 21, 0), wanted.T, x)
    assert function(x, 21, out=x) is x
    assert_close(x, wanted, few)


@pytest.mark.parametrize("method", ["mor", "rolling_ball"])
def test_many_slabs_into_another_part_of_the_same_array(device, method):
    if is_emulated(device):
        pytest.skip("too slow on an emulated device")
    function, few = METHODS[method], generated(7, 500)
    wanted = np.tile(function(few, 21, device=device), (400, 1))
    both = tk.asarray(np.tile(few, (800, 1)), device)
    function(both[:2800], 21, out=both[2800:])
    assert_close(both[2800:].numpy(), wanted, few)


@pytest.mark.parametrize("method", METHODS)
def test_nan_policies(device, method):
    function = partial(METHODS[method], device=device)
    rows = 4 if is_emulated(device) else 2800
    x = np.tile(generated(4, 500), (rows // 4, 1))
    x[-2, 250] = np.nan
    with pytest.raises(ValueError, match=rf"nan at index \({rows - 2}, 250\)"):
        function(x, 21)
    spoilt = np.isnan(function(x[-3:], 21, nan_policy="propagate"))
    assert spoilt.any(axis=1).tolist() == [False, True, False]
    assert np.isfinite(function(x[-3:], 21, nan_policy="omit")).all()


def test_bad_arguments():
    with pytest.raises(ValueError, match="tol"):
        tk.imor_baseline([1.0], 3, tol=-1)
    with pytest.raises(ValueError, match="smooth_window"):
        tk.rolling_ball_baseline([1.0], 3, smooth_window=0)
    with pytest.raises(ValueError, match="empty"):
        tk.mor_baseline([], 3)
