"""The awkward arrays with which Bottleneck tests its own reductions."""

import pytest

import tvmkern as tk
from tests import reference

from .harness import check, is_emulated, lacking, thinned

util = pytest.importorskip("bottleneck.tests.util")

SHARED = ["nansum", "nanmean", "nanstd", "nanvar", "nanmin", "nanmax", "nanargmin", "nanargmax"]


def arrays(device, name):
    dtypes = ["float32"] if is_emulated(device) else util.DTYPES
    return thinned(device, util.arrays(name, dtypes), 3)


def check_or_refused(device, name, x, *args, **kwargs):
    try:
        reference.expected(name, x, *args, **kwargs)
    except ValueError:
        with pytest.raises(TypeError if lacking(device, x) else ValueError):
            getattr(tk, name)(x, *args, **kwargs, device=device)
    else:
        check(device, name, x, *args, **kwargs)


@pytest.mark.parametrize("name", SHARED)
@pytest.mark.full
def test_reductions(device, name):
    for x in arrays(device, name):
        for axis in (None, *range(x.ndim)):
            check_or_refused(device, name, x, axis)


@pytest.mark.parametrize("statistic", ["min", "max", "mean"])
def test_moving_windows(device, statistic):
    for x in arrays(device, f"move_{statistic}"):
        for axis in range(x.ndim):
            check_or_refused(device, f"moving_{statistic}", x, 3, axis, nan_policy="omit")
