"""What TVM tells LLVM about a subtraction of unsigned words."""

from tvm import tirx

from tvmkern.compiler.codegen import generate_with_tvm
from tvmkern.schedules.cpu.tasks import Tasks, dialect


def is_said_not_to_wrap():
    k = Tasks(dialect("x86-64-v3"), "k", 1, 1)
    x, target = k.buffer("x", "uint32"), k.dialect.target
    x[0] = tirx.Sub(x[1], x[2])
    function = k.dialect.function(k).with_attr({"global_symbol": "k", "target": target})
    return "sub nuw i32" in generate_with_tvm({"k": function}, target).inspect_source("ll")
