"""TVM with none of our schedules: its own lowering of an expression, and facts about it."""

import os
from unittest import mock

import numpy as np
import tvm
import tvm_ffi
from tvm import ir, te, tirx

from tvmkern.compiler.codegen import generate_with_tvm
from tvmkern.expressions import maps, reducers, scalars
from tvmkern.expressions.compose import express
from tvmkern.expressions.numerics.terms import Term
from tvmkern.schedules.builder.kernel import KernelBuilder
from tvmkern.schedules.cpu.tasks import Tasks, dialect
from tvmkern.schedules.forms import stages


def _variables(outputs):
    found = {}
    for tensor in stages.upstream(outputs):
        parts = [*tensor.shape, *getattr(tensor.op, "body", ())]
        tvm_ffi.structural_walk(parts, (ir.Var, lambda var: found.update({var.name: var})))
    return found


def _opaque_lowest(dtype):
    """See `simplifies_as_if_nothing_were_the_least_int32`."""
    if dtype == "int32":
        return tirx.reinterpret(dtype, tirx.const(2**31, "uint32"))
    return scalars.lowest(dtype)


def _true_for_nan(test):
    """See `makes_not_equal_false_for_nan`."""
    if "float" not in str(test.a.ty.dtype):
        return test
    return tirx.any(test, tirx.isnan(test.a), tirx.isnan(test.b))


def evaluate(graph, problems, values, lengths=None):
    """For each list of inputs: the results, and whether any check failed."""
    inlined = mock.patch.object(maps, "subroutine", lambda f, *xs: f(*map(Term, xs)).expr)
    with mock.patch.object(reducers, "lowest", _opaque_lowest), inlined:
        outputs = express(graph)
    inputs = [tensor for _, tensor in sorted(stages.inputs(outputs).items())]
    given = {name: var for name, var in _variables(outputs).items() if name in values}
    function = te.create_prim_func([*inputs, *outputs, *given.values()])
    schedule = tvm.s_tir.Schedule(tvm_ffi.structural_map(function, (tirx.NE, _true_for_nan)))
    if stages.tagged(outputs, "prefix"):  # or a reduction over nothing would be left unwritten
        block = schedule.get_sblock("total")
        schedule.decompose_reduction(block, schedule.get_loops(block)[-1])
    function = tvm.compile(schedule.mod, "llvm")

    def run(arrays):
        sizes = dict(zip(("outer", "n", "inner"), arrays[-1].shape, strict=True)) | values
        sizes |= lengths or {}
        found = [
            tvm.runtime.empty([_size(x, sizes) for x in tensor.shape], stages.element_type(tensor))
            for tensor in outputs
        ]
        function(*map(tvm.runtime.tensor, arrays), *found, *(values[name] for name in given))
        found, count = [x.numpy() for x in found], len(stages.results(outputs))
        return found[:count], any(x.any() for x in found[count:])

    return [run(arrays) for arrays in problems]


def _size(extent, sizes):
    if isinstance(extent, tirx.Cast):
        return _size(extent.value, sizes)
    return sizes[extent.name] if isinstance(extent, ir.Var) else extent.value


def _llvm(fill):
    k = Tasks(dialect("x86-64-v3"), "k", 1, 1)
    fill(k, k.buffer("x", "float32"))
    function = k.dialect.function(k).with_attr({"global_symbol": "k", "target": k.dialect.target})
    try:
        return generate_with_tvm({"k": function}, k.dialect.target).inspect_source("ll")
    except ValueError:
        return "refused"


def refuses_to_name_a_comparison():
    return _llvm(lambda k, x: KernelBuilder.let(k, x.load(0, 8) < x.load(8, 8))) == "refused"


def makes_not_equal_false_for_nan():
    def not_equal(k, x):
        x[0] = tirx.Cast("float32", tirx.NE(x[1], x[2]))

    return "fcmp one" in _llvm(not_equal)


def simplifies_as_if_nothing_were_nan():
    value = ir.Var("value", "float32")
    return not tvm.sym.Analyzer().simplify(tirx.NE(value, value)).value


def simplifies_as_if_nothing_were_the_least_int32():
    test = tirx.EQ(ir.Var("value", "int32"), tirx.const(-(2**31), "int32"))
    return isinstance(tvm.sym.Analyzer().simplify(test), tirx.IntImm)


def _refuses(step):
    try:
        step()
    except tvm.s_tir.ScheduleError:
        return True
    return False


def _compounded(a, b):
    return a + b + a * b


def _reduction(combine):
    x, k = te.placeholder([64], "int32", "x"), te.reduce_axis((0, 64))
    reducer = te.comm_reducer(combine, lambda dtype: tirx.const(0, dtype))
    out = te.compute([1], lambda _: reducer(x(k), axis=k), "out")
    s = tvm.s_tir.Schedule(te.create_prim_func([x, out]))
    return s, s.split(s.get_loops("out")[-1], [None, 8])[1]


def refuses_to_vectorise_a_reduction():
    s, lane = _reduction(lambda a, b: a + b)
    return _refuses(lambda: s.vectorize(lane))


def cannot_see_that_runs_cover_a_line():
    n = te.var("n", "int64")
    x = te.placeholder([n], "int32", "x")
    firsts = te.compute([(n + 63) // 64], lambda b: x(b * 64), "firsts")
    out = te.compute([n], lambda j: firsts(j // 64), "out")
    s = tvm.s_tir.Schedule(te.create_prim_func([x, out]))
    return _refuses(lambda: s.compute_inline("firsts"))


def factor_a_custom_combiner():
    """Prints whether `rfactor` refused it at first, then its result once it is registered.

    Python would crash at exit while TVM holds the callbacks, so this ends the process.
    """
    s, lane = _reduction(_compounded)
    print(_refuses(lambda: s.rfactor(lane, 0)))
    register = tvm.get_global_func("s_tir.schedule.RegisterReducer")
    register(1, lambda a, b: [_compounded(a[0], b[0])], lambda values: [tirx.const(0, "int32")])
    s.rfactor(lane, 0)
    x, out = np.arange(64, dtype="int32") % 8 // 7 * 2, tvm.runtime.empty([1], "int32")
    tvm.compile(s.mod, "llvm")(tvm.runtime.tensor(x), out)
    print(out.numpy()[0], flush=True)
    os._exit(0)
