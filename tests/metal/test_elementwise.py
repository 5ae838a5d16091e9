"""The elementwise forms, through the real backend and the generated source."""

import pytest

from tests.elementwise.test_accuracy import *  # noqa: F403
from tests.elementwise.test_array import test_operators_broadcast_and_take_numbers  # noqa: F401
from tests.elementwise.test_values import *  # noqa: F403

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore::RuntimeWarning")]
