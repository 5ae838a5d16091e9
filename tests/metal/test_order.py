"""A sample of the order statistics, through the real backend and generated source."""

import numpy as np
import pytest

from tests.order import support, test_clipping

pytestmark = pytest.mark.full


def test_medians(device):
    for count, n in [(9, 40), (8, 700), (2, 33_001)]:
        support.check(device, "nanmedian", support.lines(count, n), axis=1)


def test_a_quantile_needs_no_float64(device):
    support.check(device, "nanquantile", support.lines(8, 31), 0.3, axis=1, method="higher")


def test_moving_medians(device):
    for window in (5, 9, 31, 41):
        support.check_moving(device, support.lines(8, 50), window, 1, "omit")


def test_clipped_statistics(device):
    test_clipping.check(device, test_clipping.frames((20, 9), np.float32), 0)
