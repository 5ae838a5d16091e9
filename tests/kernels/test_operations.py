"""tvmkern's operations inside a kernel."""

import inspect

import numpy as np
import pytest
from scipy import ndimage

import tvmkern as tk
from tests.required import required
from tvmkern.operations.operation import OPERATIONS

from .harness import check, check_types, hostile, sample, traced


@pytest.mark.parametrize("name", sorted(set(OPERATIONS) & set(tk.__all__)))
def test_every_operation_can_be_traced(name):
    function, parameters = OPERATIONS[name], inspect.signature(OPERATIONS[name]).parameters
    offered = {"b": 1, "minlength": 256}
    options = required(function) | {key: x for key, x in offered.items() if key in parameters}

    def call(y):
        found = function(y, **options)
        found = found[-1] if isinstance(found, list) else found
        return found.mean if isinstance(found, tk.Stats) else found

    assert traced(tk.kernel(call), sample((2, 9, 3), "uint8"), axis=1).outputs


def test_windows(device):
    @tk.kernel
    def windows(y, window):
        return tk.moving_max(y, window), tk.white_tophat(y, window, axis=0), tk.closing(y[1:], 3)

    def by_scipy(y, window):
        options = {"size": window, "mode": "nearest"}
        closed = ndimage.grey_closing(y[1:], 3, mode="nearest")
        return ndimage.maximum_filter1d(y, **options), ndimage.white_tophat(y, **options), closed

    for shape, axis, window in [((3, 300), 1, 31), ((37, 5), 0, 5), ((2, 2200), 1, 101)]:
        check(device, windows, sample(shape), window, axis=axis, reference=by_scipy)
    with pytest.raises(ValueError, match="nan"):
        windows(np.float32([[1, 2, np.nan]]), 3, device=device)


@pytest.mark.full
def test_statistics(device):
    @tk.kernel
    def summary(y):
        found, (_, odd) = tk.stats(y), tk.channel_stats(y, 2)
        own = found.min, found.std, found.range, found.coefficient_of_variation, found.count
        return *own, odd.mean, odd.count

    for length in (0, 1, 17, 300):
        check(device, summary, sample((3, length)) + 5)


@pytest.mark.full
def test_reductions_scans_and_saturation(device):
    @tk.kernel
    def various(y, w):
        low, high = tk.minmax(y, keepdims=True)
        total = tk.cumsum(y, dtype=np.int8, exclusive=True)
        return low, high, total, tk.saturating_add(y, w), tk.saturating_sub(y.max(), 100)

    check(device, various, hostile("int8"), sample(17, "int8"))


@pytest.mark.full
@pytest.mark.parametrize(
    "name", ["moving_mean", "mor_baseline", "imor_baseline", "rolling_ball_baseline"]
)
@pytest.mark.parametrize("nan_policy", ["raise", "omit"])
def test_a_baseline_is_that_of_the_whole_array(device, name, nan_policy):
    x = sample((60, 4))
    x[50:, 1] = np.nan if nan_policy == "omit" else 0
    found = tk.kernel(lambda y: getattr(tk, name)(y, 9, nan_policy=nan_policy))(
        x, axis=0, device=device
    )
    np.testing.assert_allclose(found, getattr(tk, name)(x, 9, 0, nan_policy=nan_policy), atol=1e-5)


@pytest.mark.parametrize("axis", [-1, pytest.param(0, marks=pytest.mark.full)])
def test_a_histogram_has_numpys_counts_and_edges(device, axis):
    @tk.kernel
    def histograms(y, bins):
        return *np.histogram(y, bins), *np.histogram(y, bins, (-1, 2))

    x = np.round(sample((6, 300)), 1)
    x[0], x[1] = 3, np.linspace(-1, 2, 300)
    for bins in (1, 10, 30):
        exact = 0 if device.kind in ("cpu", "cuda") else None  # other devices divide less exactly
        check(device, histograms, np.moveaxis(x, 1, axis), bins, axis=axis, tolerance=exact)
    with pytest.raises(ValueError, match="inf"):
        histograms(np.float32([[1, np.inf]]), 3, axis=axis, device=device)


@pytest.mark.full
def test_our_histogram_leaves_out_nan_and_may_clamp(device):
    @tk.kernel
    def histograms(y):
        return *tk.histogram(y, 4), tk.histogram(y, 5, (0, 1), clamp=True)[0]

    def by_numpy(y):
        y = y[y == y]
        return *np.histogram(y, 4), np.histogram(y.clip(0, 1), 5, (0, 1))[0]

    x = sample((3, 40))
    x[0], x[1, ::3] = np.nan, np.nan
    check(device, histograms, x, reference=by_numpy)
    check(device, histograms, x[:, :0], reference=by_numpy)


@pytest.mark.full
def test_a_bincount_of_bytes(device):
    counted = tk.kernel(lambda y: np.bincount(y, minlength=256))
    for axis in (0, 1):
        check(device, counted, hostile("uint8"), axis=axis)


def test_a_histograms_dtypes():
    for dtype in ("uint8", "int64", "float16", "float32", "float64"):
        for limits in (None, (0, 4), (np.float64(0), np.float64(4))):
            check_types(
                lambda y, limits: np.histogram(y, 4, limits, True), sample((2, 9), dtype), limits
            )
