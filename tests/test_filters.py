"""The filters against SciPy's float64 results."""

import numpy as np
import pytest
from scipy import ndimage, signal

import tvmkern as tk
from tests.conformance.harness import is_emulated
from tvmkern.language.definition import Definition

MODES = ["reflect", "nearest", "mirror", "wrap", "constant"]
PEERS = {
    "correlate1d": ndimage.correlate1d,
    "gaussian_filter1d": ndimage.gaussian_filter1d,
    "savgol_filter": signal.savgol_filter,
}
CALLS = {"correlate1d": ([1, -2, 0.5, 3],), "gaussian_filter1d": (2.5,), "savgol_filter": (9, 3)}


@pytest.fixture(autouse=True)
def only_a_sample_is_emulated(request):
    """Unless the device was asked for by name, since each module takes seconds to load there."""
    if "device" in request.fixturenames and not request.config.getoption("--device"):
        is_sampled = request.function.__name__.endswith(("_axis", "_tile"))
        if is_emulated(request.getfixturevalue("device")) and not is_sampled:
            pytest.skip("an emulated device takes a sample")


def sample(shape, dtype="float32"):
    return (np.random.default_rng(np.prod(shape)).random(shape) * 100).astype(dtype)


def check(device, name, x, *args, **options):
    found = getattr(tk, name)(x, *args, device=device, **options)
    wanted = PEERS[name](x.astype(np.float64), *args, **options)
    assert found.dtype == (x.dtype if x.dtype.kind == "f" else np.float64)
    share = {2: 4e-3, 4: 1e-5, 8: 1e-9}[found.itemsize]
    largest = float(np.abs(x[np.isfinite(x)]).max())
    np.testing.assert_allclose(found, wanted, rtol=0, atol=share * largest)
    assert found.shape == x.shape


@pytest.mark.parametrize("name", CALLS)
def test_measured_spectra(device, spectra, name):
    for x in spectra.values():
        check(device, name, x.astype(np.float32), *CALLS[name])


@pytest.mark.parametrize("mode", MODES)
def test_weights_of_any_length_in_every_mode(device, mode):
    for n in (1, 2, 3, 20, 131):
        for count in (1, 2, 3, 8, 11, 64):
            weights = np.random.default_rng(count).normal(size=count) / count
            check(device, "correlate1d", sample((5, n)), weights, mode=mode, cval=-7.5)


def test_rows_that_just_fill_a_gpus_tile(device):
    """With each mixture of the groups in which it takes the taps."""
    for padded in (288, 289, 1056, 1057):
        for count in (*range(1, 18), 51, 201):
            x, weights = sample((5, padded - count + 1)), np.sin(np.arange(1, count + 1)) / count
            check(device, "correlate1d", x, weights, mode="mirror")
        check(device, "savgol_filter", sample((5, padded)), 35, 3)


@pytest.mark.parametrize("mode", MODES)
def test_gaussians_and_their_derivatives(device, mode):
    for sigma, truncate in [(0.1, 4), (1, 4), (3.3, 2.5), (40, 4), (2, 0)]:
        for order in range(5 if sigma >= 1 else 1):
            options = {"order": order, "mode": mode, "truncate": truncate, "cval": 3}
            check(device, "gaussian_filter1d", sample((3, 70)), sigma, **options)


@pytest.mark.parametrize("mode", ["interp", *MODES[1:]])
def test_savitzky_golay_windows_and_derivatives(device, mode):
    for length, order in [(1, 0), (2, 1), (5, 0), (5, 4), (6, 2), (11, 3), (40, 5), (41, 4)]:
        for n in (length, 67) if mode == "interp" else (3, 67):
            for deriv, delta in [(0, 1.0), (1, -0.5), (2, 2.0), (6, 1.0)]:
                x = sample((5, n))
                check(device, "savgol_filter", x, length, order, deriv, delta, mode=mode, cval=2)


def test_a_polynomial_of_high_order_passes_a_long_window_unchanged(device):
    x = np.polynomial.chebyshev.chebval(np.linspace(-1, 1, 900), [0] * 12 + [1]).astype("float32")
    np.testing.assert_allclose(tk.savgol_filter(x, 301, 12, device=device), x, atol=1e-5)


@pytest.mark.parametrize("name", CALLS)
def test_an_image_along_each_axis(device, name):
    image = pytest.importorskip("skimage.data").astronaut()[100:170, 200:290].astype(np.float32)
    for axis in (0, 1):
        check(device, name, image, *CALLS[name], axis=axis)
    check(device, name, image[::-2, :, 1].T, *CALLS[name])


@pytest.mark.parametrize("name", CALLS)
def test_many_columns_and_long_rows_in_pieces(device, name):
    x = sample((2, 330, 141))
    check(device, name, x, *CALLS[name], axis=1)
    check(device, name, x[0, ::-1, ::2], *CALLS[name], axis=0, mode="wrap")
    if device.kind == "cpu":
        check(device, name, x.ravel(), *CALLS[name])


@pytest.mark.full
@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "float64"])
def test_integers_give_float64_and_floats_their_own_dtype(device, dtype):
    if not {dtype, "float64"} <= {*map(str, device.dtypes)}:
        pytest.skip("the device lacks the dtype")
    for name, args in CALLS.items():
        check(device, name, sample((4, 50), dtype), *args)


