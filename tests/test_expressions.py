"""The tensor expressions mean what they say, with none of our schedules involved.

TVM's own lowering compiles each as a plain loop nest. The last tests pin the TVM faults that the
schedules work around; when one fails, its workaround can go.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

ROOT = Path(__file__).parents[1]
X = np.random.default_rng(0).integers(0, 200, (2, 4200, 3), np.uint8)
REAL = X.astype(np.float32)

# TVM is imported in a process of its own, as it is in use.
ORACLE = """
import sys; sys.modules["torch"] = None
import numpy as np, tvm, tvm_ffi
from tvm import te
from tvmkern.compiler.lower import expression
from tvmkern.language.kernel import Kernel
from tvmkern.schedules.forms import stages

def evaluate(name, x, shape, **scalars):
    outputs = expression(Kernel(*name.split(".")))(4096)
    (result,), free = stages.results(outputs), {}
    for tensor in stages.upstream(outputs):
        for body in getattr(tensor.op, "body", ()):
            tvm_ffi.structural_walk(body, (tvm.ir.Var, lambda v: free.update({v.name: v})))
    arguments = [stages.inputs(outputs)["x"], result, *(free[name] for name in scalars)]
    schedule = tvm.s_tir.Schedule(te.create_prim_func(arguments))
    if "cumsum" in name:  # or a reduction over nothing would leave its result unwritten
        block = schedule.get_sblock("total")
        schedule.decompose_reduction(block, schedule.get_loops(block)[-1])
    function = tvm.compile(schedule.mod, "llvm")
    out = tvm.runtime.empty(shape, stages.element_type(result))
    function(tvm.runtime.tensor(x), out, *scalars.values())
    return out.numpy()

x = np.load(sys.argv[1])
real = x.astype("float32")
np.savez(
    sys.argv[2],
    sum=evaluate("sum.uint8.uint64", x, (2, 1, 3)),
    mean=evaluate("mean.float32.float32", real, (2, 1, 3)),
    argmax=evaluate("argmax.uint8.int64", x, (2, 1, 3)),
    var=evaluate("var.float32.float32", real, (2, 1, 3), ddof=1.0, root=False),
    cumsum=evaluate("cumsum.uint8.uint64", x, x.shape, exclusive=0),
    opening=evaluate("opening.float32.float32", real, x.shape, radius=3),
    bincount=evaluate("bincount.uint8.int64", x, (2, 3, 200), bins=200),
)
"""
EXPECTED = {
    "sum": X.sum(1),
    "mean": X.mean(1),
    "argmax": X.argmax(1),
    "var": X.var(1, ddof=1),
    "cumsum": X.cumsum(1),
    "opening": ndimage.grey_opening(REAL, (1, 7, 1)),
    "bincount": np.apply_along_axis(np.bincount, 1, X, minlength=200).transpose(0, 2, 1),
}

FAULTS = """
import sys; sys.modules["torch"] = None
import tvm
from tvm import ir, tirx
from tvmkern.compiler.codegen import generate_with_tvm
from tvmkern.schedules.cpu.tasks import Tasks, dialect
from tvmkern.schedules.builder.kernel import KernelBuilder

def llvm(fill):
    k = Tasks(dialect("x86-64-v3"), "k", 1, 1)
    fill(k, k.buffer("x", "float32"))
    function = k.dialect.function(k).with_attr({"global_symbol": "k", "target": k.dialect.target})
    try:
        return generate_with_tvm({"k": function}, k.dialect.target).inspect_source("ll")
    except ValueError:
        return "refused"

def bound_comparison(k, x):
    KernelBuilder.let(k, x.load(0, 8) < x.load(8, 8))

def not_equal(k, x):
    x[0] = tirx.Cast("float32", tirx.NE(x[1], x[2]))

value = ir.Var("value", "float32")
print("bind", llvm(bound_comparison) == "refused")
print("ordered", "fcmp one" in llvm(not_equal))
print("simplifier", not tvm.sym.Analyzer().simplify(tirx.NE(value, value)).value)
"""


def run_with_tvm(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if "No module named 'tvm'" in done.stderr:
        pytest.skip("TVM is not installed")
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_expressions_compiled_by_tvm_alone(tmp_path):
    np.save(tmp_path / "x.npy", X)
    run_with_tvm(ORACLE, tmp_path / "x.npy", tmp_path / "found.npz")
    found = np.load(tmp_path / "found.npz")
    for name, expected in EXPECTED.items():
        np.testing.assert_allclose(
            found[name].squeeze(), expected, 1e-4 * (name in ("mean", "var")), err_msg=name
        )


def test_tvm_still_needs_its_workarounds():
    present = dict(line.split() for line in run_with_tvm(FAULTS).splitlines())
    assert present == {"bind": "True", "ordered": "True", "simplifier": "True"}
