"""Precision across chunks, laziness, errors and threads."""

import inspect
import pickle
import threading

import dask
import dask.array as da
import ml_dtypes
import numpy as np
import pytest

import tvmkern as tk
from tests.required import required
from tvmkern.operations.operation import OPERATIONS
from tvmkern.runtime import loading
from tvmkern.runtime.cpu import threads

from .chunkings import check, computed


def refuse(block):
    raise AssertionError("a chunk was computed")


def unreadable(dtype="float32"):
    return da.zeros((6, 10), chunks=(4, 3)).map_blocks(refuse, meta=np.empty((0, 0), dtype))


@pytest.mark.parametrize("name", [name for name in OPERATIONS if not name.startswith("_")])
def test_a_call_reads_nothing_loads_no_module_and_pickles(name, monkeypatch):
    monkeypatch.delattr(loading, "find")
    parameters = inspect.signature(OPERATIONS[name]).parameters
    extra = required(OPERATIONS[name]) | ({"b": 3} if "b" in parameters else {})
    # No device is needed where the graph is built.
    result = OPERATIONS[name](unreadable("uint8"), **extra, device="cuda:7")
    arrays, _ = dask.base.unpack_collections(result)
    assert arrays
    for each in arrays:
        assert isinstance(each, da.Array)
        assert pickle.loads(pickle.dumps(each)).name == each.name


def test_whole_spectra_do_not_make_larger_chunks():
    x = da.ones((10**8, 4096), dtype="float32", chunks=(10**7, 512))
    lazy = tk.imor_baseline(x, 101)
    (layer,) = (each for name, each in lazy.dask.layers.items() if name.startswith("imor"))
    assert lazy.chunks == x.chunks
    assert len(layer) >= x.npartitions


@pytest.mark.parametrize(("dtype", "offset"), [("float32", 1e6), ("float64", 1e14)])
@pytest.mark.parametrize("name", ["var", "nanstd", "stats"])
def test_spread_far_from_zero(name, dtype, offset):
    x = (np.random.default_rng(0).normal(size=300) + offset).astype(dtype)
    check(name, [x], [da.from_array(x, 7)])


def test_the_carry_of_a_scan_loses_nothing():
    x = np.float64([1, *[2.0**-53] * 400])
    assert computed(tk.cumsum(da.from_array(x, 1)))[-1] == 1 + 400 * 2.0**-53


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_accumulates_in_more(dtype):
    x = da.from_array(np.array([2048, *[1] * 32], dtype), 1)
    found = computed((tk.sum(x), tk.cumsum(x)[-1], tk.mean(x), tk.std(x)))
    exact = np.float64([2048, *[1] * 32])
    assert list(found) == list(np.array([2080, 2080, exact.mean(), exact.std()], dtype))


def test_partial_sums_may_exceed_half_precision():
    x = np.float16([6e4, 6e4, -6e4, -5e4])
    check("sum", [x], [da.from_array(x, 2)])


def test_large_integers_stay_exact():
    x = np.uint64([2**64 - 2, 2**64 - 1, 2**64 - 1, 3])
    for name in ("sum", "cumsum", "argmax"):
        check(name, [x], [da.from_array(x, 1)])


@pytest.mark.parametrize("name", ["opening", "imor_baseline"])
def test_a_bad_value_is_named_by_its_index_in_the_whole_array(name):
    x = np.ones((6, 40), np.float32)
    x[4, 31] = -np.inf
    with pytest.raises(ValueError, match=r"-inf at index \(4, 31\)") as raised:
        computed(getattr(tk, name)(da.from_array(x, (2, 10)), 5))
    assert raised.value.__context__ is None


def test_a_histogram_of_nothing_but_nan_is_that_of_nothing():
    found = computed(tk.histogram(da.full(4, np.nan, dtype="float32", chunks=2), 2))
    assert [each.tolist() for each in found] == [[0, 0], [0, 0.5, 1]]


