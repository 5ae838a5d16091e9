"""DataArrays, backed by NumPy and by Dask."""

import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from scipy import ndimage
from xarray.testing import assert_allclose, assert_identical

import tvmkern as tk


@pytest.fixture
def plain():
    values = np.random.default_rng(0).integers(0, 50, (3, 4, 20)).astype(np.float32)
    coords = {
        "y": ("y", [0.5, 1.5, 2.5], {"units": "um"}),
        "x": list("abcd"),
        "shift": np.linspace(100, 290, 20),
        "stage": (("y", "x"), np.arange(12).reshape(3, 4)),
        "laser": 532,
    }
    return xr.DataArray(values, coords, ("y", "x", "shift"), "counts", {"sample": "mica"})


@pytest.fixture(params=[None, {"y": 2, "shift": 6}], ids=["numpy", "dask"])
def cube(request, plain):
    return plain.chunk(request.param) if request.param else plain


def assert_same(found, wanted, source):
    """Values to rounding; labels exactly; and lazy if the source was."""
    assert (found.chunks is None) == (source.chunks is None)
    found = found.compute(scheduler="sync")
    assert_allclose(found, wanted)
    assert_identical(found, wanted.copy(data=found.data))


@pytest.mark.parametrize("name", ["sum", "mean", "std", "min", "max"])
@pytest.mark.parametrize("dim", [None, ..., "shift", ["y"], ("shift", "x")])
def test_reductions(cube, plain, name, dim):
    wanted = getattr(plain, name)(dim, keep_attrs=True)
    assert_same(getattr(tk, name)(cube, dim=dim), wanted, cube)


def test_axis_keepdims_and_several_results(cube, plain):
    low, high = tk.minmax(cube, 1, keepdims=True)
    assert_same(low, plain.min("x", keepdims=True, keep_attrs=True), cube)
    assert_same(high, plain.max("x", keepdims=True, keep_attrs=True), cube)
    assert_same(tk.argmax(cube, dim=["shift"]), plain.argmax("shift", keep_attrs=True), cube)


def test_stats(cube, plain):
    found, over = tk.stats(cube, dim=("y", "x")), {"dim": ("y", "x"), "keep_attrs": True}
    std, mean = plain.std(**over), plain.mean(**over)
    assert found.count == 12
    assert_same(found.std, std, cube)
    assert_same(found.range, plain.reduce(np.ptp, **over), cube)
    assert_same(found.coefficient_of_variation, std.copy(data=std.data / mean.data), cube)


def test_channels_keep_their_labels(cube, plain):
    found = tk.channel_stats(cube.transpose(..., "x"))
    assert_same(found[2].max, plain.sel(x="c").max(keep_attrs=True), cube)
    second = tk.channel_stats(cube, 7)[1]
    assert second.mean.coords.keys() == {"laser"}
    assert float(second.mean) == pytest.approx(plain.data.ravel()[1::7].mean())


def test_windows(cube, plain):
    def opened(*size):
        return plain.copy(data=ndimage.grey_opening(plain.data, size))

    assert_same(tk.opening(cube, 5), opened(1, 1, 5), cube)
    assert_same(tk.opening(cube, window=3, dim="x"), opened(1, 3, 1), cube)
    assert_same(tk.opening(cube, (7, 3), dim=("shift", "y")), opened(3, 1, 7), cube)


def test_cumsum(cube, plain):
    assert_same(tk.cumsum(cube, dim="y"), plain.copy(data=plain.data.cumsum(0)), cube)
    flat = xr.DataArray(plain.data.cumsum(), {"laser": 532}, "flat", "counts", plain.attrs)
    assert_same(tk.cumsum(cube), flat, cube)