def test_a_nan_spoils_only_the_results_that_read_it(device):
    x = sample((4, 60))
    x[0, 0], x[1, 30], x[2, -2] = np.nan, np.nan, np.nan
    for mode in MODES:
        check(device, "correlate1d", x, [1, 0, 2, -1], mode=mode)
    check(device, "gaussian_filter1d", x, 1.0, mode="constant", cval=np.nan)
    found = tk.savgol_filter(x, 7, 2, device=device)
    spoiled = [[*np.flatnonzero(np.isnan(line))] for line in found]
    assert spoiled == [[0, 1, 2, 3], [*range(27, 34)], [*range(55, 60)], []]


@pytest.mark.full
def test_long_lines_and_long_filters(device):
    for name, args in CALLS.items():
        check(device, name, sample((2, 70_001)), *args)
    check(device, "gaussian_filter1d", np.full(50, 0.7, np.float32), 900.0)


@pytest.mark.parametrize("name", CALLS)
def test_no_lines_give_no_results(device, name):
    for shape in ((0, 20), (3, 0)):
        x = np.zeros(shape, np.float32)
        assert getattr(tk, name)(x, *CALLS[name], mode="wrap", device=device).shape == shape


def test_weights_that_are_on_the_device(device):
    x = sample((3, 40))
    on_device, weights = tk.asarray(x, device), tk.asarray(np.float32([1, 2, 4]), device)
    for _ in range(2):
        found = tk.correlate1d(on_device, weights).numpy()
        np.testing.assert_allclose(found, ndimage.correlate1d(x, [1, 2, 4]), rtol=1e-6)


def test_a_plan_is_kept_by_the_values_of_the_weights(monkeypatch):
    x, weights, traces, trace = sample((3, 41)), np.array([0.0, 1, 0]), [], Definition.trace
    monkeypatch.setattr(Definition, "trace", lambda *args: traces.append(1) or trace(*args))
    for _ in range(3):
        np.testing.assert_array_equal(tk.correlate1d(x, weights.copy()), x)
    assert len(traces) == 1
    weights[1] = 2
    np.testing.assert_array_equal(tk.correlate1d(x, weights), 2 * x)


def test_new_options_compile_nothing():
    x = sample((3, 40))
    plans = [
        tk.explain(tk.correlate1d, x, [1]),
        tk.explain(tk.correlate1d, x[:2, :30], np.ones(20), mode="constant", cval=1),
        tk.explain(tk.gaussian_filter1d, x, 3, order=2, mode="wrap"),
        tk.explain(tk.savgol_filter, x, 5, 2, mode="mirror"),
    ]
    assert len({str(plan.module) for plan in plans}) == 1


@pytest.mark.full
def test_inside_a_kernel(device):
    @tk.kernel
    def smoothed(y, weights, sigma, window):
        slope = tk.savgol_filter(y, window, 2, deriv=1)
        return tk.correlate1d(slope, weights, mode="wrap") + tk.gaussian_filter1d(y, sigma)

    x, weights = sample((60, 5)), sample((4, 5)) / 100
    for sigma, window in [(1.5, 7), (4.0, 12)]:
        slopes = signal.savgol_filter(x.T.astype(float), window, 2, deriv=1)
        wanted = [*map(lambda y, w: ndimage.correlate1d(y, w, mode="wrap"), slopes, weights.T)]
        wanted += ndimage.gaussian_filter1d(x.T.astype(float), sigma)
        found = smoothed(x, weights, sigma, window, axis=0, device=device)
        np.testing.assert_allclose(found.T, wanted, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "args", "options", "error", "culprit"),
    [
        ("correlate1d", ([],), {}, ValueError, "weights"),
        ("correlate1d", ([[1, 2]],), {}, ValueError, "weights"),
        ("correlate1d", ([1j],), {}, TypeError, "weights"),
        ("correlate1d", (None,), {}, TypeError, "weights"),
        ("correlate1d", ([1],), {"mode": "interp"}, ValueError, "mode"),
        ("correlate1d", ([1],), {"cval": "0"}, TypeError, "cval"),
        ("gaussian_filter1d", (0,), {}, ValueError, "sigma"),
        ("gaussian_filter1d", (np.nan,), {}, ValueError, "sigma"),
        ("gaussian_filter1d", (1,), {"order": -1}, ValueError, "order"),
        ("gaussian_filter1d", (1,), {"truncate": -1}, ValueError, "truncate"),
        ("savgol_filter", (0, 0), {}, ValueError, "window_length"),
        ("savgol_filter", (5.0, 2), {}, TypeError, "window_length"),
        ("savgol_filter", (11, 2), {}, ValueError, "window_length"),
        ("savgol_filter", (5, 5), {}, ValueError, "polyorder"),
        ("savgol_filter", (5, 2, -1), {}, ValueError, "deriv"),
        ("savgol_filter", (5, 2, 1, 0), {}, ValueError, "delta"),
    ],
)
def test_a_bad_argument_is_named(name, args, options, error, culprit):
    with pytest.raises(error, match=f"^{culprit} "):
        getattr(tk, name)(sample(10), *args, **options)
