"""Filters and fitted baselines, whose lines Dask joins and whose labels xarray keeps."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr

import tvmkern as tk
from tests.required import required
from tests.test_baselines import generated

NAMES = ["correlate1d", "gaussian_filter1d", "savgol_filter", "whittaker_smooth"]
NAMES += [f"{method}_baseline" for method in ("asls", "arpls", "airpls", "snip", "modpoly")]


def labelled(x):
    shift = np.linspace(10, 40, len(x)) ** 2
    return xr.DataArray(x, {"shift": shift, "at": range(x.shape[1])}, attrs={"units": "counts"})


@pytest.mark.parametrize("name", NAMES)
def test_chunks_and_labels_are_kept(name):
    function, x = getattr(tk, name), labelled(generated(7, 60).T)
    options = required(function)
    wanted = x.copy(data=function(x.data, axis=0, **options))
    xr.testing.assert_identical(function(x, dim="shift", **options), wanted)
    lazy = x.chunk({"shift": 25, "at": 4})
    found = function(lazy, dim="shift", **options)
    assert found.chunks == lazy.chunks
    xr.testing.assert_allclose(found.compute(scheduler="sync"), wanted, atol=1e-3)


@pytest.mark.parametrize("chunks", [None, 5])
def test_weights_meet_their_lines_by_name_or_by_axis(chunks):
    x = labelled(generated(12, 12))
    weights, smooth = x.copy(data=np.random.default_rng(0).random((12, 12))), tk.whittaker_smooth
    given = x.chunk(chunks) if chunks else x
    for each in (weights, weights.isel(at=0, drop=True)):
        wanted = x.copy(data=smooth(x.data, 10, 0, weights=each.data))
        for form in (each.T, each.data, *([da.from_array(each.data, 7)] if chunks else [])):
            xr.testing.assert_allclose(smooth(given, 10, dim="shift", weights=form), wanted)


def test_a_coordinate_serves_as_x_data():
    x = labelled(generated(3, 50).T)
    wanted = tk.modpoly_baseline(x.data, 0, x_data=x["shift"].data)
    for given in (x, x.chunk(20)):
        found = tk.modpoly_baseline(given, dim="shift", x_data=x["shift"])
        np.testing.assert_allclose(found, wanted, atol=1e-3)


def test_a_nan_is_found_in_its_chunk():
    x = generated(7, 60)
    x[5, 40] = np.nan
    with pytest.raises(ValueError, match=r"nan at index \(5, 40\)"):
        tk.asls_baseline(da.from_array(x, (4, 25))).compute(scheduler="sync")
