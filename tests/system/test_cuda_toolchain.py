"""Compiling for CUDA, and matching the compiler to the card and driver. No GPU is needed."""

import ctypes
import io
import sys
from types import SimpleNamespace

import pytest
from elftools.elf.elffile import ELFFile

import tvmkern as tk
from tvmkern.compiler import nvrtc, tools
from tvmkern.language.kernel import Kernel
from tvmkern.runtime import cuda, devices, loading
from tvmkern.runtime.cuda.driver import Driver
from tvmkern.store.builder import build_all
from tvmkern.store.bundle import Bundle
from tvmkern.store.cache import Spec
from tvmkern.store.module import Module
from tvmkern.store.targets import Target

from .sandbox import ADD
from .test_targets import SAMPLE

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="there is no CUDA on macOS")
COPY = Kernel("convert", "uint8", "uint8")


def card(arch=90, driver=(13, 0)):
    """A backend on a driver that only answers questions."""
    facts = {75: arch // 10, 76: arch % 10}

    def get(kind, name, *arguments):
        return facts.get(arguments[0], 1) if name == "cuDeviceGetAttribute" else 1

    return cuda.Cuda(SimpleNamespace(get=get, call=lambda *_: None, version=driver), 0)


@pytest.mark.full
def test_modules_hold_machine_code_and_ptx(make_bundle):
    target = Target("cuda", "sm_90")
    bundle = Bundle(make_bundle(SAMPLE, [target]))
    for kernel in SAMPLE:
        module, _ = bundle.load(kernel, target)
        machine_code, ptx = cuda.images(module)
        elf = ELFFile(io.BytesIO(machine_code))
        assert all(elf.get_section_by_name(f".text.{entry}") for entry in module.entries)
        assert b".target sm_90" in ptx
        assert ptx.endswith(b"\0")


def test_a_card_newer_than_the_compiler_gets_ptx(make_bundle):
    target = Target("cuda", "sm_990")
    module, _ = Bundle(make_bundle([str(COPY)], [target])).load(COPY, target)
    (ptx,) = cuda.images(module)
    assert b".target sm_" in ptx


def test_no_other_program_is_needed(sandbox):
    sandbox.env |= {"PATH": "", "CUDA_HOME": str(sandbox.folder)}
    assert "2 built" in sandbox.command("build", "--target", "cuda:sm_80", *ADD, "--out", "b")


def test_tvm_only_prints_even_beside_a_gpu(sandbox):
    """There, TVM has this function, and hands it the source before our prelude is added."""

    def main():
        sys.modules["torch"] = None
        import tvm

        from tvmkern.compiler.lower import compile_module
        from tvmkern.store.cache import Kernel, Spec, Target

        def compile_printout(*_):
            raise RuntimeError("TVM compiled its own printout")

        tvm.register_global_func("ffi.Module.create.cuda", compile_printout, override=True)
        kernel = Kernel("count_nonzero", "float32", "int64")
        assert compile_module(Spec(kernel, Target("cuda", "sm_90"), {}, {}))

    sandbox.call(main)


def test_an_error_shows_its_cause():
    with pytest.raises(tools.ToolError, match=r'module.cu\(1\): error: .*"missing" is undefined'):
        nvrtc.compile_source("__global__ void k(int *x) { *x = missing; }", "sm_80")
    log = "NVRTC compilation failed:\n\nk.cu(3): error: no such name\n  x = y;\n"
    assert tools.cause(log) == "k.cu(3): error: no such name"
    assert tools.cause("Check failed:\nthe reason") == "Check failed:; the reason"


def test_a_missing_compiler_is_named_with_its_cure(sandbox):
    def hide(event, arguments):
        if event == "ctypes.dlopen" and "nvrtc" in str(arguments[0]):
            from cuda import pathfinder

            raise pathfinder.DynamicLibNotFoundError

    sandbox.audit(hide)
    line = sandbox.refusal("build", "--target", "cuda:sm_90", *ADD, "-j", "1", "--out", "bundle")
    assert "was not found; run: pip install 'tvmkern[cuda]'" in line.replace('"', "'")
    assert not (sandbox.folder / "bundle").exists()


def test_a_card_too_old_is_named(sandbox):
    line = sandbox.refusal("build", "--target", "cuda:sm_35", *ADD, "-j", "1")
    assert "or later, not sm_35" in line
    with pytest.raises(tk.DeviceError, match="is sm_37, and kernels need sm_50 or later"):
        card(37)


@pytest.mark.parametrize(
    ("driver", "target", "toolchain", "cure"),
    [
        ((12, 0), "sm_86", "12.9", None),
        ((13, 0), "sm_75", "12.9", None),
        ((12, 4), "sm_80", "12.9", None),
        ((12, 4), "sm_75", "12.9", "build for cuda:sm_86"),
        ((12, 8), "sm_86", "13.0", "tvmkern[cuda]"),
        ((11, 8), "sm_86", "12.9", "update NVIDIA's driver"),
    ],
)
def test_a_driver_too_old_is_named_with_its_cure(driver, target, toolchain, cure):
    found = card(86, driver).obstacle(Target("cuda", target), toolchain)
    assert cure in found if cure else found is None


def test_a_driver_that_refuses_a_module_names_the_cure():
    statuses, driver = iter([209, 0, 222]), object.__new__(Driver)
    driver.library = SimpleNamespace(cuModuleLoadData=lambda *_: next(statuses))
    driver.version = (12, 2)
    assert isinstance(driver.load([b"machine code", b"PTX"]), ctypes.c_void_p)
    with pytest.raises(tk.DeviceError, match=r"for CUDA 12\.2.*update NVIDIA's driver"):
        driver.load([b"PTX"])


@pytest.fixture
def spoilt(tmp_path, monkeypatch):
    """A module in the cache from a compiler that has since been replaced by the right one."""
    monkeypatch.setenv("TVMKERN_CACHE", str(tmp_path))
    spec = Spec.best(COPY, Target("cuda", "sm_90"), "")
    build_all([spec], 1)
    module = spec.cached()
    spec.path.write_bytes(Module.encode(module.header | {"toolchain": "99.0"}, module.code, ""))
    return spec


def test_installing_the_right_compiler_is_enough(spoilt):
    module, path = loading.find(COPY, card())
    assert (module.toolchain, path) == (nvrtc.version(), spoilt.path)


def test_a_build_replaces_what_another_compiler_made(spoilt):
    assert [build_all([spoilt], 1) for _ in range(2)] == [1, 0]


def test_auto_passes_over_a_card_that_cannot_run_what_is_compiled(monkeypatch):
    old = card(driver=(11, 8))
    monkeypatch.setitem(devices._found, "cuda", [old])
    assert tk.asarray([1.0]).device.kind != "cuda"
    with pytest.raises(tk.KernelNotBuiltError, match=r"driver is for CUDA 11\.8.*update"):
        loading.find(COPY, old)
