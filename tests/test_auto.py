"""The choice "auto" takes only a device that can do the job. Any Vulkan device plays the GPU."""

import json

import numpy as np
import pytest

import tvmkern as tk
from tests.vulkan_support import backend
from tvmkern import cli
from tvmkern.runtime import devices, loading

BYTES = np.uint8([1, 200])
ADD = ["--op", "saturating_add", "--dtype", "uint8"]


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """The only one. Being a new object, it has no module loaded yet."""
    found = type(backend())(backend().hardware, 0)
    found.is_software = False
    for kind, backends in (("cuda", "none"), ("metal", "none"), ("vulkan", [found])):
        monkeypatch.setitem(devices._found, kind, backends)
    for name in ("TVMKERN_DEVICE", "TVMKERN_BUNDLE", "TVMKERN_NO_COMPILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(loading, "_builders", [])  # a new compiler, which sees the test's PATH
    return found


def chosen(function, *args):
    return tk.explain(function, *args, device="auto").device.kind


def info(capsys):
    capsys.readouterr()
    assert not cli.main(["info", "--json"])
    return json.loads(capsys.readouterr().out)


def test_a_gpu_with_a_compiler_is_taken(gpu, capsys):
    assert tk.asarray(BYTES).device.kind == chosen(tk.saturating_add, BYTES, 1) == "vulkan"
    assert [info(capsys)[key] for key in ("auto", "passed_over")] == ["vulkan:0", {}]


def test_a_gpu_without_one_is_passed_over(gpu, monkeypatch, capsys):
    monkeypatch.setenv("PATH", "")
    assert tk.asarray(BYTES).device.kind == "cpu"
    assert tk.saturating_add(BYTES, 100, device="auto").tolist() == [101, 255]
    assert not cli.main(["info"])
    said = capsys.readouterr().out
    assert '"auto" is cpu\n  it passes over vulkan:0: ' in said
    assert "glslang is not on PATH; install it" in said
    assert not cli.main(["build", *ADD])
    said = capsys.readouterr()
    assert "passing over vulkan:0" in said.err
    assert said.out.startswith("cpu:")


def test_a_bundle_serves_for_what_it_holds(gpu, monkeypatch, tmp_path, capsys):
    assert not cli.main(["build", "--target", "vulkan", *ADD, "--out", str(tmp_path / "bundle")])
    for name, value in (("BUNDLE", tmp_path / "bundle"), ("CACHE", tmp_path / "empty")):
        monkeypatch.setenv(f"TVMKERN_{name}", str(value))
    monkeypatch.setenv("PATH", "")
    assert tk.asarray(BYTES).device.kind == chosen(tk.saturating_add, BYTES, 1) == "vulkan"
    assert tk.asarray([1.0]).device.kind == chosen(tk.saturating_sub, BYTES, 1) == "cpu"
    assert "float64 only; " in info(capsys)["passed_over"]["vulkan:0"]


def test_a_gpu_without_float64_is_passed_over_where_that_is_needed(gpu, capsys):
    gpu.dtypes = tuple(dtype for dtype in gpu.dtypes if dtype != "float64")
    assert tk.asarray(BYTES).device.kind == chosen(tk.sum, BYTES) == "vulkan"
    assert tk.asarray([1.0]).device.kind == chosen(tk.sum, [1.0]) == chosen(tk.mean, BYTES) == "cpu"
    assert tk.mean(BYTES, device="auto") == 100.5
    assert info(capsys)["passed_over"] == {"vulkan:0": "for float64 only; it has no float64"}


def test_the_setting_is_obeyed_even_if_it_cannot_work(gpu, monkeypatch):
    gpu.dtypes = ("uint8",)
    monkeypatch.setenv("TVMKERN_DEVICE", "vulkan")
    with pytest.raises(TypeError, match="has no float64"):
        tk.sum([1.0], device="auto")
