"""The reductions' arguments, and their rules for NaN, ties and empty input."""

from itertools import product

import numpy as np
import pytest
from numpy import inf, nan

import tvmkern as tk
from tests.reference import REDUCTIONS

from . import data
from .harness import check, is_gpu, lacking, put, thinned

WITH_KEEPDIMS = [name for name in REDUCTIONS if name != "stats"]
PLACES = [name for name in REDUCTIONS if "arg" in name]
EXTREMES = ["min", "max", "nanmin", "nanmax"]
VARIANCES = ["var", "std", "nanvar", "nanstd"]
NEED_A_VALUE = ["mean", "nanmean", "minmax", *EXTREMES, *PLACES]


@pytest.mark.parametrize("name", WITH_KEEPDIMS)
def test_axes_and_keepdims(device, name):
    x = data.noise((3, 4, 1, 5), "float32")
    several = [] if name in PLACES else [(), (1,), (3, 0), (-1, 1), (0, 1, 2, 3)]
    for axis, keepdims in product(thinned(device, [None, 0, 2, -1, *several], 3), (False, True)):
        check(device, name, x, axis, keepdims=keepdims)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_rank_zero(device, name):
    check(device, name, np.array(2.5, np.float32))
    check(device, name, np.array(7, np.uint8))


def test_scalars_and_lists(device):
    assert tk.sum(np.float32(2.5), device=device) == 2.5
    assert tk.max(3, device=device) == 3
    assert tk.sum([[1, 2], [3, 4]], 0, device=device).tolist() == [4, 6]
    assert type(tk.sum([1, 2], device=device)) is np.int64


def test_the_highest_rank(device):
    x = data.noise((2,) * 9 + (1,) * 23, "uint8")
    check(device, "sum", x, tuple(range(0, 32, 2)))


@pytest.mark.parametrize("name", ["sum", "nansum", "count_nonzero", "stats", *VARIANCES])
def test_an_empty_axis_gives_a_value(device, name):
    for shape, axis in [((0,), None), ((3, 0), 1), ((0, 70), 0), ((0, 0), 0)]:
        check(device, name, np.empty(shape, np.float32), axis)


@pytest.mark.parametrize("name", NEED_A_VALUE)
def test_an_empty_axis_is_refused(device, name):
    for shape, axis in [((0,), None), ((3, 0), 1), ((0, 0), 0)]:
        with pytest.raises(ValueError, match="empty axis"):
            getattr(tk, name)(np.empty(shape, np.float32), axis, device=device)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_no_slices(device, name):
    check(device, name, np.empty((0, 5), np.float32), 1)


@pytest.mark.parametrize("name", EXTREMES)
def test_initial(device, name):
    x = np.float32([[1, 5, 3], [nan, nan, nan], [nan, -2, 9]])
    for initial in (-inf, 0, 4.5, inf, np.float32(2)):
        check(device, name, x, 1, initial=initial)
        check(device, name, x[:, :0], 1, initial=initial)
    for dtype in thinned(device, ("uint64", "int64", "int8"), 3):
        limits = np.iinfo(dtype)
        for initial in (limits.min, limits.max - 1):
            check(device, name, np.array([3, 100], dtype), initial=initial)


def test_initial_keeps_the_sign_of_zero(device):
    empty = put(np.empty(0, np.float32), device)
    assert [np.signbit(float(tk.max(empty, initial=z))) for z in (0.0, -0.0)] == [False, True]


@pytest.mark.parametrize("name", VARIANCES)
@pytest.mark.parametrize("ddof", [1, 1.5, 4, 5, -1])
def test_ddof(device, name, ddof):
    check(device, name, np.float32([[1, 2, 4, 9], [1, nan, 4, 9], [nan] * 4]), 1, ddof=ddof)


CONVERSIONS = [
    ("float32", "float64"),
    ("uint8", "uint8"),
    ("int32", "float32"),
    ("float32", "int32"),
    ("int32", "bool"),
    ("float64", "float32"),
    ("float16", "float32"),
    ("float32", "float16"),
    ("int8", "uint64"),
    ("int64", "int16"),
    ("bool", "int8"),
    ("bool", "float32"),
    ("uint32", "int32"),
]


