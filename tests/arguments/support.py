"""Comparisons with NumPy, slice by slice."""

import math
import warnings

import numpy as np
import pytest

import tvmkern as tk
from tests.conformance.harness import host, is_emulated, put


def skip_if_emulated(request, device):
    """Unless it was asked for by name. A module takes seconds there, so it gets a sample."""
    if is_emulated(device) and not request.config.getoption("--device"):
        pytest.skip("an emulated device takes a sample")


def on(device, function, *args, **options):
    """The results on the host, from arrays that lie on the device. A repeat has the same bits."""
    args, options = [put(x, device) for x in args], {k: put(x, device) for k, x in options.items()}
    calls = [function(*args, **options) for _ in range(2)]
    first, again = ([*map(host, each if type(each) is tuple else [each])] for each in calls)
    assert [x.tobytes() for x in first] == [x.tobytes() for x in again]
    return first if first[1:] else first[0]


def assert_like(found, wanted, tolerance=0.0):
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    if tolerance and wanted.dtype.kind == "f":
        np.testing.assert_allclose(found, wanted, tolerance)
    else:
        np.testing.assert_array_equal(found, wanted)


def check_masked(device, name, x, axis, mask, tolerance=1e-5, **options):
    """Against NumPy in float64, rounded to the dtype that it gives for `x` itself."""
    numpys, options = getattr(np, name), {"where": mask, **options}
    with warnings.catch_warnings(action="ignore"):
        dtype = numpys(x, axis, **options).dtype
        wanted = numpys(x.astype(float) if x.dtype.kind == "f" else x, axis, **options)
    assert_like(on(device, getattr(tk, name), x, axis, **options), wanted.astype(dtype), tolerance)


def by_slice(function, axis, *arrays):
    """`function` of each flattened slice, with its results along a last axis."""
    arrays = np.broadcast_arrays(*arrays)
    axes = np.arange(arrays[0].ndim) if axis is None else np.atleast_1d(axis)
    moved = [np.moveaxis(x, axes, range(-len(axes), 0)) for x in arrays]
    kept = moved[0].shape[: moved[0].ndim - len(axes)]
    found = [function(*(x[at].ravel() for x in moved)) for at in np.ndindex(kept)]
    return np.reshape(found, (*kept, len(found[0])))


def exact_sums(labels, weights, bins):
    """Each correctly rounded."""
    return np.array([math.fsum(weights[labels == each].tolist()) for each in range(bins)])
