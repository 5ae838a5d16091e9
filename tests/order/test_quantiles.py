"""Medians and quantiles give NumPy's very numbers."""

from itertools import product

import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st

import tvmkern as tk
from tests.conformance.harness import is_emulated
from tests.conformance.layouts import LAYOUTS
from tests.conformance.test_bounds import against_a_guard_page
from tvmkern.language.definition import ArrayType
from tvmkern.operations.operation import definition_of
from tvmkern.operations.quantile_ranks import Quantiles, located

from .support import DTYPES, assert_same, check, lines, quietly, sampled

METHODS = ["linear", "lower", "higher", "nearest", "midpoint"]
LONG = 33_001
"""Too long to be bisected."""


def needs(device, dtype):
    if dtype not in device.dtypes:
        pytest.skip(f"{device} has no {dtype}")


@pytest.mark.parametrize("dtype", DTYPES)
def test_medians_of_rows_and_columns(request, device, dtype):
    if dtype != "float32":
        sampled(request, device)
        needs(device, "float64")
    for count, n in [(9, 1), (19, 2), (70, 5), (37, 40), (17, 1015), (8, 4100), (8, LONG)]:
        x = lines(count, n, dtype)
        for name in ("median", "nanmedian"):
            check(device, name, x, axis=1)
            check(device, name, x.T.copy(), axis=0)


@pytest.mark.parametrize("name", ["quantile", "nanquantile"])
def test_every_method(request, device, name):
    sampled(request, device)
    for count, n in [(9, 1), (9, 2), (70, 11), (17, 301), (8, LONG)]:
        x = lines(count, n)
        x[4::8] = np.nan_to_num(x[4::8], posinf=1, neginf=-1)  # NumPy's methods differ on those
        for method in METHODS:
            for q in (0.0, 1e-4, 0.25, 0.3, 0.5, 0.95, 1.0):
                check(device, name, x, q, axis=1, method=method)
            check(device, name, x.T.copy(), 0.7, axis=0, method=method)


def test_several_percentiles_come_first(device):
    needs(device, "float64")
    x = lines(24, 300).reshape(4, 6, 300)
    for axis in (None, 0, -1, (0, 2), (2, 1)):
        for keepdims in (False, True):
            check(device, "percentile", x, [1, 50, 99.5], axis=axis, keepdims=keepdims)
    if is_emulated(device):
        with pytest.raises(tk.DeviceError, match="65,535 steps"):
            tk.percentile(x, np.arange(101), axis=2, device=device)
    many = np.arange(0, 101, 10 if is_emulated(device) else 1)
    check(device, "percentile", x, many, axis=2)
    check(device, "percentile", x[..., :3], many, axis=2)
    check(device, "percentile", x, [30], axis=1)
    assert tk.percentile(x, [], axis=1, device=device).shape == (0, 4, 300)
    for shape, axis in [((LONG,), 0), ((2, LONG, 19), 1), ((210, 330), None)]:
        noise = np.random.default_rng(0).normal(1000, 5, shape).astype(np.float32)
        for q in ([2, 98], [0, 50, 50.001, 75, 100], many[::5]):
            check(device, "percentile", noise, q, axis=axis)


def test_measured_spectra_and_images(request, device, spectra):
    sampled(request, device)
    needs(device, "float64")
    for x in spectra.values():
        for axis in (None, 0, -1):
            check(device, "median", x.astype(np.float32), axis=axis)
    check(device, "percentile", skimage.data.camera(), [2, 98])
    check(device, "percentile", skimage.data.astronaut(), [2, 98], axis=(0, 1))


@pytest.mark.full
@pytest.mark.parametrize("dtype", ["bool", "int64", "float16"])
def test_a_method_that_chooses_keeps_the_dtype(request, device, dtype):
    sampled(request, device)
    for n in (50, LONG):
        x = lines(8, n, "int8") > 0 if dtype == "bool" else lines(8, n, dtype)
        check(device, "quantile", x, [0.2, 0.9], axis=1, method="nearest")
        check(device, "quantile", x[:4], 1, axis=1)


@pytest.mark.parametrize("name", ["quantile", "nanpercentile"])
def test_dtypes_are_numpys(name):
    shares = (0.5, 1, [0.5], [0, 1], np.float32(0.5), np.float64(0.5), np.float32([0.1]))
    types, definition = ("uint8", "int32", "float16", "float32"), definition_of(getattr(tk, name))
    for dtype, q, method in product(types, shares, METHODS):
        trace = definition.trace({"x": ArrayType((3,), dtype)}, {"q": q, "method": method})
        (found,), wanted = trace.outputs, getattr(np, name)(np.ones(3, dtype), q, method=method)
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)


