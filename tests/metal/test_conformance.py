"""The conformance cases, through the real backend and the generated source."""

import pytest

from tests.conformance import test_regimes
from tests.conformance.test_boxes import test_a_box_equals_scipy  # noqa: F401
from tests.conformance.test_graphs import test_a_random_program  # noqa: F401
from tests.conformance.test_known_answers import *  # noqa: F403
from tests.conformance.test_regimes import (  # noqa: F401
    test_a_sample_of_each_regime,
    test_the_cases_reach_every_regime,
)


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("nanmean", "float16"),
        ("minmax", "int8"),
        ("argmin", "uint64"),
        ("cumsum", "bool"),
        ("closing", "float16"),
        ("bincount", "int16"),
        ("saturating_sub", "int64"),
    ],
)
def test_narrow_and_wide_dtypes(device, name, dtype):
    test_regimes.test_equals_the_reference(device, name, dtype)
