import astropy.stats
import numpy as np
import pytest

import tvmkern as tk

from .support import quietly, sampled


def frames(shape, dtype="float32"):
    """Noise on a pedestal, with cosmic rays of any brightness."""
    rng = np.random.default_rng(shape)
    rays = (rng.random(shape) < 0.05) * rng.exponential(100, shape)
    return (rng.normal(1000, 5, shape) + rays).astype(dtype)


def check(device, x, axis=None, sigma=3.0, max_iter=5):
    found = tk.sigma_clipped_stats(x, axis, sigma=sigma, max_iter=max_iter, device=device)
    options = {"axis": axis, "sigma": sigma, "maxiters": max_iter}
    wanted = quietly(astropy.stats.sigma_clipped_stats, x.astype(np.float64), **options)
    dtype = x.dtype if x.dtype.kind == "f" else np.dtype(np.float64)
    for each, expected in zip(found, wanted, strict=True):
        assert (each.shape, each.dtype) == (np.shape(expected), dtype)
        np.testing.assert_allclose(each, expected, 50 * np.finfo(dtype).eps)


def test_a_stack_of_frames(device):
    x = frames((40, 13, 31))
    x[3, 0], x[4, 1], x[:, 2, 0], x[1:, 2, 1], x[:, 2, 2] = np.nan, np.inf, np.nan, -np.inf, -7
    for sigma, max_iter in [(3, 5), (2, 1), (1.5, 20)]:
        check(device, x, 0, sigma, max_iter)


def test_rows_frames_and_everything(request, device):
    sampled(request, device)
    for shape, axis in [((9, 1015), 1), ((3, 20, 30), (1, 2)), ((3, 190, 181), (1, 2))]:
        check(device, frames(shape), axis)
        check(device, frames(shape))
    check(device, frames((7, 1)), 1)


def test_a_value_comes_back_only_along_an_axis(request, device):
    sampled(request, device)
    x = np.random.default_rng(0).exponential(size=(400, 9)).astype(np.float32)
    check(device, x, 1, 1.2)
    means = tk.sigma_clipped_stats(x, 1, sigma=1.2, device=device)[0]
    alone = [tk.sigma_clipped_stats(each, sigma=1.2, device=device)[0] for each in x]
    differing = x[~np.isclose(means, alone)]
    assert len(differing)
    for each in differing:
        check(device, each, None, 1.2)


def test_nothing_is_left(request, device):
    sampled(request, device)
    for axis in (None, 0):
        check(device, np.float32([1, 2, 8, 9]), axis, 0.1)
        check(device, np.float32([np.nan, np.inf]), axis)


@pytest.mark.full
def test_integer_frames_give_float64():
    check("cpu", frames((40, 99), "uint16"), 0)


def test_many_long_lines():
    x = frames((40, 33_001))
    check("cpu", x, 1)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"sigma": 0}, "sigma must be"), ({"max_iter": 0}, "max_iter must be at least 1")],
)
def test_errors(options, words):
    with pytest.raises(ValueError, match=words):
        tk.sigma_clipped_stats([1.0], **options)