@pytest.mark.parametrize("name", ["sum", "nansum", "cumsum"])
def test_dtype(device, name):
    every = product(data.DTYPES, repeat=2) if is_gpu(device) else thinned(device, CONVERSIONS, 2)
    for source, dtype in every:
        x = data.noise((3, 130), source)
        if source in data.FLOATS and dtype.startswith("u"):
            x = abs(x)  # C leaves the conversion of a negative float undefined
        elif source in data.INTEGERS and dtype == "float16":
            x = x % 100
        check(device, name, x, 1, dtype=np.dtype(dtype))


def test_nansum_drops_nan_before_it_converts(device):
    x = np.float32([1.5, nan, 2.5])
    for dtype in (np.int32, np.float16, np.float64):
        check(device, "nansum", x, dtype=dtype)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_a_64_bit_sum_wraps(device, dtype):
    check(device, "sum", np.full(300, np.iinfo(dtype).max, dtype))


@pytest.mark.parametrize("name", PLACES + EXTREMES)
def test_a_slice_of_nothing_but_a_limit(device, name):
    limits = [np.float32(inf), np.float32(-inf), np.uint8(0), np.uint8(255)]
    if is_gpu(device) or device.kind == "cpu":
        limits += [np.int64(-(2**63)), np.int64(2**63 - 1), np.float16(-inf), np.False_, np.True_]
    for limit, (shape, axis) in product(limits, [((5000,), 0), ((70, 3), 1), ((600, 40), 0)]):
        check(device, name, np.full(shape, limit), axis)


@pytest.mark.parametrize("name", ["argmax", "argmin", "nanargmax", "max", "nanmin"])
def test_an_extreme_or_a_nan_in_every_place(device, name):
    for value, n in product([inf, -inf, nan], [3, 131]):
        x = np.where(np.eye(n) + np.eye(n, k=37), np.float32(value), np.float32(1))
        check(device, name, x, 1)
        check(device, name, x.T.copy(), 0)


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize(("shape", "axis"), [((5, 70_000), 1), ((41, 5000), 1), ((30_000, 3), 0)])
def test_the_first_of_far_apart_ties_wins(device, shape, axis, dtype):
    """Such slices are read as several streams, so a later tie may be met first."""
    generator = np.random.default_rng(0)
    for _ in range(3):
        x = np.ones(shape, dtype)
        for line in np.moveaxis(x, axis, -1):
            line[generator.integers(0, len(line), 4)] = 2
        check(device, "argmax", x, axis)


@pytest.mark.parametrize("name", ["nanmean", "nansum", "nanvar", "nanstd", "nanmin", "nanmax"])
def test_a_slice_of_nan(device, name):
    x = data.noise((3, 700), "float32")
    x[1], x[2, :650] = nan, nan
    check(device, name, x, 1)
    check(device, name, x.T.copy(), 0)


@pytest.mark.parametrize("function", [tk.nanargmin, tk.nanargmax])
def test_a_slice_of_nan_has_no_place(device, function):
    x = data.noise((3, 700), "float32")
    x[1] = nan
    for operand, axis in [(x, 1), (x.T.copy(), 0), (x[1], None)]:
        with pytest.raises(ValueError, match="All-NaN slice"):
            function(operand, axis, device=device)


@pytest.mark.parametrize("name", ["sum", "mean", "nansum", "var", "stats", "cumsum"])
def test_infinities(device, name):
    x = data.noise((4, 700), "float32")
    x[0, 5], x[1, -1], x[2, 0], x[2, 400] = inf, -inf, inf, -inf
    check(device, name, x, 1)
    check(device, name, x.T.copy(), 0)


@pytest.mark.parametrize("dtype", data.FLOATS)
def test_count_nonzero_counts_nan_but_not_negative_zero(device, dtype):
    x = np.array([nan, -0.0, 0.0, np.finfo(dtype).smallest_subnormal, -inf], dtype)
    found = check(device, "count_nonzero", x)
    assert lacking(device, x) or found == [3]


@pytest.mark.parametrize("name", PLACES)
def test_a_large_transposed_array_is_searched_in_c_order(device, name):
    x = np.zeros((1100, 1000), np.float32).T
    x[700, 3] = x[5, 900] = x[5, 1000] = 1 if "max" in name else -1
    x[900, 0] = nan
    check(device, name, x)
    check(device, name, x, keepdims=True)
