"""Every operation in every dtype, in every regime and at every tile edge."""

import pytest

import tvmkern as tk
from tvmkern._api.explain import rehearse

from .calls import FAMILIES, FEATURED, PAIRS, calls
from .harness import check


@pytest.mark.parametrize(("name", "dtype"), PAIRS)
def test_equals_the_reference(device, name, dtype):
    for args, kwargs in calls(name, dtype, FAMILIES[name].cases.on(device, name, dtype)):
        check(device, name, *args, **kwargs)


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
        for step in rehearse(getattr(tk, name), *args, **kwargs, device=device).steps:
            if step.kernel.op == name:
                reached.add(step.launches.regime)
                offered |= {route["regime"] for route in step.launches.module.header["routes"]}
    assert reached == offered != set()
