"""A user's kernel, from a notebook to a bundle, and in the commands."""

import contextlib
import importlib
import json
import os
import shutil
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

import tvmkern as tk
from tvmkern import cli

from .sandbox import contents

X = np.float32([[3, 2, 4, 1], [5, 8, 6, 7]])
CELL = """
@tk.kernel
def excess(y, w, low):
    return (y[low:] {operator} w[low:] * GAIN).max()
"""
ANALYSIS = """
from collections import namedtuple
import numpy as np
import tvmkern as tk

Peak = namedtuple("Peak", "place rest")
NUMBER = 3
WEIGHTS = np.ones(4, np.float32)

@tk.kernel
def weighted(y, gain, w, offset=0):
    return y * w * gain + offset

def opened(y, window):
    return tk.opening(y, window)

def both(y):
    return y.min(), y.max()

def unlike(y):
    return y.argmax(), y.max()

def peak(y):
    return Peak(y.argmax(), y[1:])

def tabled(y):
    return y * WEIGHTS

def beyond(y):
    return y[9]

def band(y, low, high):
    return y[low:high].max()
"""


def notebook(operator):
    cell = {"__name__": "__main__", "tk": tk, "GAIN": 2}
    exec(CELL.format(operator=operator), cell)
    return cell


def _run_from_the_bundle(source):
    namespace = {"GAIN": 2}
    exec(f"import tvmkern as tk\n{source}", namespace)
    f, x = namespace["excess"], np.random.default_rng(0).random((6, 50, 7), np.float32)
    long = np.resize(x, 2**20 + 5)
    for y, w, low, axis in (
        (x, x[0, 0], 3, -1),
        (x[::-2, ::3].T, x[:3, :17].T, 0, 1),
        (x[:, :, 0], x[:, :1, 1], 2, 0),
        (x[0, :, 0], x[1, :, 0], 40, 0),
        (long, long[::-1], 1, 0),
    ):
        a, b = np.moveaxis(y, axis, -1), np.moveaxis(w, axis, -1) if w.ndim > 1 else w
        wanted = (a[..., low:] - b[..., low:] * 2).max(-1)
        assert np.array_equal(f(y, w, low, axis=axis), wanted)
        assert np.array_equal(f(y, w, low, axis=axis, keepdims=True).squeeze(axis), wanted)
    out = np.zeros((50, 6), np.float32).T[::-1]
    assert np.array_equal(f(x, x, 0, out=out), (-x).max(-1))
    with contextlib.suppress(ImportError):
        print(importlib.import_module("tvm"))


@pytest.mark.full
def test_a_kernel_goes_from_a_notebook_to_a_worker_and_a_bundle(sandbox):
    cell = notebook("+")
    assert cell["excess"](X, X[0], 1).tolist() == [12, 14]
    exec(CELL.format(operator="-"), cell)
    assert cell["excess"](X, X[0], 1).tolist() == [-1, 5]

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=1, processes=True, **options) as cluster, Client(cluster) as client:
        assert client.submit(cell["excess"], X, X[0], 1).result().tolist() == [-1, 5]
        assert cell["excess"](da.from_array(X, 1), X[0], 1).compute().tolist() == [-1, 5]

    folder = sandbox.folder / "kernels"
    tk.build(cell["excess"], X, X[0], 1, target="cpu", out=folder)
    before = contents(folder)
    tk.build(cell["excess"], X.T, X.T, 2, axis=0, target=["cpu"], out=str(folder))
    assert contents(folder) == before
    alone = sandbox.with_numpy_alone(folder)
    assert alone.call(_run_from_the_bundle, CELL.format(operator="-")) == ""


@pytest.mark.parametrize("has_bundle", [True, pytest.param(False, marks=pytest.mark.full)])
def test_the_call_that_a_miss_names_mends_it_in_one_go(warm, small_bundle, has_bundle):
    def main():
        @tk.kernel
        def tripled(y, dtype):
            return y * 3

        x = np.uint8([1, 2, 3])[::-1]
        for call, args, kwargs in (
            (tripled, [x], {"dtype": "any text"}),
            (np.subtract, [tk.asarray(x, "cpu"), 1], {}),
        ):
            try:
                call(*args, **kwargs)
            except tk.KernelNotBuiltError as error:
                eval(str(error).split("run: ")[1], globals(), locals())
                if os.environ.get("TVMKERN_BUNDLE"):
                    shutil.rmtree(os.environ["TVMKERN_CACHE"])
                print(np.asarray(call(*args, **kwargs)))

    warm.env["TVMKERN_NO_COMPILE"] = "1"
    if has_bundle:
        warm.only(shutil.copytree(small_bundle, warm.folder / "my kernels"))
    assert warm.call(main).splitlines() == ["[9 6 3]", "[2 1 0]"]


def test_an_update_builds_a_users_kernels_again(tmp_path):
    tk.build(notebook("-")["excess"], X, X[0], 1, target="cpu", out=tmp_path)
    current = (tmp_path / "manifest.json").read_text()
    manifest = json.loads(current)
    ((target, entries),) = manifest["modules"].items()
    for entry in entries.values():
        path = tmp_path / target.replace(":", "-") / entry["file"]
        entry["file"] = path.rename(path.with_name(f"old_{path.name}")).name
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert cli.main(["build", "--update", str(tmp_path)]) == 0
    assert (tmp_path / "manifest.json").read_text() == current


@pytest.mark.full
def test_a_cross_build_needs_no_hardware(tmp_path):
    targets = ["cpu:aarch64", "cuda:sm_90", "metal:arm64", "vulkan:portable"]
    tk.build(tk.kernel(lambda y: y - y.max()), X, target=targets, out=tmp_path)
    assert sorted(json.loads((tmp_path / "manifest.json").read_text())["modules"]) == targets


