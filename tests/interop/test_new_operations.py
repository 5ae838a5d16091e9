"""Operations that interop has never heard of work on Dask arrays and DataArrays."""

from functools import partial

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import tvmkern as tk
from tvmkern.language.functions import table
from tvmkern.language.loops import iterate
from tvmkern.language.places import sliced
from tvmkern.operations.operation import Operand, operation

from .chunkings import computed, cut, lazy_parts

new = partial(operation, part_of="test")


@new
def snv(x: Operand, axis=-1, *, dim=None):
    return (x - tk.mean(x, axis, keepdims=True)) / tk.std(x, axis, keepdims=True)


@new
def residue(x: Operand, axis=-1, *, dim=None):
    return x - tk.opening(x, 5, axis)


@new
def peak(x: Operand, axis=-1, *, dim=None):
    return tk.argmax(tk.white_tophat(x, 5, axis), axis)


@new
def envelope(x: Operand, axis=-1, *, dim=None):
    return tk.moving_min(x, 3, axis), tk.moving_max(tk.moving_max(x, 3, axis), 5, axis)


@new
def share_so_far(x: Operand, axis=-1, *, dim=None):
    """A chunk's length in place of the line's would show."""
    return tk.cumsum(x, axis) / x.shape[axis]


@new
def steps(x: Operand, axis=-1, *, dim=None):
    axis, length = axis % x.ndim, x.shape[axis] - 1
    return sliced(x, axis, 1, length) - sliced(x, axis, 0, length)


@new
def moment(x: Operand, axis=-1, *, dim=None):
    places = table(np.arange(x.shape[axis]), x.dtype, x, axis % x.ndim)
    return tk.sum(x * places, axis)


@new
def flooded(x: Operand, axis=-1, *, dim=None):
    """Each step spreads the maximum by one place, until it covers its line."""

    def step(states):
        (level,) = states
        higher = tk.moving_max(level, 3, axis, nan_policy="propagate")
        return [higher], tk.max(higher - level, axis, keepdims=True) == 0

    return iterate(step, [x], axis % x.ndim, 100)[0]


@new
def less_dark(x: Operand, dark: Operand, axis=0, *, dim=None):
    return tk.moving_max(x - tk.max(dark, axis, keepdims=True), 3, axis)


@new
def correlation(a: Operand, b: Operand, axis=-1, *, dim=None):
    return tk.sum(a * b, axis)


def _opened(x, axis):
    return ndimage.maximum_filter1d(ndimage.minimum_filter1d(x, 5, axis), 5, axis)


REFERENCES = {
    snv: lambda x, axis: (x - x.mean(axis, keepdims=True)) / x.std(axis, keepdims=True),
    residue: lambda x, axis: x - _opened(x, axis),
    peak: lambda x, axis: (x - _opened(x, axis)).argmax(axis),
    envelope: lambda x, axis: (
        ndimage.minimum_filter1d(x, 3, axis),
        ndimage.maximum_filter1d(x, 7, axis),
    ),
    share_so_far: lambda x, axis: x.cumsum(axis) / x.shape[axis],
    steps: lambda x, axis: np.diff(x, axis=axis),
    moment: lambda x, axis: np.moveaxis(x, axis, -1) @ np.arange(x.shape[axis], dtype=x.dtype),
    flooded: lambda x, axis: np.broadcast_to(x.max(axis, keepdims=True), x.shape),
}
X = np.random.default_rng(0).integers(0, 30, (7, 24)).astype(np.float32)
CUBE = xr.DataArray(
    X,
    {"y": np.arange(7) / 2, "shift": np.linspace(100, 330, 24), "laser": 532},
    ("y", "shift"),
    "counts",
    {"sample": "mica"},
)


def assert_close(found, wanted):
    for each, reference in zip(lazy_parts(found), lazy_parts(wanted), strict=True):
        np.testing.assert_allclose(each, reference, 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize("function", REFERENCES)
@settings(max_examples=12)
@given(cut(X), st.sampled_from([0, -1]))
def test_any_chunking(function, lazy, axis):
    result = function(lazy, axis)
    assert_close(computed(result), REFERENCES[function](X, axis))
    for each in lazy_parts(result):
        if each.shape == X.shape:
            assert each.chunks == tuple(tuple(filter(None, sizes)) for sizes in lazy.chunks)


@pytest.mark.parametrize("function", REFERENCES)
@pytest.mark.parametrize("chunks", [None, {"y": 3, "shift": 10}], ids=["numpy", "dask"])
def test_labels(function, chunks):
    result = function(CUBE.chunk(chunks) if chunks else CUBE, dim="y")
    wanted = REFERENCES[function](X, 0)
    for found, values in zip(lazy_parts(result), lazy_parts(wanted), strict=True):
        assert (found.chunks is None) == (chunks is None)
        assert_close(found.values, values)
        frame = CUBE if values.shape == X.shape else CUBE.drop_vars("y")
        labelled = xr.DataArray(found.values, frame.coords, CUBE.dims[-values.ndim :], "counts")
        xr.testing.assert_identical(found, labelled.assign_attrs(CUBE.attrs))


@settings(max_examples=12)
@given(cut(X), cut(X[:3] / 2) | st.just(X[:3] / 2))
def test_operands_of_other_lengths_and_chunks(lazy, dark):
    wanted = ndimage.maximum_filter1d(X - X[:3].max(0) / 2, 3, 0)
    assert_close(computed(less_dark(lazy, dark)), wanted)


@pytest.mark.parametrize("chunks", [None, {"y": 3, "shift": 10}], ids=["numpy", "dask"])
def test_a_reduction_of_two_operands_finds_its_dimension_by_name(chunks):
    profile = CUBE.isel(shift=0, drop=True)
    found = correlation(CUBE.chunk(chunks) if chunks else CUBE, profile, dim="y")
    xr.testing.assert_identical(found.compute(), (CUBE * profile).sum("y").assign_attrs(CUBE.attrs))


def test_a_reduction_after_a_window_joins_no_chunks():
    x = da.ones(10**12, dtype="float32", chunks=10**10)
    ours = [each for name, each in peak(x).dask.layers.items() if name.startswith("test")]
    assert sorted(map(len, ours)) == [1, x.npartitions, x.npartitions]


@pytest.mark.parametrize("chunks", [None, {"shift": 10}], ids=["numpy", "dask"])
def test_the_statistics_of_nothing_keep_their_labels(chunks):
    found = tk.stats((CUBE.chunk(chunks) if chunks else CUBE)[:0], dim="y").mean
    xr.testing.assert_identical(found.compute(), xr.zeros_like(CUBE.isel(y=0, drop=True)))
