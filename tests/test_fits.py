"""The fitted baselines against pybaselines, which shares no code with them."""

from functools import partial

import mpmath
import numpy as np
import pytest

import tvmkern as tk
from tests.test_baselines import generated
from tests.test_filters import only_a_sample_is_emulated  # noqa: F401

pybaselines = pytest.importorskip("pybaselines")
pytestmark = pytest.mark.filterwarnings("ignore::pybaselines.utils.ParameterWarning")

REWEIGHTED = ["asls", "arpls", "airpls"]
WEIGHTED = ["whittaker", *REWEIGHTED, "modpoly"]
METHODS = [*WEIGHTED, "snip"]
REQUIRED = {"whittaker": {"lam": 1e3}, "snip": {"window": 21}}


def ours(device, method, x, **options):
    is_narrow = method in ("snip", "modpoly") and x.dtype.kind == "f" and x.itemsize < 8
    if device and not is_narrow and "float64" not in device.dtypes:
        pytest.skip("the device has no float64")
    function = getattr(tk, "whittaker_smooth" if method == "whittaker" else f"{method}_baseline")
    return function(x, **REQUIRED.get(method, {}) | options, device=device)


def expected(method, x, x_data=None, **options):
    options = REQUIRED.get(method, {}) | options
    if method == "snip":
        options["max_half_window"] = options.pop("window") // 2
    rows = x.reshape(-1, x.shape[-1]).astype(np.float64)
    if method == "whittaker":
        found = [pybaselines.utils.whittaker_smooth(row, **options) for row in rows]
    else:
        found = [getattr(pybaselines.Baseline(x_data), method)(row, **options)[0] for row in rows]
    return np.reshape(found, x.shape)


def assert_close(found, wanted, x):
    """To 1e-5 of each spectrum's range, plus the result's rounding."""
    span = np.ptp(x.astype(np.float64), axis=-1, keepdims=True)
    allowed = 1e-5 * span + np.spacing(np.abs(wanted).astype(found.dtype))
    assert found.shape == wanted.shape
    assert np.max(np.abs(found - wanted) / allowed) <= 1


def check(device, method, x, **options):
    found = ours(device, method, x, **options)
    assert found.dtype == (x.dtype if x.dtype.kind == "f" else np.float64)
    assert_close(found, expected(method, x, **options), x)


@pytest.mark.parametrize("method", METHODS)
def test_measured_spectra(device, spectra, method):
    for x in spectra.values():
        check(device, method, x.astype(np.float32))


@pytest.mark.parametrize("method", ["asls", "modpoly", "snip"])
def test_along_any_axis(device, method):
    x = generated(6, 150)
    wanted = expected(method, x)
    assert_close(ours(device, method, x[::-1])[::-1], wanted, x)
    assert_close(ours(device, method, x.T.copy(), axis=0).T, wanted, x)


@pytest.mark.parametrize("method", [*REWEIGHTED, "modpoly"])
def test_each_spectrum_stops_as_it_would_alone(device, method):
    x = generated(11, 200)
    for options in [{"max_iter": 0}, {"max_iter": 1}, {"tol": 0.1}, {"tol": 0, "max_iter": 7}]:
        if (method, options) == ("modpoly", {"max_iter": 0}):  # pybaselines fails; it is one fit
            t = np.arange(200)
            wanted = np.array([np.polynomial.Polynomial.fit(t, y, 2)(t) for y in x])
            assert_close(ours(device, method, x, **options), wanted, x)
        else:
            check(device, method, x, **options)


@pytest.mark.parametrize("method", ["whittaker", *REWEIGHTED])
def test_any_stiffness(device, method):
    for lam in (0.5, 100, 1e7):
        check(device, method, generated(3, 400), lam=lam, **{"p": 0.2} if method == "asls" else {})


@pytest.mark.parametrize("method", ["arpls", "airpls"])
def test_reweighting_ends_when_few_points_lie_below(device, method):
    check(device, method, np.float32([[5, 5, 0, 5, 5], [4, 6, -9, 7, 3]]), tol=0)


@pytest.mark.parametrize("method", METHODS)
def test_negative_distant_and_huge_spectra(device, method):
    x = generated(3, 120)
    for each in (-x, x - 60, x + 1e4, x * 1e30):
        if method in ("snip", "modpoly") or each.min() < 1e4 or each.max() > 1e5:
            check(device, method, each)
        else:  # at this level pybaselines' own solve is too inexact for the default lam
            check(device, method, each, lam=1e3)


@pytest.mark.parametrize("method", METHODS)
def test_short_and_constant_lines(device, method):
    for x in (np.float32([[3], [-1]]), np.float32([[3, 7], [0, -2]])):
        np.testing.assert_allclose(ours(device, method, x, axis=1), x, atol=1e-6)
    for n in (3, 4, 5):
        check(device, method, generated(3, n))
    flat = np.repeat(np.float32([[0], [0.1], [-7e8]]), 90, axis=1)
    np.testing.assert_allclose(ours(device, method, flat), flat, rtol=1e-6)


