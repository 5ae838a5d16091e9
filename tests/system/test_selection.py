"""`tvmkern build --op X --dtype T` builds all that the call X on T can launch."""

import contextlib
import inspect
from types import SimpleNamespace

import numpy as np
import pytest

import tvmkern as tk
from tvmkern import dispatch
from tvmkern.arrays import operands
from tvmkern.language import dtypes
from tvmkern.operations.operation import OPERATIONS
from tvmkern.planning import copies, planner
from tvmkern.runtime import plan
from tvmkern.runtime.metal import selfcheck
from tvmkern.selection import select
from tvmkern.store.targets import Target

TARGET = Target("cpu", "aarch64")
PUBLIC = sorted(name for name in OPERATIONS if name in tk.__all__)
OPTIONS = {
    "axis": [0, -1, None],
    "nan_policy": ["omit", "propagate"],
    "clamp": [True],
    "initial": [1],
    "minlength": [300],
    "channels": [7],
    "smooth_window": [1, 99],
}


@pytest.fixture
def launched(monkeypatch):
    """Notes kernels in place of running them. Their results are all `fill` bytes."""
    record = SimpleNamespace(kernels=set(), fill=0, fails=False)

    def launches(self, kernel, views, strides, symbols):
        if symbols.get("radius", 0) > 5 and kernel.graph.primitives[0].parts:
            raise planner.NoRouteError

    def runner(run, context):
        def note(addresses, stream):
            record.kernels.add(run.kernel)
            return record.fails and run.check

        return note

    def empty(self, layout, allocate=operands.NumpyContext.empty):
        view = allocate(self, layout)
        view.owner.ravel("K").view(np.uint8)[:] = record.fill
        return view

    monkeypatch.setattr(planner.Modules, "launches", launches)
    monkeypatch.setattr(plan, "_module_runner", runner)
    monkeypatch.setattr(operands.NumpyContext, "empty", empty)
    monkeypatch.setattr(dispatch, "_remember", lambda key, plan: None)
    monkeypatch.setattr(dispatch, "_plans", {})
    monkeypatch.setattr(copies, "_runner", copies._runner.__wrapped__)
    return record


def _call(op, x, **options):
    """A call may refuse the dtype, the options or the made-up results, but only after launching."""
    parameters = inspect.signature(OPERATIONS[op]).parameters
    options |= {"max_iter": 1} if "max_iter" in parameters else {}
    with contextlib.suppress(TypeError, ValueError), np.errstate(all="ignore"):
        result = OPERATIONS[op](*[x] * (1 if "x" in parameters else 2), **options)
        for each in result if isinstance(result, list) else [result]:
            if isinstance(each, tk.Stats):
                _ = each.range, each.coefficient_of_variation
        if "out" in parameters and np.ndim(result):
            OPERATIONS[op](*[x] * (1 if "x" in parameters else 2), **options, out=result[::-1])


def _call_every_way(op, dtype, launched):
    parameters = inspect.signature(OPERATIONS[op]).parameters
    dense = np.zeros((6, 20), dtypes.to_numpy(dtype))
    inputs = [dense, dense[::-2, ::2], dense[:0]]
    if "arg" in op:
        inputs.append(np.zeros((2100, 2100), dense.dtype).T)
    if op.endswith("_baseline") and dtype in ("uint8", "float32"):  # too long to fuse; many slabs
        inputs += [np.zeros(shape, dense.dtype) for shape in ((1, 40_000), (700, 1000))]
    options = [{name: v} for name in OPTIONS if name in parameters for v in OPTIONS[name]]
    for launched.fill, launched.fails in ((0, False), (255, False), (0, True)):
        for window in ({"window": 3}, {"window": 15}) if "window" in parameters else ({},):
            for x in inputs[: 3 if launched.fill else None]:
                for chosen in ({}, *options):
                    _call(op, x, **window, **chosen)


@pytest.mark.parametrize("op", PUBLIC)
def test_an_operation_launches_only_what_is_selected(op, launched, request):
    taken, is_full = 0, request.config.getoption("--full")
    for dtype in dtypes.ALL if is_full else ("int16", "float16"):
        launched.kernels.clear()
        _call_every_way(op, dtype, launched)
        if {kernel.op for kernel in launched.kernels} - {"convert"}:
            assert launched.kernels <= set(select([op], [dtype], TARGET)), dtype
            taken += 1
    assert taken >= (len(dtypes.INTEGERS) if is_full else 1)


@pytest.mark.parametrize("op", ["sum", "nansum", "cumsum"])
def test_a_dtype_argument_is_provided_for_if_it_is_named_too(op, launched):
    for dtype in dtypes.ALL:
        for result in dtypes.ALL:
            launched.kernels.clear()
            x = np.zeros((4, 6), dtypes.to_numpy(dtype))
            for each in (x, x[:, ::2]):
                OPERATIONS[op](each, dtype=dtypes.to_numpy(result))
            assert launched.kernels <= set(select([op], [dtype, result], TARGET)), (dtype, result)


def test_the_kernels_that_the_first_release_took_as_operations_are_still_taken():
    for op in ("convert", "subtract", "distance", "byte_histogram"):
        assert op in {kernel.op for kernel in select([op], [], TARGET)}
    assert select(["midline"], [], TARGET) == select(["mor_baseline"], [], TARGET)


def test_metal_gets_all_that_needs_no_float64():
    on_metal = select([], [], Target.parse("metal"))
    assert all("float64" not in kernel.dtypes for kernel in on_metal)
    for op in PUBLIC:
        with contextlib.suppress(ValueError):  # it takes only integers
            everywhere = select([op], ["float32"], TARGET)
            assert {k for k in everywhere if "float64" not in k.dtypes} <= {*on_metal}


def test_any_build_for_metal_holds_the_self_check():
    assert {*selfcheck.KERNELS} <= {*select(["cumsum"], ["int8"], Target.parse("metal"))}
