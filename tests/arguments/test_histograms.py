"""Edges, weights, density and booleans."""

import subprocess
import sys
from os import environ

import numpy as np
import pytest
from numpy import inf, nan

import tvmkern as tk

from .support import assert_like, by_slice, exact_sums, on, skip_if_emulated

EDGES = [
    [0, 1],
    [3],
    [-inf, -2.5, 0, 0, 0.1, 7, 7, inf],
    [1, 1, 5, 5],
    [-1e38, 0, 1e-20, 1e-10, 1, 1e38],
    np.geomspace(1e-6, 1e3, 300),
    np.sort(np.random.default_rng(0).standard_cauchy(20_000)),
]
LAYOUTS = [((9000,), None), ((3, 700), 1), ((900, 3), 0), ((40, 2), 1), ((6, 70), 0)]


def around(edges, dtype):
    """Values on each edge and on both sides of it, and the dtype's limits."""
    if np.dtype(dtype).kind == "f":
        with np.errstate(over="ignore"):
            on_them = np.array([*edges, nan, -inf, inf], float).astype(dtype)
            x = np.concatenate([on_them, np.nextafter(on_them, -inf), np.nextafter(on_them, inf)])
        return x[(x == 0) | ~(abs(x) < np.finfo(dtype).tiny)]
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    near = [int(each) + step for each in edges if abs(each) < inf for step in (-1, 0, 1)]
    return np.array([low, high, *(min(max(each, low), high) for each in near)], dtype)


def check_edges(device, dtype, edges):
    x = around(edges, dtype)
    for each in (x, np.tile(x, 9)):
        found = on(device, lambda y: tk.histogram(y, edges), each)
        for mine, numpys in zip(found, np.histogram(each, edges), strict=True):
            assert_like(mine, numpys)


@pytest.mark.smoke
def test_edges_of_any_spacing(device):
    for edges in EDGES:
        check_edges(device, "float32", np.float32(edges))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint16", "int64"])
def test_edges_that_the_input_cannot_hold(request, device, dtype):
    skip_if_emulated(request, device)
    for edges in (*EDGES, [-1e300, 0.1, 1e300], [2**60, 2**60 + 1, 2**60 + 3], [0.5, 2.0**60]):
        check_edges(device, dtype, edges)


def test_edges_along_axes_from_a_device_and_clamped(request, device):
    skip_if_emulated(request, device)
    edges = np.float32([-1, 0, 0.25, 2])
    for shape, axis in LAYOUTS:
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        wanted = by_slice(lambda y: np.histogram(y.clip(-1, 2), edges)[0], axis, x)
        assert_like(on(device, tk.histogram, x, edges, clamp=True, axis=axis)[0], wanted)


def test_edges_that_changed_in_place_are_read_again():
    x = np.float32([0, 1, 2])
    for edges in (np.float32([0, 1, 2]), tk.asarray(np.float32([0, 1, 2]), "cpu")):
        assert tk.histogram(x, edges)[0].tolist() == [1, 2]
        edges[1] = 2
        assert tk.histogram(x, edges)[0].tolist() == [2, 1]


def check_weights(device, dtype, shape, axis, bins):
    """Bins differ in scale by 60 decades, and weights of both signs nearly cancel in them."""
    rng = np.random.default_rng(0)
    labels = rng.integers(-1, min(bins, 7) + 1, shape)
    scales = 10.0 ** (labels * 8 - 25 + rng.uniform(-3, 3, shape))
    weights = (rng.standard_normal(shape) * scales).astype(dtype)
    x = (labels + 0.5).astype(np.float32)
    found, _ = on(device, tk.histogram, x, bins, (0, bins), weights=weights, axis=axis)
    wanted, size = (
        by_slice(lambda y, w: np.pad(exact_sums(y, w, 8), (0, bins))[:bins], axis, labels, each)
        for each in (weights, abs(weights))
    )
    assert (found.shape, found.dtype) == (wanted.shape, dtype)
    assert (abs(found - wanted) <= (1e-6 if dtype == "float32" else 1e-13) * size).all()


@pytest.mark.smoke
def test_each_bins_sum_is_accurate_at_its_own_scale(device):
    for shape, axis in [*LAYOUTS, ((140_001,), None)]:
        check_weights(device, "float32", shape, axis, 7)
    check_weights(device, "float32", (9000,), None, 5000)


