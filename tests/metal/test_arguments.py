"""A sample of NumPy's optional arguments, through the real backend and generated source."""

import numpy as np
import pytest

import tvmkern as tk
from tests.arguments.test_histograms import (  # noqa: F401
    test_each_bins_sum_is_accurate_at_its_own_scale,
    test_edges_of_any_spacing,
    test_weights_that_are_not_finite_spoil_only_their_bins,
)
from tests.arguments.test_masks import test_a_sum_of_rows  # noqa: F401

pytestmark = pytest.mark.full


def test_results_in_float64_are_refused_by_name(device):
    x = np.float32([0, 1])
    with pytest.raises(TypeError, match="float64"):
        tk.bincount(np.int32([0, 1]), weights=x, device=device)
    with pytest.raises(TypeError, match="float64"):
        tk.histogram(x, [0.0, 1.0], device=device)
    with pytest.raises(TypeError, match="float64"):
        tk.histogram(x, np.float32([0, 1]), density=True, device=device)
