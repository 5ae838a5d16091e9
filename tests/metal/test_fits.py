"""A sample of the filters and fitted baselines, through the real backend and generated source."""

import numpy as np
import pytest

import tvmkern as tk
from tests import test_filters, test_fits


@pytest.mark.full
@pytest.mark.parametrize("name", test_filters.CALLS)
def test_a_filter(device, name):
    for shape in ((3, 70), (3, 301)):
        test_filters.check(device, name, test_filters.sample(shape), *test_filters.CALLS[name])


@pytest.mark.full
@pytest.mark.parametrize("method", ["snip", "modpoly"])
def test_a_baseline_in_float32(device, method):
    test_fits.check(device, method, test_fits.generated(3, 70))


@pytest.mark.parametrize("method", ["whittaker_smooth", "asls_baseline"])
def test_a_solve_needs_float64(device, method):
    with pytest.raises(TypeError, match="float64"):
        getattr(tk, method)(np.ones((2, 9), np.float32), lam=1, device=device)