@pytest.mark.smoke
def test_weights_that_are_not_finite_spoil_only_their_bins(device):
    big = np.finfo(np.float32).max
    pairs = [(inf, -1), (-inf, 1), (inf, -inf), (nan, inf), (big, big), (big, -big), (0, 0), (2, 3)]
    x, weights = (
        np.float32([*np.arange(8).repeat(2), nan, 9]),
        np.float32([*np.ravel(pairs), nan, inf]),
    )
    for idle in (0, 3000):
        given = np.pad(x, (0, idle)), np.pad(weights, (0, idle))
        found, _ = on(device, tk.histogram, given[0], 8, (0, 8), weights=given[1])
        assert_like(found, np.float32([inf, -inf, nan, nan, inf, 0, 0, 5]))


def test_float64_weights(request, device):
    skip_if_emulated(request, device)
    for shape, axis in LAYOUTS:
        check_weights(device, "float64", shape, axis, 7)


@pytest.mark.parametrize("dtype", ["int16", "bool"])
def test_integer_weights_keep_their_dtype(request, device, dtype):
    skip_if_emulated(request, device)
    rng = np.random.default_rng(0)
    for n in (0, 5, 5000):
        x, weights = rng.integers(0, 40, n, np.uint8), rng.integers(-30, 9, n).astype(dtype)
        found, _ = on(device, tk.histogram, x, 6, (0, 60), weights=weights)
        assert_like(found, np.histogram(x, 6, (0, 60), weights=weights)[0])


def test_a_weighted_bincount_in_any_layout(request, device):
    skip_if_emulated(request, device)
    rng = np.random.default_rng(0)
    x, w = rng.integers(0, 9, (5, 60, 4), np.int32), rng.integers(-9, 9, (5, 60, 4)).astype("f4")
    for axis, weights in [
        (None, w),
        (1, np.asfortranarray(w)),
        ((0, 2), w[::-1]),
        (1, w[:1, :, :1]),
    ]:
        wanted = by_slice(lambda y, each: np.bincount(y, each, 12), axis, x, weights)
        assert_like(on(device, tk.bincount, x, 12, weights=weights, axis=axis), wanted)


def test_weighted_sums_have_the_same_bits_on_any_number_of_threads():
    script = """
import numpy as np, tvmkern as tk
x, w = np.random.default_rng(0).standard_normal((2, 900_000))
print(tk.histogram(x.astype("f4"), 7, (0, 7), weights=w)[0].tobytes())
"""
    settings = [environ | {"TVMKERN_NUM_THREADS": threads} for threads in "13"]
    one, three = (subprocess.check_output([sys.executable, "-c", script], env=x) for x in settings)
    assert one == three


def test_density(request, device):
    skip_if_emulated(request, device)
    x, w = np.random.default_rng(0).random((2, 3, 500), np.float32)
    for bins, weights in [(7, None), ([0, 0.1, 0.5], None), (7, w)]:
        found, _ = on(device, tk.histogram, x, bins, (0, 1), weights=weights, density=True, axis=1)
        rows = zip(x, [None] * 3 if weights is None else w, strict=True)
        wanted = [np.histogram(row, bins, (0, 1), True, each)[0] for row, each in rows]
        assert_like(found, np.array(wanted), 1e-6)
    assert np.isnan(on(device, tk.histogram, x + 5, 7, (0, 1), density=True)[0]).all()


def test_any_byte_but_zero_counts_as_true(request, device):
    skip_if_emulated(request, device)
    raw = np.uint8([0, 1, 2, 255, 0] * 300)
    for each in (raw, raw[1:4], raw[:1]):
        x, ones = each.view(bool), each.clip(0, 1)
        assert_like(on(device, tk.bincount, x), np.bincount(ones))
        assert_like(on(device, tk.bincount, x, 3), np.bincount(ones, minlength=3))
        for found, wanted in zip(on(device, tk.histogram, x), np.histogram(ones), strict=True):
            assert_like(found, wanted)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"bins": [0, 2, 1]}, ValueError, "increase monotonically, but 1 follows 2"),
        ({"bins": [0, nan]}, ValueError, "NaN"),
        ({"bins": [[0, 1]]}, ValueError, "1d"),
        ({"bins": []}, ValueError, "edges, not 0"),
        ({"bins": [0, 1j]}, TypeError, "complex"),
        ({"bins": 2.5}, TypeError, "number of equal bins, or their edges"),
        ({"weights": np.ones((1, 3))}, ValueError, "same shape"),
        ({"weights": np.ones(3), "axis": 1}, ValueError, r"same shape.*\(2, 3\).*not \(3,\)"),
        ({"weights": np.ones((2, 3), complex)}, TypeError, "complex"),
        ({"weights": True}, TypeError, "weights must be an array"),
    ],
)
def test_bad_arguments(options, error, cause):
    with pytest.raises(error, match=cause):
        tk.histogram(np.ones((2, 3)), **options)
