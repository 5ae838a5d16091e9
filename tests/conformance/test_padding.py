"""Under "omit", a line padded with NaN gives, at its numbers, what the unpadded line gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tvmkern as tk

from . import data
from .harness import check, thinned

EXACT = ["moving_min", "moving_max", "opening", "closing", "white_tophat", "mor_baseline"]
ROUNDED = ["moving_mean", "imor_baseline", "rolling_ball_baseline"]


def assert_padding_is_ignored(device, name, lines, window):
    """Each line has its own length, and lies somewhere else in its row."""
    function, width = getattr(tk, name), max(map(len, lines)) + 40
    padded = np.full((len(lines) + 1, width), np.nan, np.float32)
    places = [np.arange(len(line)) + 13 * i % 41 for i, line in enumerate(lines)]
    for row, line, at in zip(padded, lines, places, strict=False):
        row[at] = line
    along_rows = function(padded, window, nan_policy="omit", device=device)
    along_columns = function(padded.T.copy(), window, 0, nan_policy="omit", device=device).T
    for i, (line, at) in enumerate(zip(lines, places, strict=True)):
        alone = function(line, window, device=device)
        rounding = 1e-5 * np.ptp(line) + 2 * np.spacing(abs(line).max())
        for found in (along_rows, along_columns):
            assert_allclose(found[i, at], alone, rtol=0, atol=rounding * (name in ROUNDED))
    assert np.isnan(along_rows[-1]).all()


@pytest.mark.parametrize("name", EXACT + ROUNDED)
def test_generated_lines(device, name):
    lines = [data.walk((n,), "float32") for n in (300, 299, 70, 12, 2, 1)]
    for window in thinned(device, (31, 3, 1, 701), 3):
        assert_padding_is_ignored(device, name, lines, window)


@pytest.mark.parametrize("name", ["white_tophat", "mor_baseline", *ROUNDED[1:]])
def test_measured_spectra(device, spectra, name):
    lines = [row[: 1020 - 90 * i] for i, row in enumerate(spectra["raman_linescan"][::20])]
    assert_padding_is_ignored(device, name, lines, 101)


@pytest.mark.parametrize("name", ["opening", "closing"])
def test_a_padded_image(device, name):
    image = data.noise((40, 50), "float32")
    padded = np.pad(image, ((3, 9), (8, 1)), constant_values=np.nan)
    (found,) = check(device, name, padded, (5, 7), (0, 1), nan_policy="omit")
    assert_array_equal(found[3:-9, 8:-1], getattr(tk, name)(image, (5, 7), (0, 1), device=device))


def test_a_rolling_ball_keeps_every_number_near_a_gap(device):
    x = data.walk((4, 200), "float32")
    x[0, :30] = x[1, 1:25] = x[2, -40:-1] = x[3, ::2] = np.nan
    found = tk.rolling_ball_baseline(x, 21, nan_policy="omit", device=device)
    assert np.isfinite(found[~np.isnan(x)]).all()
