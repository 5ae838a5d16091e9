"""Facts about TVM that the compiler's design rests on. When a fault goes, so can its workaround."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "fault",
    [
        "refuses_to_name_a_comparison",
        "makes_not_equal_false_for_nan",
        "simplifies_as_if_nothing_were_nan",
        "simplifies_as_if_nothing_were_the_least_int32",
        "refuses_to_vectorise_a_reduction",
        "cannot_see_that_runs_cover_a_line",
    ],
)
def test_tvm_still_needs_its_workaround(with_tvm, fault):
    assert with_tvm("oracle", fault)


@pytest.mark.usefixtures("with_tvm")
def test_schedule_factors_a_custom_combiner_once_it_is_registered():
    code = (
        "import sys; sys.modules['torch'] = None\n"
        "from tests.compiler import oracle; oracle.factor_a_custom_combiner()"
    )
    root = Path(__file__).parents[2]
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True)
    assert printed.split() == ["True", str(3**8 - 1)]
