"""Users' kernels on Dask arrays and DataArrays."""

from typing import NamedTuple

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import tvmkern as tk
from tvmkern import dispatch, plan_cache
from tvmkern.runtime import loading
from tvmkern.store.advice import Miss

X = np.random.default_rng(0).random((4, 12, 5), np.float32)
SHIFT = np.linspace(100, 1200, 12, dtype=np.float32)
CUBE = xr.DataArray(
    X,
    {"y": [0, 2, 4, 6], "shift": SHIFT, "nm": ("shift", 1 / SHIFT), "laser": 532},
    ("y", "shift", "x"),
    name="intensity",
    attrs={"sample": "mica"},
)


class Peak(NamedTuple):
    position: float
    scaled: np.ndarray
    steps: np.ndarray


@tk.kernel
def peak(y, w):
    return Peak(w[np.argmax(y)], y * w, np.diff(y))


@tk.kernel
def scaled(y, /, *more):
    return y * more[0]


def assert_same(lazy, wanted):
    assert type(lazy) is type(wanted)
    for each, found, expected in zip(lazy, dask.compute(*lazy), wanted, strict=True):
        assert (each.shape, each.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_array_equal(found, expected, strict=True)


# Dask


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("chunks", [-1, 1, (3, 5, 2), ((0, 4), (11, 0, 1), (1, 4))])
def test_any_chunking_gives_numpys_results(chunks, keepdims):
    x = da.from_array(X, chunks)
    for w in (SHIFT, X[::-1], X[:1, :, :1]):
        wanted = peak(X, w, axis=1, keepdims=keepdims)
        for given in (w, da.from_array(w, 2)):
            assert_same(peak(x, given, axis=1, keepdims=keepdims), wanted)
    assert_same(peak(X[:, :, :1], x, axis=1), peak(X[:, :, :1], X, axis=1))


def test_any_axis_and_rank():
    for axis in range(3):
        w = np.arange(X.shape[axis], dtype=np.float32)
        assert_same(peak(da.from_array(X, 2), w, axis=axis), peak(X, w, axis=axis))
    assert_same(peak(da.from_array(X[0, :, 0], 5), SHIFT), peak(X[0, :, 0], SHIFT))
    assert_same(peak(da.from_array(X[:0], 2), SHIFT, axis=1), peak(X[:0], SHIFT, axis=1))
    x = da.from_array(X, 2)
    np.testing.assert_array_equal(scaled(x, x.max()), X * X.max())
    np.testing.assert_array_equal(scaled(x[..., :0], x[..., :0]), X[..., :0])


@pytest.mark.full
def test_a_histogram_of_each_line_along_any_axis():
    counted = tk.kernel(lambda y: (np.histogram(y, 3, (0, 1))[0] * 2, y.max()))
    for axis in range(3):
        assert_same(counted(da.from_array(X, (3, 5, 2)), axis=axis), counted(X, axis=axis))


def test_only_the_lines_are_joined_and_nothing_runs_until_asked(monkeypatch):
    calls, call = [], dispatch.call
    monkeypatch.setattr(
        dispatch, "call", lambda *given, **named: calls.append(given) or call(*given, **named)
    )
    found = peak(da.from_array(X, (3, 6, 2)), SHIFT, axis=1)
    assert found.position.chunks == ((3, 1), (2, 2, 1))
    assert found.steps.chunks == ((3, 1), (11,), (2, 2, 1))
    assert not calls
    dask.compute(*found)
    assert len(calls) == 6


def test_errors_are_numpys():
    x = X.copy()
    x[3, 7, 4] = np.nan
    opened = tk.kernel(lambda y: tk.opening(y, 3))
    with pytest.raises(
        ValueError, match=r"test_kernels.py:\d+: the input holds nan at index \(3, 7, 4\)"
    ):
        opened(da.from_array(x, 2), axis=1).compute()
    of_shared = tk.kernel(lambda y, w: y * tk.opening(w, 3))
    with pytest.raises(ValueError, match=r"nan at index \(0, 7, 0\)"):
        of_shared(da.from_array(X, 2), x[3, :, 4], axis=1)[2:].compute()
    lazy = tk.kernel(lambda y: y[np.argmax(y) + 1])(da.from_array(np.sort(X), 2))
    with pytest.raises(IndexError, match=r"test_kernels.py:\d+: .* out of bounds"):
        lazy.compute()
    with pytest.raises(ValueError, match="test_kernels"):
        peak(da.from_array(X, 2), SHIFT)
    with pytest.raises(TypeError, match="out="):
        scaled(da.from_array(X, 2), 2, out=X)


def test_a_tasks_name_follows_from_what_it_computes():
    x = da.from_array(X, 2)

    def name(source, *arguments, **captured):
        return tk.kernel(eval(source, captured))(x, *arguments).name

    def names():
        return [
            name("lambda y: y * a", a=2),
            name("lambda y: y + a", a=2),
            name("lambda y: y * a", a=3),
            name("lambda y: y * a", a=np.arange(5.0)),
            name("lambda y: y * a", a=np.ones(5)),
            name("lambda y, a: y * a", 0.0),
            name("lambda y, a: y * a", -0.0),
            name("lambda y, a: y * a", np.ones(5)),
            name("lambda y, a: y * a", np.zeros(5)),
        ]

    assert names() == names()
    assert len(set(names())) == len(names())


def test_advice_from_a_task_names_the_kernel(monkeypatch):
    def missing(kernel, backend):
        raise Miss(kernel, backend.targets[0], None, "is not built").error()

    monkeypatch.setattr(plan_cache, "plans", {})
    monkeypatch.setattr(loading, "find", missing)
    with pytest.raises(tk.KernelNotBuiltError, match=r"run: tk\.build\(scaled, "):
        scaled(da.from_array(X, 2), 2).compute()


@pytest.mark.full
def test_workers_in_other_processes_need_none_of_the_users_code():
    cell = {"__name__": "__main__", "tk": tk, "GAIN": np.arange(5, dtype=np.float32)}
    exec("@tk.kernel\ndef gained(y):\n    return y * GAIN", cell)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        for f in (cell["gained"], tk.kernel(lambda y: y * np.arange(5, dtype=np.float32))):
            x, wanted = da.from_array(X, (2, 5, 5)), X * cell["GAIN"]
            np.testing.assert_array_equal(f(x.rechunk(2)).compute(), wanted)
            np.testing.assert_array_equal(x.map_blocks(f).compute(), wanted)
            np.testing.assert_array_equal(client.submit(f, X).result(), wanted)
        assert_same(peak(x, SHIFT, axis=1), peak(X, SHIFT, axis=1))


# xarray


@pytest.mark.parametrize("cube", [CUBE, CUBE.chunk(2)], ids=["numpy", "dask"])
def test_results_keep_the_labels_that_fit(cube):
    found = peak(cube, cube["shift"], dim="shift")
    assert isinstance(found, Peak)
    assert all((each.chunks is None) == (cube.chunks is None) for each in found)
    wanted = peak(X, SHIFT, axis=1)
    xr.testing.assert_identical(found.position, CUBE.isel(shift=0, drop=True).copy(data=wanted[0]))
    xr.testing.assert_identical(found.scaled, CUBE.copy(data=wanted.scaled))
    steps = CUBE.drop_vars(["shift", "nm"]).isel(shift=slice(1, None)).copy(data=wanted.steps)
    xr.testing.assert_identical(found.steps, steps)
    kept = peak(cube, SHIFT, axis=1, keepdims=True).position
    assert (kept.shape, set(kept.coords)) == ((4, 1, 5), {"y", "laser"})


@pytest.mark.parametrize("cube", [CUBE, CUBE.chunk(2)], ids=["numpy", "dask"])
def test_other_arrays_align_by_name(cube):
    runs = xr.DataArray(X[:3, :, 0], {"run": [7, 8, 9], "shift": SHIFT}, ("run", "shift"))
    for other in (cube.T, cube[0], cube[:, 0, 0], cube[0, :, 0], cube.max(), runs):
        wanted = CUBE * other.reset_coords(drop=True)
        xr.testing.assert_equal(scaled(cube, other, dim="shift"), wanted)
    xr.testing.assert_equal(scaled(cube[0, :, 0], runs), CUBE[0, :, 0] * runs)
    with pytest.raises(ValueError, match="exact"):
        scaled(cube, cube[::-1], dim="shift")
    with pytest.raises(ValueError, match="exact"):
        scaled(cube, cube["shift"][::-1], dim="shift")


def test_a_line_of_another_length_may_have_any_dimension():
    smooth, cube = tk.kernel(lambda y, w: np.convolve(y, w, "same")), CUBE.chunk(2)
    taps = xr.DataArray(np.ones((3, 4), np.float32), {"tap": [-1, 0, 1]}, ("tap", "y"))
    for weights in (taps, taps[:, 0], cube["shift"][:3]):
        xr.testing.assert_identical(smooth(cube, weights, dim="shift").coords, CUBE.coords)
    with pytest.raises(ValueError, match="could be its line"):
        smooth(cube, taps.rename(y="other"), dim="shift")


@pytest.mark.parametrize(
    ("function", "keeps"),
    [
        (lambda y: y - y.mean(), True),
        (lambda y: tk.white_tophat(y, 3), True),
        (lambda y: np.gradient(y), True),
        (lambda y: np.gradient(y, SHIFT, edge_order=2), True),
        (lambda y: np.diff(y, prepend=y[0]), True),
        (lambda y: np.cumsum(y[::-1])[::-1], True),
        (lambda y: tk.recur(lambda s, v: s + v, y[0], y, reverse=True), True),
        (lambda y: np.convolve(np.pad(y, 1, "reflect"), np.ones(3), "valid"), True),
        (lambda y: SHIFT[(y * 3).astype(int)], True),
        (lambda y: y.max() * SHIFT, True),
        (lambda y: y - np.median(y), True),
        (lambda y: tk.imor_baseline(y, 3) + tk.rolling_ball_baseline(y, 3), True),
        (lambda y: tk.iterate(lambda s: (s / 2 + y, False), np.zeros_like(y), 3), True),
        (lambda y: y[::-1] * SHIFT, False),
        (lambda y: np.roll(y, 2), False),
        (lambda y: y[np.arange(12) ^ 1], False),
        (lambda y: np.histogram(y, 12, (0, 1))[0], False),
        (lambda y: y[1:], False),
    ],
)
def test_the_lines_coordinates_go_if_its_length_or_order_changes(function, keeps):
    for cube in (CUBE, CUBE.transpose(..., "shift"), CUBE[0, :, 0]):
        found = tk.kernel(function)(cube.chunk(), dim="shift")
        assert found.dims == cube.dims
        assert set(found.coords) == {"y", "laser", *(["shift", "nm"] if keeps else [])}


def test_the_first_array_decides_the_kind_of_the_result():
    assert type(scaled(X, CUBE["shift"], axis=1)) is np.ndarray
    with pytest.raises(TypeError, match="dim="):
        scaled(X, CUBE["shift"], dim="shift")
    with pytest.raises(TypeError, match="not both"):
        scaled(CUBE, 2, dim="shift", axis=1)
    with pytest.raises(ValueError, match="not found"):
        scaled(CUBE, 2, dim="time")


def test_out():
    for out in (xr.zeros_like(CUBE), np.zeros_like(X)):
        scaled(CUBE, CUBE["shift"], dim="shift", out=out)
        np.testing.assert_array_equal(out, X * SHIFT[:, None])
        with pytest.raises(TypeError, match="single result"):
            peak(CUBE, SHIFT, dim="shift", out=out)
