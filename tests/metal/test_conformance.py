"""The conformance cases, through the real backend and the generated source."""

from tests.conformance.test_known_answers import *  # noqa: F403
from tests.conformance.test_regimes import (  # noqa: F401
    test_a_sample_of_each_regime,
    test_the_cases_reach_every_regime,
)
