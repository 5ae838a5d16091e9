"""Every operation in every dtype, in every regime and at every tile edge."""

import numpy as np
import pytest

import tvmkern as tk
from tvmkern.dispatch import dry_run
from tvmkern.operations.operation import definition_of

from . import data
from .calls import FAMILIES, FEATURED, PAIRS, calls
from .harness import check, put


def _usual_or_full(name, dtype):
    """Each pair is a module to compile, so by default an operation gets two dtypes."""
    is_usual = dtype in ("float32", "uint8") or (name, dtype) in FEATURED
    return pytest.param(name, dtype, marks=() if is_usual else pytest.mark.full)


@pytest.mark.parametrize(("name", "dtype"), [_usual_or_full(*pair) for pair in PAIRS])
def test_equals_the_reference(device, name, dtype):
    for args, kwargs in calls(name, dtype, FAMILIES[name].cases.on(device, name, dtype)):
        check(device, name, *args, **kwargs)


@pytest.mark.smoke
@pytest.mark.sanitize
@pytest.mark.parametrize(("name", "dtype"), FEATURED)
def test_a_sample_of_each_regime(device, name, dtype):
    cases = FAMILIES[name].cases
    for args, kwargs in calls(name, dtype, cases.regimes + cases.long[:2]):
        check(device, name, *args, **kwargs)


@pytest.mark.parametrize(("name", "dtype"), FEATURED)
def test_the_cases_reach_every_regime(device, name, dtype):
    reached, offered = set(), set()
    for args, kwargs in calls(name, dtype, FAMILIES[name].cases.regimes):
        operands = [put(x, device) for x in args]
        _, plan = dry_run(definition_of(getattr(tk, name)), operands, kwargs)
        for run, _ in plan.modules():
            if run.kernel.op == name:
                reached.add(run.launches.regime)
                offered |= {route["regime"] for route in run.launches.module.header["routes"]}
    assert reached == offered != set()


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((300_000, 2, 15), (0, 2)),
        ((200_000, 3, 2), (0, 2)),
        ((1_500_000, 2, 3), (0, 2)),
        ((100_000, 2, 2, 4), (0, 2)),
        ((70_000, 2, 3, 33), (0, 2)),
        ((3_000_000, 3), 0),
        ((100_000, 65), 0),
    ],
)
def test_no_thread_loops_for_too_long(device, shape, axis):
    """lavapipe would end its loops early, and say nothing."""
    x = data.noise(shape, "uint8")
    check(device, "sum", x, axis)
    if axis == 0:
        check(device, "cumsum", x, axis, dtype=np.uint8)