@pytest.mark.parametrize(
    ("arguments", "options", "error", "cause"),
    [
        ([lambda y: y, X], {}, TypeError, "@tk.kernel"),
        ([np.sort, X], {}, TypeError, "@tk.kernel"),
        ([np.add, 1, 2], {}, TypeError, "needs an array"),
        ([tk.opening, X], {}, TypeError, "window"),
        ([tk.opening, X, 0], {}, ValueError, "at least 1"),
        ([tk.sum, X], {"dim": "y"}, TypeError, "DataArray"),
        ([tk.sum, X.astype(complex)], {}, TypeError, "complex128"),
        ([tk.kernel(lambda y: y[y > 0]), X], {}, TypeError, "test_users_kernels.py"),
        ([tk.sum, X], {"target": "cpu:z80"}, ValueError, "unknown target"),
        ([tk.sum, X], {"target": []}, ValueError, "empty"),
        ([tk.sum, X], {"target": 90}, TypeError, "a target is a name"),
        ([tk.mean, X.astype(int)], {"target": ["cpu", "metal"]}, TypeError, "has no float64"),
    ],
)
def test_a_bad_build_writes_nothing(tmp_path, arguments, options, error, cause):
    with pytest.raises(error, match=cause):
        tk.build(*arguments, out=tmp_path / "kernels", **options)
    assert not list(tmp_path.iterdir())


# The commands


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs one in a folder with a module and some arrays. Gives its status and what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each])
    monkeypatch.setattr(sys, "path_importer_cache", {})
    Path("analysis.py").write_text(ANALYSIS)
    Path("broken.py").write_text("raise RuntimeError('one\\ntwo')")
    np.save("x.npy", X)
    np.save("w.npy", X[0])

    def run(line):
        return cli.main(line.split()), "".join(capsys.readouterr())

    yield run
    sys.modules.pop("analysis", None)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("analysis:weighted x.npy w.npy --set gain=2", X * X[0] * 2),
        ("analysis:weighted x.npy --set w=w.npy --set gain=2 --set offset=-inf", X - np.inf),
        ("analysis:opened x.npy --window 3 --axis 0", np.float32([X[0]] * 2)),
        ("analysis:both x.npy --keepdims", np.float32([[[1], [5]], [[4], [8]]])),
        ("analysis:unlike x.npy", {"f0": np.int64([2, 1]), "f1": np.float32([4, 8])}),
        ("analysis:peak x.npy", {"place": np.int64([2, 1]), "rest": X[:, 1:]}),
        ("tvmkern:opening x.npy --set window=3 --axis 0", np.float32([X[0]] * 2)),
    ],
)
def test_run_takes_a_users_function(command, line, expected):
    assert command(f"run {line} -o out.npy") == (0, "")
    found = np.load("out.npy")
    for name, column in expected.items() if isinstance(expected, dict) else [(..., expected)]:
        np.testing.assert_array_equal(found[name], column, strict=True)


@pytest.mark.full
def test_build_takes_a_users_function(command, sandbox):
    ops = "--op analysis:band --set low=1000 --set high=2000 --op analysis:weighted --set gain=2"
    assert command(f"build --target cpu {ops} --dtype float32 --out kernels")[0] == 0
    line = "build --target cpu --op analysis:tabled --length 4 --dtype float32 --update kernels"
    assert command(line)[0] == 0
    run = sandbox.with_numpy_alone(sandbox.folder / "kernels").command
    assert run("run", "analysis:band", "x.npy", "--set", "low=2", "--set", "high=4") == "[4. 7.]\n"
    assert run("run", "analysis:tabled", "w.npy") == "[3. 2. 4. 1.]\n"
    assert "run: tk.build(both, " in sandbox.refusal("run", "analysis:both", "x.npy")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run absent:f x.npy", "No module named 'absent'"),
        ("run broken:f x.npy", "RuntimeError: one two"),
        ("run analysis:absent x.npy", "has no attribute 'absent'"),
        ("run analysis:NUMBER x.npy", "not a function"),
        ("run analysis.py:both x.npy", "is not module:function"),
        ("run analysis:opened x.npy", "needs --window"),
        ("run analysis:band x.npy --set low=1", "needs high"),
        ("run analysis:both x.npy x.npy", "no parameter left"),
        ("run analysis:both x.npy --window 3", "takes no --window"),
        ("run analysis:both x.npy --set gain=3", "takes no --set gain"),
        ("run analysis:both x.npy --set gain", "NAME=VALUE"),
        ("run analysis:opened x.npy --window 3 --set window=3", "not both"),
        ("run analysis:weighted x.npy --set gain=1 --set w=absent.npy", "does not exist"),
        ("run analysis:beyond x.npy", "index 9 is out of bounds"),
        ("build --target cpu --op broken:f", "cannot import broken:f"),
        ("build --target cpu --op analysis:band", "--set does not give"),
        ("build --target cpu --op analysis:tabled", "lines of 4096 elements"),
        ("build --target cpu --op analysis:both --set gain=2", "--set gain"),
        ("build --target cpu --op sum --set ddof=2", "--set ddof"),
        ("build --target metal --op analysis:both --dtype float64", "has no float64"),
        ("tune --device cpu --op analysis:absent", "cannot import"),
        ("tune --device cpu --op analysis:band", "--set does not give"),
    ],
)
def test_a_bad_command_is_one_line(command, line, cause):
    status, printed = command(line)
    assert status
    assert len(printed.splitlines()) == 1
    assert cause in printed