@pytest.mark.full
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float64"])
def test_integers_give_float64_and_floats_their_own_dtype(device, dtype):
    if dtype not in device.dtypes:
        pytest.skip("the device lacks the dtype")
    for method in ("snip", "modpoly", "asls"):
        check(device, method, generated(3, 100, dtype))


@pytest.mark.full
@pytest.mark.parametrize("method", ["asls", "snip", "modpoly"])
def test_lines_too_long_for_one_kernel(device, method):
    if device.kind not in ("cpu", "cuda"):
        pytest.skip("other devices may limit the steps of a loop")
    check(device, method, generated(2, 40_000))


# NaN


@pytest.mark.parametrize("method", METHODS)
def test_nan_is_refused_or_spoils_its_own_spectrum(device, method):
    x = generated(3, 80)
    clean = ours(device, method, x)
    for value in (np.nan, np.inf):
        x[1, 70] = value
        with pytest.raises(ValueError, match=rf"{value} at index \(1, 70\)"):
            ours(device, method, x)
        found = ours(device, method, x, nan_policy="propagate")
        assert not np.isfinite(found[1]).any()
        np.testing.assert_array_equal(found[::2], clean[::2])


@pytest.mark.parametrize("method", WEIGHTED)
def test_padding_that_is_omitted_changes_nothing(device, method):
    x = generated(4, 150)
    for before, after in [(0, 1), (30, 0), (7, 600)]:
        padded = np.pad(x, [(0, 0), (before, after)], constant_values=np.nan)
        found = ours(device, method, padded, nan_policy="omit")
        assert np.isfinite(found).all()
        assert_close(found[:, before : before + 150], expected(method, x), x)


@pytest.mark.parametrize("method", WEIGHTED)
def test_lines_of_hardly_anything_but_nan(device, method):
    x = np.full((3, 40), np.nan, np.float32)
    x[1, 5], x[2, 10], x[2, 20] = 3, 1, 2
    found = ours(device, method, x, nan_policy="omit")
    assert np.isnan(found[0]).all()
    np.testing.assert_allclose(found[1:], [np.full(40, 3), np.arange(40) / 10], atol=1e-5)


