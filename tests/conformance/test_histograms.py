"""Counts and edges are exactly NumPy's."""

import numpy as np
import pytest
from numpy import inf, nan

import tvmkern as tk

from . import data
from .harness import check, keeps_subnormals, thinned

RANGES = [(0, 1), (-0.3, 0.7), (0.1, 97.3), (-120, 100), (1000, 1003)]


def on_and_beside(edges, dtype):
    if dtype in data.FLOATS:
        edges = edges.astype(dtype)
        return np.concatenate([edges, *(np.nextafter(edges, side) for side in (-inf, inf))])
    limits = np.iinfo(dtype)
    near = np.concatenate([np.floor(edges) + step for step in (-1, 0, 1)])
    return near.clip(limits.min, limits.max).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8", "int8", "int32", "int64"])
def test_values_on_and_beside_each_edge(device, dtype):
    for limits in thinned(device, RANGES, 2):
        for bins in (1, 7, 10, 1000):
            x = on_and_beside(np.linspace(*limits, bins + 1), dtype)
            if dtype in data.FLOATS and not keeps_subnormals(device):
                x = x[(x == 0) | (abs(x) >= np.finfo(dtype).tiny)]
            check(device, "histogram", x, bins, limits)
            check(device, "histogram", np.tile(x, 5), bins, limits, clamp=True)
            check(device, "histogram", x, bins)


def test_half_precision_equals_numpy(device):
    x = data.noise((3000,), "float16")
    found = check(device, "histogram", x, 10)
    assert found is None or all(map(np.array_equal, found, np.histogram(x, 10)))


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_integers_that_float64_rounds(device, dtype):
    x = np.array([2**60 + step for step in (-1, 0, 1, 2**19, 2**20, 2**20 + 1)], dtype)
    check(device, "histogram", x, 4, (2**60, 2**60 + 2**20))
    check(device, "histogram", data.noise((500,), dtype), 9)


def test_the_range_is_found_without_nan(device):
    check(device, "histogram", np.float32([nan, 1, 2, nan, 5]), 4)
    check(device, "histogram", np.float32([[1, 2], [nan, 9]]), 4, axis=1)
    check(device, "histogram", np.float32([nan, nan]), 4)


def test_a_range_of_no_width_is_widened(device):
    check(device, "histogram", np.float32([3, 3]), 4)
    check(device, "histogram", np.float32([2.4, 2.5, 3, 3.6]), 4, (3, 3))
    check(device, "histogram", np.uint8([3, 3]), 5)


def test_clamp_takes_infinities_but_not_nan(device):
    x = np.float32([-inf, -5, 0, 1, 2, 5, inf, nan])
    assert tk.histogram(x, 2, (0, 2), clamp=True, device=device)[0].tolist() == [3, 4]
    assert tk.histogram(x, 2, (0, 2), device=device)[0].tolist() == [1, 2]


def test_the_range_decides_the_dtype_of_the_edges(device):
    x = data.noise((500,), "float32")
    for limits in [(0, 1), (0.0, 1.0), (np.float64(0.1), np.float64(1.1)), [0, 2]]:
        check(device, "histogram", x, 7, limits)


def test_empty_input(device):
    for shape, axis in [((0,), None), ((3, 0), 1), ((0, 3), 1)]:
        check(device, "histogram", np.empty(shape, np.float32), 3, axis=axis)
        for minlength in (0, 4):
            check(device, "bincount", np.empty(shape, np.int32), minlength, axis=axis)


@pytest.mark.parametrize("dtype", ["uint8", "int32"])
@pytest.mark.parametrize("minlength", [0, 50, 100, 256, 300])
def test_minlength(device, dtype, minlength):
    x = (data.noise((20, 70, 3), "uint8") % 100).astype(dtype)
    for axis in (None, (0, 1), 2, 0):
        check(device, "bincount", x, minlength, axis=axis)
    check(device, "bincount", np.array(5, dtype), minlength)


def test_constant_data_loses_no_count(device):
    check(device, "bincount", np.full((70_000, 3), 255, np.uint8), 256, axis=0)
    check(device, "histogram", np.full(70_000, 0.5, np.float32), 100, (0, 1))


def test_every_value_of_uint16(device):
    check(device, "bincount", np.arange(1 << 17).astype(np.uint16))


def frames(shape):
    """Stretches of any bits, dark noise and saturation, which a CPU counts in different ways."""
    rng = np.random.default_rng(16)
    kinds = [rng.integers(0, 1 << 16, shape), rng.normal(100, 3, shape), 0xFFFF]
    stretch = np.arange(np.prod(shape)).reshape(shape) // 7001 % len(kinds)
    return np.choose(stretch, kinds).astype(np.uint16)


@pytest.mark.parametrize(
    ("shape", "axis"), [((1_048_589,), None), ((3, 262_147), 1), ((524_309, 3), 0)]
)
def test_long_slices_of_two_bytes(device, shape, axis):
    x = frames(shape)
    check(device, "bincount", x, axis=axis)
    check(device, "histogram", x, 256, (0, 4096), axis=axis)
    check(device, "histogram", x.view(np.int16), 100, (-30_000, 105), axis=axis, clamp=True)
    check(device, "histogram", x.view(np.float16), 64, (1, 65), axis=axis)


@pytest.mark.parametrize(("minlength", "top"), [(0, 4095), (5000, 4095), (70_000, 65_535)])
def test_the_length_for_a_stack_of_frames(device, minlength, top):
    x = np.resize(frames((100_003,)) & top, (1 << 23) + 1)
    check(device, "bincount", x, minlength)


@pytest.mark.parametrize("dtype", ["uint16", "int32"])
def test_a_minlength_that_the_values_may_or_may_not_exceed(device, dtype):
    x = (np.arange(3 * 901).reshape(3, 901) % 700).astype(dtype)
    for minlength in (5, 699, 700, 4096):
        for axis in (None, 1):
            check(device, "bincount", x, minlength, axis=axis)
    for values in (x % 500, x % 400, x, x % 300):  # one plan meets them all, while it fits
        check(device, "bincount", values, 500)
    if dtype == "int32":
        with pytest.raises(ValueError, match="negative"):
            tk.bincount(x - 1, 4096, device=device)
