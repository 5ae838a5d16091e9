"""Inside users' kernels, on Dask arrays and DataArrays, from bundles and in the commands."""

import subprocess
import sys
from os import environ

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from scipy import ndimage

import tvmkern as tk
from tests.kernels.harness import check
from tvmkern.cli import main

from .support import assert_like, by_slice, skip_if_emulated

X, W = np.random.default_rng(0).random((2, 6, 50), np.float32)
MASK, LABELS, EDGES = W > 0.3, (X * 9).astype(np.int32), np.float32([0, 0.1, 0.5, 1])


def test_masks_in_a_kernel(request, device):
    skip_if_emulated(request, device)

    @tk.kernel
    def ours(y, mask):
        return np.std(y, correction=1, where=mask), tk.sum(y, where=y > 0.8)

    def theirs(y, mask):
        return y.std(ddof=1, where=mask), y.sum(where=y > 0.8)

    check(device, ours, X, MASK[0], reference=theirs)


def test_histograms_in_a_kernel(request, device):
    skip_if_emulated(request, device)

    def counted(library):
        def function(y, w):
            by_label = library.bincount(LABELS[0], weights=y)
            return (
                by_label,
                *library.histogram(y, EDGES),
                library.histogram(w, 4, (0, 1), weights=y)[0],
            )

        return function

    check(device, tk.kernel(counted(np)), X, W[0])
    check(device, tk.kernel(counted(tk)), X.T, W.T, axis=0, reference=counted(np))


@pytest.mark.parametrize("chunks", [(4, 20), (2, -1)])
def test_dask(chunks):
    x, w, labels = (
        da.from_array(X, chunks),
        da.from_array(W, (3, 35)),
        da.from_array(LABELS, chunks),
    )

    def check_lazy(found, wanted):
        assert found.dtype == wanted.dtype
        assert_like(found.compute(scheduler="sync"), wanted, 1e-5)

    for axis in (None, 0, 1):
        for given, mask in [(x, w > 0.3), (x, MASK), (X, w > 0.3)]:
            check_lazy(tk.sum(given, axis, where=mask), X.sum(axis, where=MASK))
        wanted = by_slice(lambda y, each: np.bincount(y, each, 9), axis, LABELS, W)
        check_lazy(tk.bincount(labels, weights=w, axis=axis), wanted)
        wanted = by_slice(lambda y: np.histogram(y, EDGES, density=True)[0], axis, X)
        check_lazy(tk.histogram(x, EDGES, density=True, axis=axis)[0], wanted)
    wanted = by_slice(lambda y, each: np.histogram(y, 4, (0, 1), weights=each)[0], 1, X, W[:1])
    check_lazy(tk.histogram(x, 4, (0, 1), weights=W[:1], axis=1)[0], wanted)
    for given, plain, options in [(x, X, {"weights": W, "density": True}), (w > 0.3, MASK, {})]:
        found = dask.compute(*tk.histogram(given, **options), scheduler="sync")
        for mine, numpys in zip(found, np.histogram(plain * np.uint8(1), **options), strict=True):
            assert_like(mine, numpys, 1e-5)
    check_lazy(tk.moving_max(w > 0.3, 3), ndimage.maximum_filter1d(MASK, 3))


@pytest.mark.parametrize("chunks", [None, 4])
def test_masks_and_weights_meet_by_name(chunks):
    x = xr.DataArray(X, {"row": np.arange(6) * 2}, ("row", "shift"), "counts")
    w = xr.DataArray(W.T, x.coords, ("shift", "row"))
    given = x.chunk(chunks) if chunks else x
    wanted = x[:, 0].copy(data=X.sum(1, where=MASK))
    xr.testing.assert_allclose(tk.sum(given, dim="shift", where=w > 0.3), wanted)
    assert_like(tk.sum(given, where=w[:, 0] > 0.3).values, X.sum(where=MASK[0]), 1e-5)

    counts, edges = tk.histogram(given, 4, (0, 1), weights=w[:, 0], density=True, dim="shift")
    wanted = by_slice(lambda y, each: np.histogram(y, 4, (0, 1), True, each)[0], 1, X, W[0])
    assert (counts.dims, edges.dims, counts.name) == (("row", "bin"), ("bin_edge",), "counts")
    assert counts["bin_center"].values.tolist() == [0.125, 0.375, 0.625, 0.875]
    assert_like(counts.values, wanted, 1e-5)
    again, _ = tk.histogram(given, edges.compute(), density=True)
    assert again.dims == ("bin",)
    assert_like(again.values, np.histogram(X, edges.values, density=True)[0], 1e-12)

    with pytest.raises(ValueError, match="'row', which the input lacks"):
        tk.sum(given[0], where=w > 0.3)
    with pytest.raises(ValueError, match="align"):
        tk.histogram(given, weights=w.assign_coords(row=np.arange(6)))


def test_a_bundle_serves_the_arguments_of_its_example(tmp_path):
    script = """
import numpy as np, tvmkern as tk
x = np.float32([[0, 1], [2, 3]])
print(tk.sum(x.T, where=np.array([True, False])), tk.bincount(np.int32([2, 2]), weights=x[1]))
tk.mean(x, where=x > 1)
"""
    tk.build(tk.sum, X, where=MASK, target="cpu", out=tmp_path / "bundle")
    tk.build(tk.bincount, LABELS, weights=W, target="cpu", out=tmp_path / "bundle")
    settings = {"BUNDLE": tmp_path / "bundle", "CACHE": tmp_path / "cache", "NO_COMPILE": 1}
    env = environ | {f"TVMKERN_{name}": str(value) for name, value in settings.items()}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert done.stdout == "1.0 [0. 0. 5.]\n", done.stderr
    assert "run: tk.build(tk.mean, " in done.stderr


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, array in {"x": X, "w": W, "mask": MASK, "edges": EDGES, "labels": LABELS}.items():
        np.save(name, array)

    def run(words):
        main(["run", *words.split(), "-o", "out.npy"])
        return np.load("out.npy")

    assert_like(run("sum x.npy --where mask.npy --axis 1"), X.sum(1, where=MASK), 1e-5)
    assert_like(run("var x.npy --correction 1"), X.var(ddof=1), 1e-5)
    assert_like(run("histogram x.npy --bins edges.npy")["count"], np.histogram(X, EDGES)[0])
    found = run("histogram x.npy --bins 0,0.25,1 --density")
    assert_like(found["count"], np.histogram(X, [0, 0.25, 1], density=True)[0], 1e-12)
    assert found["high"].tolist() == [0.25, 1]
    wanted = np.bincount(LABELS.ravel(), W.ravel())
    assert_like(run("bincount labels.npy --weights w.npy"), wanted, 1e-12)
