"""Each expression that is one small step from a primitive's: an index, an extent, a shape."""

from functools import partial

import tvm_ffi
from tvm import ir, te, tirx

from tvmkern.expressions.compose import express
from tvmkern.language.kernel import Kernel
from tvmkern.schedules.forms import claim
from tvmkern.schedules.forms.stages import upstream

from ..graphs import FUSED

_PRIMITIVES = (
    "sum.uint8.uint64",
    "mean.float32.float32",
    "var.int32.float64",
    "nanargmax.float32.int64",
    "cumsum.float32.float32",
    "moving_mean.float32.float32",
    "opening.uint8.uint8",
    "nanopening.float32.float32",
    "box_closing.float32.float32",
    "moving_median.float32.float32",
    "bincount.int16.int64",
)
_new_op = tvm_ffi.get_global_func("te.ComputeOp")


def _each_load(body, change):
    def visit(call):
        return change(call) if call.op.name.endswith("tensor_load") else call

    return tvm_ffi.structural_map(body, (ir.Call, visit))


def _axis(old, start, extent):
    return tirx.IterVar(ir.Range.from_min_extent(start, extent), old.var, old.iter_type)


def _rebuilt(outputs, target, mutate):
    """With the stage `target` given new (axes, bodies), and every later one reading that."""
    ops = {}

    def redirected(load):
        tensor, *indices = load.args
        return ops[tensor.op].output(tensor.value_index)(*indices)

    for tensor in upstream(outputs):
        op = ops[tensor.op] = tensor.op
        if isinstance(op, te.ComputeOp):
            axes, bodies = list(op.axis), list(op.body)
            if op == target:
                axes, bodies = mutate(axes, bodies)
            bodies = _in_terms(bodies, partial(_each_load, change=redirected))
            ops[op] = _new_op(op.name, op.tag, op.attrs, axes, bodies)
    return [ops[each.op].output(each.value_index) for each in outputs]


def _in_terms(bodies, change=lambda term: term, axis=None, condition=None):
    """`change` applied to a map's body, or to what a reduction reduces."""
    old = bodies[0]
    if not isinstance(old, tirx.Reduce):
        return [change(body) for body in bodies]
    # The components of a reduction must share these very arrays.
    sources = tvm_ffi.Array([change(each) for each in old.source])
    axes = old.axis if axis is None else tvm_ffi.Array([axis])
    condition = old.condition if condition is None else condition
    return [
        tirx.Reduce(old.combiner, sources, axes, condition, i, old.init) for i in range(len(bodies))
    ]


def _reindexed(tensor, change, axes, bodies):
    def moved(load):
        return tensor(*change(list(load.args[1:]))) if load.args[0] == tensor else load

    return axes, _in_terms(bodies, partial(_each_load, change=moved))


def _replaced(items, at, new):
    return [*items[:at], new, *items[at + 1 :]]


def _misreadings(tensor):
    """Names, and functions from the right indices to wrong ones."""
    for at, size in enumerate(tensor.shape):
        yield f"shifted in axis {at}", lambda i, at=at: _replaced(i, at, i[at] + 1)
        if not isinstance(size, tirx.IntImm):
            yield f"reversed in axis {at}", lambda i, at=at, n=size: _replaced(i, at, n - 1 - i[at])
    if tensor.ndim > 1:
        yield "transposed", lambda indices: indices[::-1]


def _lengthened(at, axes, bodies):
    old = axes[at]
    return _replaced(axes, at, _axis(old, old.dom.min, old.dom.extent + 1)), bodies


def _masked(var, axes, bodies):
    def mask(term):
        return tirx.Select(var > 0, term, tirx.const(0, str(term.ty.dtype)))

    return axes, _in_terms(bodies, mask)


def _reduced(axes, bodies, **changes):
    return axes, _in_terms(bodies, **changes)


def _mutations(op):
    """Names, and functions from a stage's axes and bodies to wrong ones."""
    for tensor in op.input_tensors:
        for name, change in _misreadings(tensor):
            yield f"reads {tensor.op.name} {name}", partial(_reindexed, tensor, change)
    for at in range(len(op.axis)):
        yield f"is longer in axis {at}", partial(_lengthened, at)
    is_windows_result = op.name == "out" and any(t.op.tag == "window" for t in op.input_tensors)
    for at, axis in enumerate([*op.axis, *op.reduce_axis]):
        is_single = getattr(axis.dom.extent, "value", None) == 1
        if not (is_single or (is_windows_result and at == 1)):  # those two may be used
            yield f"computes with variable {at}", partial(_masked, axis.var)
    for k in op.reduce_axis:
        start, extent = k.dom.min, k.dom.extent
        yield "starts late", partial(_reduced, axis=_axis(k, start + 1, extent))
        yield "ends early", partial(_reduced, axis=_axis(k, start, extent - 1))
        yield "has a condition", partial(_reduced, condition=k.var > 0)


def claims():
    """By graph: who claims it when it is rebuilt as it was, and who claims each mutant."""
    graphs = {name: Kernel(*name.split(".")).graph for name in _PRIMITIVES}
    graphs["norm"] = FUSED["sqrt(sum(x * x))"].graph
    found = {}
    for name, graph in graphs.items():
        outputs = express(graph)
        stages = [each.op for each in upstream(outputs) if isinstance(each.op, te.ComputeOp)]
        found[name] = {
            "unchanged": claim(_rebuilt(outputs, None, None)),
            "mutants": [
                [f"{op.name} {change}", claim(_rebuilt(outputs, op, mutate))]
                for op in stages
                for change, mutate in _mutations(op)
            ],
        }
    return found