def test_a_baseline_runs_through_a_gap(device):
    x = generated(1, 200)[0]
    counts, t = (np.arange(200) // 25 != 3), np.arange(200.0)
    holed = np.where(counts, x, np.nan)

    found = ours(device, "modpoly", holed, nan_policy="omit")
    fit = np.polynomial.Polynomial.fit(t[counts], expected("modpoly", x[counts], t[counts]), 2)
    assert_close(found, fit(t), x)

    weights = counts * 1.0
    for _ in range(4):
        wanted = expected("whittaker", x, lam=1e6, weights=weights)
        weights = np.where(x > wanted, 0.01, 0.99) * counts
    assert_close(ours(device, "asls", holed, nan_policy="omit", max_iter=3, tol=0), wanted, x)


# Each method's own options


def test_weights_for_all_spectra_or_for_each(device):
    x, weights = generated(5, 90), np.random.default_rng(0).random((5, 90))
    weights[:, 30:50] = 0
    smooth = partial(ours, device, "whittaker")
    each = np.array([expected("whittaker", y, weights=w) for y, w in zip(x, weights, strict=True)])
    assert_close(smooth(x, weights=weights), each, x)
    assert_close(smooth(x.T, weights=weights.T, axis=0).T, each, x)
    for line in weights[:2]:
        wanted = expected("whittaker", x, weights=line)
        assert_close(smooth(x.T, weights=line.tolist(), axis=0).T, wanted, x)
        on_device = tk.asarray(x, device)
        for given in (line, tk.asarray(line, device)):
            for _ in range(2):  # the second call finds a plan
                found = tk.whittaker_smooth(on_device, 1e3, weights=given)
                assert_close(found.numpy(), wanted, x)
    weights[2, 7] = np.nan
    with pytest.raises(ValueError, match=r"nan at index \(2, 7\)"):
        smooth(x, weights=weights)


def exactly_smoothed(y, weights, lam):
    """By Gaussian elimination within the band, in 120 digits."""
    n, penalty = len(y), np.diff(np.eye(len(y)), 2, axis=0)
    with mpmath.workdps(120):
        lam, weights = mpmath.mpf(lam), np.array([*map(mpmath.mpf, weights)])
        matrix, z = (penalty.T @ penalty).astype(object), weights * y
        for i in range(n):
            matrix[i, max(i - 2, 0) : i + 3] *= lam
            matrix[i, i] += weights[i]
        for i in range(n):
            for row in range(i + 1, min(i + 3, n)):
                factor = matrix[row, i] / matrix[i, i]
                matrix[row, i : i + 3] -= matrix[i, i : i + 3] * factor
                z[row] -= factor * z[i]
        for i in reversed(range(n)):
            z[i] = (z[i] - sum(matrix[i, i + 1 : i + 3] * z[i + 1 : i + 3])) / matrix[i, i]
    return z.astype(np.float64)


@pytest.mark.parametrize("n", [7, 67, 301, 1301])
def test_weights_and_penalties_of_any_size(device, n):
    """A GPU solves stretches of a line apart, and joins them."""
    random, x = np.random.default_rng(n), generated(4, n, "float64")
    weights = np.ones((4, n))
    weights[1] = 10 ** random.uniform(-3, 22, n)
    weights[2] = np.where(random.random(n) < 0.1, 1e20, 1e-2)
    weights[3, 2:-2] = 0
    for lam in (1e-9, 1e4, 1e15):
        wanted = np.array([exactly_smoothed(*each, lam) for each in zip(x, weights, strict=True)])
        found = ours(device, "whittaker", x, lam=lam, weights=weights)
        np.testing.assert_allclose(found, wanted, 0, 1e-8 * np.abs(wanted).max())


def test_one_weight_anywhere_gives_a_constant(device):
    x = generated(1, 150, "float64")[0]
    found = ours(device, "whittaker", np.tile(x, (150, 1)), weights=np.eye(150) * 0.3)
    np.testing.assert_allclose(found, np.tile(x[:, None], 150), 1e-9)


@pytest.mark.parametrize("decreasing", [False, True])
def test_snip_with_any_window(device, decreasing):
    for n, window in [(200, 2), (200, 3), (200, 4), (200, 81), (30, 29), (30, 31), (31, 999)]:
        check(device, "snip", generated(5, n), window=window, decreasing=decreasing)
    x = generated(2, 20)
    assert_close(ours(device, "snip", x, window=1, decreasing=decreasing), x, x)


@pytest.mark.parametrize(
    "order", [0, 1, *(pytest.param(each, marks=pytest.mark.full) for each in (3, 5, 8))]
)
def test_a_polynomial_of_any_order_over_any_places(device, order):
    x, random = generated(4, 160), np.random.default_rng(order)
    rising = 1e9 + np.cumsum(random.random(160))
    for x_data in (None, rising, rising[::-1], random.permutation(160)):
        check(device, "modpoly", x, poly_order=order, x_data=x_data)
    tied = np.arange(160) // 80  # two places determine no more than a straight line
    found = ours(device, "modpoly", x, poly_order=order, x_data=tied)
    assert_close(found, expected("modpoly", x, tied, poly_order=min(order, 1)), x)


# In a user's kernel


@tk.kernel
def asls(y, lam, p):
    def step(state):
        _, w = state
        z = tk.whittaker_smooth(y, lam, weights=w)
        new = np.where(y > z, p, 1 - p)
        return (z, new), np.linalg.norm(new - w) < 1e-3 * np.linalg.norm(w)

    return tk.iterate(step, (y, np.ones_like(y)), 51)[0]


def test_a_user_can_write_asls(device):
    if "float64" not in device.dtypes:
        pytest.skip("the device has no float64")
    x = generated(9, 200, "float64")
    wanted = expected("asls", x, lam=1e4, p=0.05)
    assert_close(asls(x, 1e4, 0.05, device=device), wanted, x)
    assert_close(asls.__wrapped__(x[0], 1e4, 0.05), wanted[0], x[0])


@pytest.mark.full
@pytest.mark.parametrize("method", ["arpls", "snip", "modpoly"])
def test_inside_a_kernel(device, method):
    if "float64" not in device.dtypes:
        pytest.skip("the device has no float64")

    @tk.kernel
    def baseline(y, shift):
        return ours(None, method, y, **{"x_data": shift} if method == "modpoly" else {})

    x, shift = generated(5, 120), np.linspace(40, 10, 120) ** 2
    wanted = expected(method, x, shift if method == "modpoly" else None)
    assert_close(baseline(x.T, shift, axis=0, device=device).T, wanted, x)


@pytest.mark.parametrize(
    ("method", "options", "error"),
    [
        ("whittaker", {"lam": 0}, ValueError),
        ("whittaker", {"weights": np.ones(9)}, ValueError),
        ("whittaker", {"weights": np.ones((3, 10))}, ValueError),
        ("whittaker", {"weights": 1}, ValueError),
        ("asls", {"lam": np.inf}, ValueError),
        ("asls", {"p": 1}, ValueError),
        ("arpls", {"tol": -1}, ValueError),
        ("arpls", {"nan_policy": "skip"}, ValueError),
        ("airpls", {"max_iter": 2.0}, TypeError),
        ("snip", {"window": 0}, ValueError),
        ("snip", {"nan_policy": "omit"}, ValueError),
        ("snip", {"decreasing": "no"}, TypeError),
        ("modpoly", {"poly_order": -1}, ValueError),
        ("modpoly", {"x_data": range(9)}, ValueError),
        ("modpoly", {"x_data": [np.nan] * 10}, ValueError),
    ],
)
def test_a_bad_argument_is_named(method, options, error):
    with pytest.raises(error, match=f"^{next(iter(options))} "):
        ours(None, method, generated(2, 10), **options)


@pytest.mark.parametrize("method", METHODS)
def test_empty_input_is_refused(method):
    with pytest.raises(ValueError, match="empty"):
        ours(None, method, np.zeros((2, 0)))
