"""A recurrence on so many lines that a GPU gives each to one thread."""

import numpy as np
import pytest

import tvmkern as tk
from tests.conformance.harness import host, put
from tvmkern.runtime import devices

from .harness import as_tuple, per_line, sample

KINDS = 53
"""Of lines. They repeat, so that the plain function need not run on each."""


def smoothed(y, w):
    return tk.recur(lambda s, v, u: (s + v * u) // 2, y[0], y + 1, w)


def two_states_and_a_residue(y, w):
    low, count = tk.recur(lambda s, v: (np.minimum(s[0], v), s[1] + (v > 0)), (y[1], 0), y)
    return (y - low) * w[2], count > 9, y[-1]


def only_the_end(y, w):
    return tk.recur(lambda s, v: s // 3 + v, y[0], y)[-1] + w[0]


def reading_elsewhere(y, w):
    return tk.recur(lambda s, v, u: (s + y[(s + u) % y.size] + v) % 7, y[0], y[::-1], w)


def over_its_end(y, w):
    sums = tk.recur(lambda s, v: s // 2 + v, w[0], y)
    return sums - sums[-1]


def reversed_afterwards(y, w):
    return tk.recur(lambda s, v: s // 2 + v, w[0], y)[::-1]


def many_lines(device, length, dtype):
    count = (8 if length > 4096 else 64) * max(devices.resolve(device).units, 2) + 37
    return sample((KINDS, length), dtype), np.arange(count) % KINDS


@pytest.mark.parametrize(
    ("function", "dtype", "is_one_sweep"),
    [
        (smoothed, "float32", True),
        (two_states_and_a_residue, "int16", True),
        (only_the_end, "int32", True),
        pytest.param(reading_elsewhere, "int32", True, marks=pytest.mark.full),
        pytest.param(over_its_end, "int32", False, marks=pytest.mark.full),
        pytest.param(reversed_afterwards, "int32", False, marks=pytest.mark.full),
    ],
)
def test_rows_and_columns(device, function, dtype, is_one_sweep):
    kernel = tk.kernel(function)
    for length in (5, 64, 107, 4203, 4224):
        kinds, chosen = many_lines(device, length, dtype)
        w = sample(length, dtype, seed=1)
        wanted = [each[chosen] for each in per_line(function, kinds, w)]
        for axis, x in ((1, kinds[chosen]), (0, kinds[chosen].T.copy())):
            given = put(x, device), put(w, device)
            for found, each in zip(as_tuple(kernel(*given, axis=axis)), wanted, strict=True):
                np.testing.assert_array_equal(host(found), each if axis else each.T, strict=True)
            can_be_staged = length > 4096 and function is not reading_elsewhere
            if device.kind != "cpu" and (can_be_staged or not axis):
                assert ("stepping" in str(tk.explain(kernel, *given, axis=axis))) == is_one_sweep


def test_in_place_and_from_a_view(device):
    kinds, chosen = many_lines(device, 70, "int32")
    w = sample(67, "int32", seed=1)
    for function in (smoothed, reading_elsewhere):
        kernel, x = tk.kernel(function), put(kinds[chosen], device)
        (wanted,) = per_line(function, kinds[:, 3:], w)
        np.testing.assert_array_equal(host(kernel(x[:, 3:], put(w, device))), wanted[chosen])
        x = put(kinds[chosen, 3:].T.copy(), device)
        kernel(x, put(w, device), axis=0, out=x)
        np.testing.assert_array_equal(host(x), wanted[chosen].T)


def test_a_step_that_reads_beyond_its_line(device):
    kernel = tk.kernel(lambda y: tk.recur(lambda s, v: y[v], y[0], y))
    kinds, chosen = many_lines(device, 70, "int32")
    x = kinds[chosen].T.copy()
    x[69, -1] = 70
    with pytest.raises(IndexError):
        kernel(put(x, device), axis=0)