def test_what_fits_its_dtype_does_not_overflow(request, device):
    """NumPy's own sum, and its difference of integers, do."""
    sampled(request, device)
    assert tk.median(np.full(4, 3e38, np.float32), device=device) == np.float32(3e38)
    assert tk.quantile(np.int8([-128, 127]), np.float32(0.25), device=device) == -64.25


def test_subnormals_and_zeros_keep_their_order():
    tiny = np.finfo(np.float32).smallest_subnormal
    x = np.float32([3, -2, 0, 1, -1, 2, 4]) * tiny
    for each in (x, np.tile(x, LONG // 7 * 2 + 1)):
        assert tk.median(each) == tiny
    assert not np.signbit(tk.median(np.float32([-1, 0, 1])))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(layout):
    for shape in [(5, 6, 7), (2, 3, LONG)]:
        x = LAYOUTS[layout](lines(shape[0] * shape[1], shape[2]).reshape(shape))
        for axis in (None, 1, 2, (0, 2)):
            assert_same(tk.nanmedian(x, axis), quietly(np.nanmedian, x.astype("float32"), axis))


def test_edges_of_shape():
    x = lines(3, 4)
    check("cpu", "median", x[0, 0])
    check("cpu", "median", x, axis=(), keepdims=True)
    check("cpu", "median", x[:0], axis=1)
    check("cpu", "median", np.broadcast_to(x[0, :1], (LONG,)))
    check("cpu", "percentile", x, [10, 20], axis=())
    out = np.zeros(6, np.float32)[::2]
    assert tk.median(x, 1, out=out) is out
    assert_same(out, np.median(x, 1))
    wanted = np.median(x, 0)
    tk.median(x, 0, out=x[1])
    assert_same(x[1], wanted)


def test_between_guard_pages():
    for count, n in [(3, 5), (35, 67), (3, LONG), (19, LONG)]:
        for x, axis in ((lines(count, n), 1), (lines(count, n).T.copy(), 0)):
            for at_end in (False, True):
                check("cpu", "median", against_a_guard_page(x, at_end), axis=axis)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: tk.median(np.ones((2, 0)), 1), ValueError, "median over an empty axis"),
        (lambda: tk.nanquantile([], 0.5), ValueError, "empty axis"),
        (lambda: tk.quantile([1.0], 50), ValueError, "between 0 and 1, not 50"),
        (lambda: tk.percentile([1.0], [5, np.nan]), ValueError, "between 0 and 100, not nan"),
        (lambda: tk.percentile([1.0], "5"), TypeError, "q must be a number"),
        (lambda: tk.percentile([1.0], [[5]]), ValueError, "one axis"),
        (lambda: tk.percentile([1.0], [[5], 6]), ValueError, "ragged"),
        (lambda: tk.quantile([1.0], 0.5, method="hazen"), ValueError, "method must be one of"),
        (lambda: tk.quantile([True], 0.5), TypeError, "bool cannot be interpolated"),
        (lambda: tk.median([1.0], axis=1), ValueError, "out of bounds"),
    ],
)
def test_errors(call, error, words):
    with pytest.raises(error, match=words):
        call()


@given(
    st.integers(0, 2000) | st.integers(0, 2**43),
    st.floats(0, 1) | st.integers(0, 1000).map(lambda each: each / 1000),
)
def test_a_place_is_rounded_as_in_float64(last, q):
    counts = last + np.arange(1, 200)
    place, shares = (counts - 1) * q, Quantiles(q, 1, "linear").binary("float64")
    part = place - np.floor(place)
    rank, weight = located(counts, "linear", shares)
    assert_same(rank, np.floor(place).astype(np.int64))
    np.testing.assert_allclose(weight, np.where(part < 0.5, part, part - 1), rtol=0, atol=1e-300)
    for method, rounded in (("higher", np.ceil), ("nearest", np.around)):
        assert_same(located(counts, method, shares)[0], rounded(place).astype(np.int64))


@pytest.mark.large
def test_more_than_2_to_the_32_elements(device):
    x = np.zeros(2**32 + 3, np.uint8)
    x[-3:] = 7, 9, 8
    assert tk.quantile(x, 1 - 1.5 / x.size, method="higher", device=device) == 8


@pytest.mark.parametrize("dtype", ["float32", "int32", "float64"])
def test_rows_of_millions(request, device, dtype):
    if dtype != "float32":
        sampled(request, device)
        needs(device, "float64")
    x = (np.random.default_rng(0).standard_normal((2, (1 << 22) + 3)) * 1e6).astype(dtype)
    x[1, ::3] = 7
    if dtype != "int32":
        x[1, -1] = np.nan
    check(device, "median", x, axis=1)
    for name in ("quantile", "nanquantile"):
        check(device, name, x, [0, 0.01, 0.5, 0.99, 1], axis=1, method="lower")