def test_histograms_get_a_bin_dimension(cube, plain):
    columns = plain.transpose("x", ...).data.reshape(4, -1)
    frame = plain.isel(y=0, shift=0, drop=True).drop_vars("stage")

    def labelled(rows):
        return xr.DataArray(rows, frame.coords, ("x", "bin"), "counts", plain.attrs)

    counts, edges = tk.histogram(cube, 5, dim=("y", "shift"))
    numpy_edges = np.histogram_bin_edges(columns, 5)
    wanted = labelled([np.histogram(each, numpy_edges)[0] for each in columns])
    assert_same(counts.drop_vars("bin_center"), wanted, cube)
    assert_identical(tk.histogram(cube, 5, (plain.min(), plain.max()))[1], edges)
    assert edges.dims == ("bin_edge",)
    np.testing.assert_array_equal(edges, numpy_edges)
    np.testing.assert_allclose(counts.bin_center, (numpy_edges[1:] + numpy_edges[:-1]) / 2)

    wanted = labelled([np.bincount(each.astype(int), minlength=50) for each in columns])
    assert_same(tk.bincount(cube.astype("uint8"), dim=("y", "shift")), wanted, cube)
    assert tk.bincount(cube.astype("uint8").rename(x="bin"), 256, axis=0).dims[-1] == "bin_"


def test_operands_broadcast_by_name(cube, plain):
    image, dark = (
        cube.astype("uint8"),
        plain.isel(x=0, drop=True).drop_vars("stage").T.astype("uint8"),
    )

    def minus(values):
        return plain.copy(data=np.maximum(plain.data - values, 0).astype("uint8"))

    assert_same(tk.saturating_sub(image, dark), minus(plain.data[:, :1]), cube)
    assert_same(tk.saturating_sub(image, dark.data[:, 0]), minus(plain.data[0, 0]), cube)
    assert_same(tk.saturating_sub(a=image, b=20), minus(20), cube)
    with pytest.raises(ValueError, match="exact"):
        tk.saturating_sub(image, dark.assign_coords(y=[1, 2, 3]))


def test_a_missing_name_stays_missing(cube):
    cube.name = None
    assert tk.sum(cube).name is tk.saturating_add(cube.astype("uint8"), 1).name is None


def test_out(plain):
    wanted, values = plain.copy(data=ndimage.minimum_filter1d(plain.data, 3)), plain.data.copy()
    assert tk.moving_min(plain, 3, out=values).data is values
    assert tk.moving_min(plain, 3, out=plain) is plain
    assert_identical(plain, wanted)
    with pytest.raises(ValueError, match="out has dimensions"):
        tk.moving_min(plain, 3, out=plain.T)
    with pytest.raises(TypeError, match="out= cannot be used with Dask"):
        tk.moving_min(plain.chunk(), 3, out=plain)


def test_refusals(cube):
    with pytest.raises(TypeError, match="not both"):
        tk.opening(cube, 3, -1, dim="shift")
    with pytest.raises(ValueError, match="'time' not found"):
        tk.sum(cube, dim="time")
    with pytest.raises(TypeError, match="not a Dataset"):
        tk.sum(cube.to_dataset())
    with pytest.raises(TypeError, match="dim= names"):
        tk.sum(np.ones(3), dim="x")


def test_a_subclass_is_a_data_array(plain):
    class Spectra(xr.DataArray):
        __slots__ = ()

    assert tk.max(Spectra(plain), dim="shift").dims == ("y", "x")


@pytest.mark.parametrize(
    "script",
    [
        "tk.max([1.0]); assert not {'dask', 'xarray'} & set(sys.modules)",
        # xarray imports Dask wherever it finds it, so here it is made to look missing.
        "sys.modules['dask'] = None; import xarray; tk.max(xarray.DataArray([1.0])).dims",
        "sys.modules['xarray'] = None; import dask.array; tk.max(dask.array.ones(2)).compute()",
    ],
)
def test_a_library_is_needed_only_if_the_caller_uses_it(script):
    subprocess.run([sys.executable, "-c", f"import sys, tvmkern as tk; {script}"], check=True)
