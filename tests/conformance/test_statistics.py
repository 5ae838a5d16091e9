"""`Stats` and `channel_stats`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tvmkern as tk
from tests import reference

from . import data
from .harness import assert_all_match, host, lacking, put


def test_derived_statistics(device):
    x = np.float32([[1, 2, 6], [-1, 0, 1], [-4, -2, -3]])
    found = tk.stats(put(x, device), 1)
    assert host(found.range).tolist() == [5, 2, 2]
    assert_allclose(host(found.coefficient_of_variation), x.std(1) / [3, np.inf, -3], rtol=1e-6)
    assert found.count == 3


@pytest.mark.parametrize("dtype", ["int8", "int64"])
def test_the_range_of_integers_does_not_overflow(device, dtype):
    limits = np.iinfo(dtype)
    if lacking(device, np.float64()):
        with pytest.raises(TypeError, match="float64"):
            tk.stats(np.zeros(2, dtype), device=device)
    else:
        found = tk.stats(put(np.array([limits.min, limits.max], dtype), device))
        assert int(found.range) == limits.max - limits.min


def test_empty_input_gives_zeros(device):
    found = tk.stats(put(np.empty(0, np.float32), device))
    names = ("min", "max", "mean", "std", "count", "range", "coefficient_of_variation")
    assert [float(getattr(found, name)) for name in names] == [0] * len(names)


@pytest.mark.parametrize(
    ("shape", "channels"),
    [
        ((40, 50, 3), None),
        ((40, 50, 3), 3),
        ((40, 50, 3), 2),
        ((3000,), 4),
        ((3001,), 3),
        ((3002,), 3),
        ((2,), 4),
        ((0,), 2),
        ((5,), 1),
        ((5,), None),
    ],
)
def test_channel_stats(device, shape, channels):
    x = data.noise(shape, "float32")
    count = channels or shape[-1]
    for operand in (x, x.copy("F"), x[::-1]):
        found = tk.channel_stats(put(operand, device), channels)
        assert len(found) == count
        for channel, each in enumerate(found):
            assert_all_match(each, reference.expected("stats", operand.ravel()[channel::count]))
