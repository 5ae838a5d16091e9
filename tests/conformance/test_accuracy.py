"""Rounding errors stay within the contract's bounds on inputs that defeat a plain loop."""

import numpy as np
import pytest

from . import data
from .harness import check, is_emulated, is_gpu, keeps_subnormals, thinned


def constant(n, dtype):
    return np.full(n, 0.1, dtype)


def far_from_zero(n, dtype):
    return data.noise((n,), dtype) + np.array(1e5 if dtype == "float32" else 1e12, dtype)


def outlier_first(n, dtype):
    """Each later term is too small to change a sum that holds the first."""
    x = np.full(n, np.finfo(dtype).eps / 2.5, dtype)
    x[0] = 1
    return x


def long_lines(device, pattern, dtype):
    """The pattern flat, as rows, as channels and as columns."""
    size = 1 << (22 if is_gpu(device) else 18 if is_emulated(device) else 20)
    yield pattern(size + 1, dtype), 0
    yield np.tile(pattern(size // 4, dtype), (3, 1)), 1
    for width in thinned(device, (3, 36), 2):
        yield np.tile(pattern(size // width, dtype)[:, None], width), 0


@pytest.mark.parametrize("pattern", [constant, far_from_zero, outlier_first])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["sum", "nanmean", "var", "cumsum"])
def test_long_lines(device, name, dtype, pattern):
    for x, axis in long_lines(device, pattern, dtype):
        check(device, name, x, axis)


@pytest.mark.parametrize("name", ["nanstd", "stats"])
def test_a_spread_far_from_zero(device, name):
    for x, axis in long_lines(device, far_from_zero, "float32"):
        check(device, name, x, axis)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64"])
def test_the_spread_of_integers_near_their_limit(device, dtype):
    top = min(np.iinfo(dtype).max, 2**50)
    check(device, "var", (top - data.noise((100_001,), "bool").astype(int)).astype(dtype))


def test_a_moving_mean_forgets_an_outlier(device):
    x = constant(5000, "float32")
    x[10] = 1e30
    for window in (3, 31, 99):
        check(device, "moving_mean", x, window)


@pytest.mark.parametrize("name", ["sum", "mean", "var", "cumsum"])
def test_half_precision_accumulates_in_float32(device, name):
    x = np.ones((5000, 3), np.float16)
    x[::2] = 3
    check(device, name, x, 0)
    check(device, name, x.T.copy(), 1)


@pytest.mark.parametrize("dtype", data.FLOATS)
def test_subnormals_are_not_flushed(device, dtype):
    if not keeps_subnormals(device):
        pytest.skip("this kind of device may flush subnormals")
    steps = data.noise((3, 300), "uint8") % 3
    x = (steps * np.finfo(dtype).smallest_subnormal).astype(dtype)
    for axis in (0, 1):
        for name in ("sum", "cumsum"):
            (found,) = check(device, name, x, axis)
            assert np.array_equal(found, getattr(np, name)(x, axis))
        for name in ("mean", "max", "nanmin", "argmax", "count_nonzero"):
            check(device, name, x, axis)
        for name in ("opening", "white_tophat"):
            check(device, name, x, 3, axis)
    check(device, "histogram", x, 2, (-1, 1))
    check(device, "histogram", -x, 2, (-1, 1))
    check(device, "histogram", x, 2)
