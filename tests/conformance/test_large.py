"""More than 2**32 elements, as one axis and as a product of small ones."""

import math

import numpy as np
import pytest

import tvmkern as tk

from .harness import only_on

pytestmark = pytest.mark.large

LINE, CUBE = (2**32 + 1000,), (1630, 1630, 1630)
BOTH = pytest.mark.parametrize("shape", [LINE, CUBE], ids=["line", "cube"])


def marked(shape, device):
    """Ones, but for a 0 and a 9 among the last elements, where a 32-bit index does not reach."""
    only_on(device, "cpu", "cuda")
    x = np.ones(shape, np.uint8)
    x.reshape(-1)[[-7, -3]] = 0, 9
    return tk.asarray(x, device)


def tail(x, count=8):
    return x.reshape(-1)[-count:].numpy().tolist()


@BOTH
def test_whole_reductions_and_histograms(device, shape):
    x, size = marked(shape, device), math.prod(shape)
    assert (int(tk.sum(x)), int(tk.count_nonzero(x))) == (size + 7, size - 1)
    assert (int(tk.argmin(x)), int(tk.argmax(x))) == (size - 7, size - 3)
    found = tk.stats(x)
    assert (int(found.min), int(found.max), found.count) == (0, 9, size)
    assert float(found.mean) == pytest.approx(1 + 7 / size, rel=1e-13)
    assert float(found.std) == pytest.approx(math.sqrt(65 / size), rel=1e-6)
    assert tk.bincount(x).numpy().tolist() == [1, size - 2, *[0] * 7, 1]
    assert tk.histogram(x, 2, (0, 10))[0].numpy().tolist() == [size - 1, 1]


def test_reductions_along_each_axis(device):
    x, n = marked(CUBE, device), CUBE[0]
    for axis in (0, 1):
        assert tail(tk.sum(x, axis)) == [n, n - 1, n, n, n, n + 8, n, n]
        assert tail(tk.argmax(x, axis), 3) == [n - 1, 0, 0]
    assert tail(tk.sum(x, 2), 2) == [n, n + 7]
    assert tail(tk.sum(x, (0, 2)), 2) == [n * n, n * n + 7]
    pairs = x.reshape(-1, 2)
    assert tail(tk.max(pairs, 1), 3) == [1, 9, 1]
    assert tail(tk.sum(pairs, 0)) == [n**3 // 2, n**3 // 2 + 7]


@BOTH
def test_scans(device, shape):
    x = marked(shape, device)
    for axis in {0, len(shape) - 1}:
        steps = [0, -1, -1, -1, -1, 7, 7, 7]
        along = [shape[-1] - 7 + i + step for i, step in enumerate(steps)]
        down = [shape[0] + step for step in (0, -1, 0, 0, 0, 8, 0, 0)]
        wanted = along if axis == len(shape) - 1 else down
        assert tail(tk.cumsum(x, axis, dtype=np.uint8)) == [each % 256 for each in wanted]


@BOTH
def test_windows(device, shape):
    x = marked(shape, device)
    assert tail(tk.moving_max(x, 3)) == [1, 1, 1, 1, 9, 9, 9, 1]
    assert int(tk.sum(tk.opening(x, 3))) == x.size - 1
    assert int(tk.sum(tk.moving_max(x, 3, axis=0))) == x.size + (24 if shape == LINE else 16)


@BOTH
def test_arithmetic(device, shape):
    x = marked(shape, device)
    assert tail(tk.saturating_sub(x[::-1], 1)[::-1]) == [0, 0, 0, 0, 0, 8, 0, 0]
    tk.saturating_add(x, 250, out=x)
    assert tail(x) == [251, 250, 251, 251, 251, 255, 251, 251]
    assert int(tk.sum(x)) == 251 * x.size + 3


def test_views(device):
    x, n = marked(CUBE, device), CUBE[0]
    assert int(tk.sum(x[:, :, 1:])) == n * n * (n - 1) + 7
    assert tail(tk.sum(x[:, :, 1::2], 2), 2) == [n // 2, n // 2 + 7]
    assert tail(tk.max(x[:, 1:], 0)) == [1, 1, 1, 1, 1, 9, 1, 1]


@BOTH
def test_where(device, shape):
    x, keep = marked(shape, device), np.ones(shape, bool)
    keep.reshape(-1)[-3] = False
    keep, n = tk.asarray(keep, device), shape[0]
    assert int(tk.sum(x, where=keep)) == x.size - 2
    if shape == CUBE:
        assert tail(tk.sum(x, 0, where=keep)) == [n, n - 1, n, n, n, n - 1, n, n]
        assert tail(tk.sum(x, 2, where=keep), 2) == [n, n - 2]


def test_quantiles_along_an_axis(device):
    x = marked(CUBE, device)
    assert tail(tk.quantile(x, 1.0, 0)) == [1, 1, 1, 1, 1, 9, 1, 1]
    assert tail(tk.quantile(x, 0.0, 2), 2) == [1, 0]


@BOTH
def test_users_kernels(device, shape):
    roughness = tk.kernel(lambda y: (np.diff(y.astype(np.int32)) ** 2).sum())
    depth = tk.kernel(lambda y: y.max() - y)
    x = marked(shape, device)
    assert tail(depth(x)) == [8, 9, 8, 8, 8, 0, 8, 8]
    if shape == CUBE:  # one long line would have its differences stored, in 32 GiB
        assert tail(roughness(x), 2) == [0, 130]
        assert tail(roughness(x, axis=0)) == [0, 1, 0, 0, 0, 64, 0, 0]
        assert tail(depth(x, axis=0)) == [0, 1, 0, 0, 0, 0, 0, 0]


SUMMARIES = {
    "window": (lambda y: tk.white_tophat(y, 3).max(), [0, 8]),
    "recurrence": (lambda y: np.maximum.accumulate(y)[-2], [1, 9]),
    "filter": (lambda y: tk.correlate1d(y.astype(np.float32), [1, 2, 1]).max(), [4, 20]),
    "median": (lambda y: (y - tk.moving_median(y.astype(np.float32), 3)).max(), [0, 8]),
    "fit": (lambda y: tk.whittaker_smooth(y.astype(np.float32), 10).sum(), [1630, 1637]),
}
"""With what they give for the last two lines. A whole result in floats would not fit 10 GiB."""


@pytest.mark.parametrize("name", SUMMARIES)
def test_summaries_of_lines(device, name):
    function, wanted = SUMMARIES[name]
    assert tail(tk.kernel(function)(marked(CUBE, device)), 2) == pytest.approx(wanted, abs=0.01)
