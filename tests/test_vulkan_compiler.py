"""The GLSL printer and the SPIR-V that comes of it. No device is needed."""

import shutil
import subprocess

import numpy as np
import pytest

import tvmkern as tk
from tests.vulkan_support import require
from tvmkern.language.kernel import Kernel
from tvmkern.store.builder import Builder
from tvmkern.store.cache import Spec
from tvmkern.store.targets import Target

FLOAT32 = [
    "stats.float32.float32",
    "cumsum.float32.float32",
    "histogram.float32.float32",
    "moving_mean.float32.float32",
    "divide.float32.float32",
]
OTHERS = ["opening.uint8.uint8", "convert.float64.float16", "saturating_add.int16.int16"]
ARCHITECTURES = ["portable", "subgroup32"]
FLOAT64, INT16, INT8, STORAGE_16, STORAGE_8 = 10, 22, 39, 4433, 4448
CAPABILITY, DECORATE, FLOAT_ADD, FLOAT_SUBTRACT, NO_CONTRACTION = 17, 71, 129, 131, 42


@pytest.fixture(scope="module")
def shaders():
    """Gives the SPIR-V of each entry of a kernel."""
    require(shutil.which("glslang") or shutil.which("glslangValidator"), "glslang is missing")
    builder = Builder()

    def build(kernel, arch):
        spec = Spec.best(Kernel(*kernel.split(".")), Target("vulkan", arch))
        if not spec.cached():
            builder.build(spec)
        module = spec.cached()
        return [module.code[entry["start"] : entry["stop"]] for entry in module.entries.values()]

    yield build
    builder.close()


def instructions(code, *opcodes):
    """The operands of each such instruction."""
    words, at = np.frombuffer(code, np.uint32).tolist(), 5
    while at < len(words):
        length, opcode = divmod(words[at], 1 << 16)
        if opcode in opcodes:
            yield words[at + 1 : at + length]
        at += length


def capabilities(codes):
    return {operands[0] for code in codes for operands in instructions(code, CAPABILITY)}


@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize("kernel", FLOAT32 + OTHERS)
@pytest.mark.full
def test_spirv_is_valid(shaders, kernel, arch):
    require(shutil.which("spirv-val"), "spirv-val is missing")
    for code in shaders(kernel, arch):
        command = ["spirv-val", "--target-env", "vulkan1.2", "-"]
        done = subprocess.run(command, input=code, capture_output=True, check=False)
        assert (done.returncode, done.stdout + done.stderr) == (0, b"")


@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize("kernel", FLOAT32)
def test_float32_needs_no_optional_type(shaders, kernel, arch):
    assert not capabilities(shaders(kernel, arch)) & {FLOAT64, INT16, INT8, STORAGE_16, STORAGE_8}


def test_optional_types_are_declared_where_used(shaders):
    assert {FLOAT64, STORAGE_16} <= capabilities(shaders("convert.float64.float16", "portable"))


def test_drivers_may_not_reorder_sums(shaders):
    for code in shaders("cumsum.float32.float32", "portable"):
        sums = {operands[1] for operands in instructions(code, FLOAT_ADD, FLOAT_SUBTRACT)}
        exact = {each[0] for each in instructions(code, DECORATE) if each[1] == NO_CONTRACTION}
        assert sums
        assert sums <= exact


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        (lambda t: t.Evaluate(t.FloorDiv(t.const(7), t.const(2))), "FloorDiv"),
        (lambda t: t.Evaluate(t.exp(t.const(1.0, "float32"))), "exp"),
        (lambda t: t.Evaluate(t.call_extern("int32", "tk_unknown")), "tk_unknown"),
        (lambda t: t.Evaluate(t.Cast("float16", t.const(1.0, "float32"))), "float16"),
        (lambda t: t.Evaluate(t.Broadcast(t.const(1), 4)), "Broadcast"),
        (lambda t: t.AttrStmt(0, "pragma_unroll", t.const(1), t.Evaluate(0)), "AttrStmt"),
    ],
)
def test_printer_refuses_what_it_does_not_know(statement, named):
    tirx = pytest.importorskip("tvm.tirx")
    from tvmkern.compiler.vulkan.statements import shader

    with pytest.raises(NotImplementedError, match=f"cannot print .*{named}"):
        shader(tirx.PrimFunc([], statement(tirx)))


def test_missing_glslang_is_named_with_its_cure(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TVMKERN_CACHE", str(tmp_path))
    spec = Spec.best(Kernel("convert", "uint32", "uint32"), Target("vulkan", "portable"))
    builder = Builder()
    try:
        with pytest.raises(tk.KernelNotBuiltError, match=r"glslang is not on PATH.*glslang-tools"):
            builder.build(spec)
    finally:
        builder.close()