def test_errors_in_the_data_come_on_computing():
    x = da.from_array(np.float32([[1, np.inf], [np.nan, np.nan]]), 1)
    for result, message in [
        (tk.nanargmax(x, 1), "All-NaN slice"),
        (tk.histogram(x)[0], "autodetected range"),
        (tk.bincount(da.from_array(np.int8([1, -3]), 1)), "holds -3"),
    ]:
        with pytest.raises(ValueError, match=message):
            computed(result)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: tk.sum(x, 2), np.exceptions.AxisError, "out of bounds"),
        (lambda x: tk.sum(x, out=np.empty(())), TypeError, "out= cannot be used with Dask"),
        (lambda x: tk.sum(x, dim="x"), TypeError, "dim= names"),
        (lambda x: tk.sum(x, device="gpu"), tk.DeviceError, "unknown device"),
        (lambda x: tk.sum(x.astype("complex64")), TypeError, "complex64"),
        (lambda x: tk.sum(x[x > 0]), ValueError, "compute_chunk_sizes"),
        (lambda x: tk.sum(da.ma.masked_less(x, 0)), TypeError, "MaskedArray"),
        (lambda x: tk.sum(dask.delayed(x)), TypeError, "not a Delayed"),
        (lambda x: tk.mean(x[:0], 0), ValueError, "empty axis"),
        (lambda x: tk.argmax(x, (0, 1)), TypeError, "one axis"),
        (lambda x: tk.opening(x, 0), ValueError, "at least 1"),
        (lambda x: tk.opening(x, 3, nan_policy="skip"), ValueError, "nan_policy"),
        (lambda x: tk.rolling_ball_baseline(x, 3, smooth_window=-1), ValueError, "smooth_window"),
        (lambda x: tk.bincount(x), TypeError, "integers"),
        (lambda x: tk.histogram(x, 0), ValueError, "bins"),
        (lambda x: tk.histogram(x, 4, (0, x.max())), TypeError, "lazy options"),
        (lambda x: tk.channel_stats(x, 0), ValueError, "channels"),
        (lambda x: tk.saturating_add(x.astype("int8"), 128), OverflowError, "does not fit"),
        (lambda x: tk.saturating_add(np.int16([1]), x.astype("int8")), TypeError, "one dtype"),
        (lambda x: tk.saturating_sub(x.astype("int8"), np.int8([1, 2])), ValueError, "broadcast"),
    ],
)
def test_bad_arguments_fail_at_the_call(call, error, message):
    with pytest.raises(error, match=message):
        call(unreadable())


def test_the_device_is_looked_up_where_the_task_runs(device):
    x = np.arange(12, dtype=np.float32)
    np.testing.assert_array_equal(
        computed(tk.cumsum(da.from_array(x, 5), device=device)), x.cumsum()
    )
    missing = tk.sum(da.from_array(x, 5), device="cpu:9")
    with pytest.raises(tk.DeviceError, match="no device cpu:9"):
        computed(missing)


def test_kernels_stay_on_the_thread_of_their_task(monkeypatch):
    callers, share = set(), threads.share

    def watched(function, arguments, tasks, workers):
        def noting(*given):
            callers.add((threading.current_thread(), given[1:3] == (0, tasks)))
            function(*given)

        share(noting, arguments, tasks, workers)

    monkeypatch.setattr(threads, "share", watched)
    assert computed(tk.opening(da.ones((1024, 2048), dtype="float32", chunks=1024), 9)).all()
    if not callers:
        pytest.skip("with one thread allowed, no kernel would be shared anyway")
    assert callers == {(threading.current_thread(), True)}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("chunks", [1, 7, 40])
def test_a_mean_or_deviation_that_fits_is_finite(dtype, chunks):
    largest = np.finfo(dtype).max
    x = np.array([[0.9] * 60, [0.9, -0.9, 0.5] * 20, [0.9] * 30 + [-0.9] * 30], dtype)
    lazy = da.from_array(x * largest, chunks=(3, chunks))
    found = tk.stats(lazy, 1)
    for results, wanted in (
        ((tk.mean(lazy, 1), tk.nanmean(lazy, 1), found.mean), x.mean(1)),
        ((tk.std(lazy, 1), tk.nanstd(lazy, 1), found.std), x.std(1)),
    ):
        for each in results:
            np.testing.assert_allclose(each.compute() / largest, wanted, atol=1e-6)
