"""Inside users' kernels, on Dask arrays and DataArrays, and in the commands."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr

import tvmkern as tk
from tests.kernels.harness import check
from tvmkern.cli import main

from .support import assert_same, lines, moving_medians, quietly, sampled
from .test_clipping import frames


def test_in_a_kernel(request, device):
    sampled(request, device)

    @tk.kernel
    def robust(y, q, window):
        rest = y - tk.moving_median(y, window)
        spread = tk.median(abs(rest)) + tk.quantile(rest, q, method="higher")
        return rest / spread, tk.sigma_clipped_stats(y, sigma=2)[1], tk.percentile(y, [5, 95])

    for shape, axis in [((5, 301), 1), ((40, 19), 0)]:
        check(device, robust, frames(shape), 0.9, 7, axis=axis)


@pytest.mark.parametrize("chunks", [(2, 3, 7), (5, -1, -1)])
def test_dask_joins_the_lines(chunks):
    x = lines(30, 20).reshape(5, 6, 20)
    lazy = da.from_array(x, chunks)
    for axis in (None, 0, 2, (0, 2), ()):
        for keepdims in (False, True):
            for name, args in [("nanmedian", ()), ("quantile", (0.3,)), ("percentile", ([5, 60],))]:
                options = {"axis": axis, "keepdims": keepdims}
                found = getattr(tk, name)(lazy, *args, **options)
                wanted = getattr(tk, name)(x, *args, **options)
                assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
                assert_same(found.compute(scheduler="sync"), wanted)
    assert tk.median(lazy, 2).chunks == lazy.chunks[:2]
    found = tk.moving_median(lazy, 9, nan_policy="omit")
    assert found.chunks == lazy.chunks
    assert_same(found.compute(scheduler="sync"), moving_medians(x, 9, -1, "omit"))
    x = frames(x.shape)
    for axis in (None, 0, (1, 2)):
        found = da.compute(
            *tk.sigma_clipped_stats(da.from_array(x, chunks), axis), scheduler="sync"
        )
        np.testing.assert_allclose(found, tk.sigma_clipped_stats(x, axis), 1e-5)


@pytest.fixture
def plain_xarray():
    with xr.set_options(use_numbagg=False, use_bottleneck=False):
        yield


@pytest.mark.usefixtures("plain_xarray")
@pytest.mark.parametrize("chunks", [None, 2])
def test_labels(chunks):
    coordinates = {"frame": [5, 6, 7], "row": [1.5, 2.5, 3.5], "column": list("abcd")}
    x = xr.DataArray(frames((3, 3, 4)), coordinates, name="counts")
    given = x.chunk(chunks) if chunks else x
    for dim in ("frame", ["row", "column"], None):
        xr.testing.assert_identical(tk.median(given, dim=dim), x.median(dim))
        wanted = quietly(x.quantile, [0.1, 0.5, 0.8], dim)
        xr.testing.assert_identical(tk.quantile(given, [0.1, 0.5, 0.8], dim=dim), wanted)
        for each in tk.sigma_clipped_stats(given, dim=dim):
            xr.testing.assert_identical(each * 0, x.median(dim) * 0)
    assert tk.nanpercentile(given, [2, 98], dim="row")["percentile"].data.tolist() == [2, 98]
    wanted = x.rolling(column=3, center=True, min_periods=1).median().astype("float32")
    xr.testing.assert_identical(tk.moving_median(given, 3, dim="column"), wanted)


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", x := frames((9, 30)))
    main(["run", "percentile", "in.npy", "--q", "5,95", "--method", "lower", "-o", "out.npy"])
    assert_same(np.load("out.npy"), np.percentile(x, [5, 95], method="lower"))
    main(["run", "sigma_clipped_stats", "in.npy", "--axis", "0", "--sigma", "2", "-o", "out.npy"])
    assert_same(np.load("out.npy"), np.stack(tk.sigma_clipped_stats(x, 0, sigma=2)))
