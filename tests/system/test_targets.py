"""Each instruction set's modules, and choosing among them."""

import shutil
import sys

import numpy as np
import pytest

import tvmkern as tk
from tvmkern import system
from tvmkern.language.kernel import Kernel
from tvmkern.runtime import devices
from tvmkern.runtime.cpu import hardware
from tvmkern.selection import select
from tvmkern.store.targets import Target
from tvmkern.tuning import candidates

from . import programs
from .emulator import Emulator
from .sandbox import ADD

_PRIMITIVES = (
    "sum.float32.float32",
    "argmax.float16.int64",
    "cumsum.uint8.uint64",
    "bincount.uint8.int64",
    "moving_min.float32.float32",
    "box_min.uint8.uint8",
    "moving_median.float32.float32",
    "saturating_add.uint8.uint8",
)
SAMPLE = [Kernel(*name.split(".")) for name in _PRIMITIVES]
SAMPLE += candidates.kernels(["imor_baseline", "median"], ["float32"], Target("cpu", "aarch64"))
LEVELS = [Target("cpu", f"x86-64-v{level}{system.TARGET_SUFFIX}") for level in (2, 3, 4)]


def check_sample(device):
    random = np.random.default_rng(0)
    for shape in ((37, 1003), (1003, 3)):
        x = random.integers(0, 256, shape, np.uint8)
        single, half = x.astype(np.float32), x.astype(np.float16) - 100
        for axis in (0, 1):
            padding = [(15, 15) if each == axis else (0, 0) for each in (0, 1)]
            windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, padding, "edge"), 31, axis)
            assert np.array_equal(tk.moving_min(single, 31, axis, device=device), windows.min(-1))
            assert np.array_equal(tk.sum(single, axis, device=device), x.sum(axis))
            assert np.array_equal(tk.argmax(half, axis, device=device), half.argmax(axis))
            assert np.array_equal(tk.cumsum(x, axis, device=device), x.cumsum(axis))
            assert np.array_equal(tk.median(single, axis, device=device), np.median(x, axis))
            if x.shape[axis] > 31:
                medians = tk.moving_median(single, 31, axis, device=device)
                inside = (slice(None),) * axis + (slice(15, -15),)
                assert np.array_equal(medians[inside], np.median(windows, -1)[inside])
            spiked = np.where(x > 250, single, 7)
            assert np.allclose(
                tk.imor_baseline(spiked, 9, axis, device=device), spiked.min(axis, keepdims=True)
            )
        assert np.array_equal(tk.bincount(x, 256, device=device), np.bincount(x.ravel(), None, 256))
        assert np.array_equal(tk.saturating_add(x, x, device=device), np.minimum(2 * single, 255))
    image = random.integers(0, 256, (37, 1003), np.uint8)
    boxes = np.lib.stride_tricks.sliding_window_view(np.pad(image, 3, "edge"), (7, 7))
    assert np.array_equal(tk.moving_min(image, 7, (0, 1), device=device), boxes.min((2, 3)))
    for step, axis in [(-1, 0), (2, 0), (2, 1)]:
        view = image.astype(np.float32)[:, ::step]
        assert np.array_equal(tk.sum(view, axis, device=device), view.sum(axis))


def _tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def test_the_sample_has_every_family():
    families = {kernel.family for kernel in select([], ["float32", "uint8"], LEVELS[0])}
    assert {kernel.family for kernel in SAMPLE} == families


@pytest.mark.parametrize("target", LEVELS, ids=str)
@pytest.mark.full
def test_each_x86_level_builds_and_runs_where_it_can(sandbox, make_bundle, cpu, target):
    sandbox.only(make_bundle(SAMPLE, [target]))
    if target in cpu.targets:
        sandbox.call(check_sample, "cpu")
    else:
        assert f"was built for {target}" in sandbox.call(programs.fail_to_add)


@pytest.mark.full
def test_aarch64_modules_run(make_bundle, tmp_path, monkeypatch):
    emulator = Emulator(_tool("qemu-aarch64"), tmp_path)
    monkeypatch.setenv("TVMKERN_BUNDLE", str(make_bundle(SAMPLE, emulator.targets)))
    monkeypatch.setitem(devices._found, emulator.kind, [emulator])
    check_sample(emulator.kind)


@pytest.fixture(scope="module")
def every_cpu(make_bundle):
    return make_bundle(_PRIMITIVES[-1:], [*LEVELS, Target("cpu", "aarch64")])


def test_the_best_module_that_fits_is_chosen(sandbox, every_cpu, cpu):
    assert cpu.targets[0].folder in sandbox.only(every_cpu).call(programs.add)


@pytest.mark.full
def test_a_processor_without_avx_gets_a_module_that_it_can_run(sandbox, every_cpu, cpu):
    if LEVELS[0] not in cpu.targets:
        pytest.skip("Python here is not an x86-64 program")
    sandbox.python = [_tool("qemu-x86_64"), "-cpu", "Nehalem", sys.executable]
    assert LEVELS[0].folder in sandbox.only(every_cpu).call(programs.add)


@pytest.mark.parametrize(("lacking", "best"), [("AVX512VL", 1), ("FMA3", 0), ("nothing", 2)])
def test_a_level_needs_all_its_features_and_all_below(monkeypatch, lacking, best):
    monkeypatch.setattr(system, "machine", lambda: "x86-64")
    features = dict.fromkeys(hardware.__cpu_features__, True) | {lacking: False}
    monkeypatch.setattr(hardware, "__cpu_features__", features)
    assert hardware.targets() == tuple(LEVELS[best::-1])


def test_a_missing_tool_is_named_with_its_cure(sandbox):
    sandbox.env["PATH"] = ""
    line = sandbox.refusal("build", "--target", "vulkan", *ADD, "-j", "1", "--out", "bundle")
    assert "glslang is not on PATH; install" in line
    assert not (sandbox.folder / "bundle").exists()
