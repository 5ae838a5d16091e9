"""A sample of users' kernels, through the real backend and the generated source."""

import pytest

from tests.kernels import test_forms, test_pieces, test_spectra, test_stepping
from tests.kernels.test_calls import test_any_axis  # noqa: F401
from tests.kernels.test_loops import (  # noqa: F401
    test_a_recurrence_of_a_named_tuple,
    test_each_line_stops_on_its_own,
)


@pytest.mark.full
@test_spectra.each_kernel
def test_on_measured_spectra(device, spectra, kernel):
    test_spectra.test_on_measured_spectra(device, spectra, "raman_linescan", kernel)


@pytest.mark.full
@pytest.mark.parametrize("name", ["extremes", "scans", "slices", "convolutions", "medians"])
def test_a_form_on_rows(device, name):
    test_forms.test_a_form_on_rows(device, name)


@pytest.mark.full
def test_a_thread_for_each_line(device):
    test_stepping.test_rows_and_columns(device, test_stepping.smoothed, "float32", True)


@pytest.mark.full
@pytest.mark.parametrize(("shape", "axis", "regime"), test_pieces.LAYOUTS)
def test_filters_in_pieces(device, shape, axis, regime):
    test_pieces.test_fitted_ends(device, shape, axis, regime)
