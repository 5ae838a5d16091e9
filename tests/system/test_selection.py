"""`tvmkern build --op X --dtype T` and `tk.build` choose all that a call can launch."""

import contextlib
import inspect
import random
from types import SimpleNamespace

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr

import tvmkern as tk
from tests.kernels import forms
from tests.required import required
from tvmkern import dispatch, plan_cache
from tvmkern.arrays import operands
from tvmkern.building import modules
from tvmkern.language import dtypes
from tvmkern.operations.operation import OPERATIONS
from tvmkern.planning import copies, planner
from tvmkern.runtime import plan
from tvmkern.runtime.metal import selfcheck
from tvmkern.selection import select
from tvmkern.store.targets import Target

TARGET = Target("cpu", "aarch64")
PUBLIC = sorted(name for name in OPERATIONS if name in tk.__all__)
FITS = [f"{method}_baseline" for method in ("asls", "arpls", "airpls", "snip", "modpoly")]
"""They are slow to plan, and every dtype is converted before it reaches them."""
OPTIONS = {
    "axis": [0, -1, None],
    "nan_policy": ["omit", "propagate"],
    "clamp": [True],
    "initial": [1],
    "minlength": [300],
    "channels": [7],
    "smooth_window": [1, 99],
    "mode": ["constant"],
    "weights": [np.ones(20), [1] * 20],
    "x_data": [np.arange(20)],
    "poly_order": [0, 4],
}


@pytest.fixture
def launched(monkeypatch):
    """Notes kernels in place of running them. Their results are all `fill` bytes."""
    record = SimpleNamespace(kernels=set(), fill=0, fails=False, refuses=lambda kernel: False)

    def launches(self, kernel, views, strides, symbols):
        is_wide = symbols.get("radius", 0) > 5 and kernel.graph.primitives[0].parts
        if (is_wide and not kernel.text) or record.refuses(kernel):
            raise planner.NoRouteError

    def runner(run, context):
        def note(addresses, stream):
            record.kernels.add(run.kernel)
            return record.fails and (run.check[0] if type(run.check) is tuple else run.check)

        return note

    def empty(self, layout, allocate=operands.NumpyContext.empty):
        view = allocate(self, layout)
        view.owner.ravel("K").view(np.uint8)[:] = record.fill
        return view

    monkeypatch.setattr(planner.Modules, "launches", launches)
    monkeypatch.setattr(plan, "_module_runner", runner)
    monkeypatch.setattr(operands.NumpyContext, "empty", empty)
    monkeypatch.setattr(dispatch, "remember", lambda key, plan: None)
    monkeypatch.setattr(plan_cache, "plans", {})
    monkeypatch.setattr(copies, "_runner", copies._runner.__wrapped__)
    return record


def _call(op, x, **options):
    """A call may refuse the dtype, the options or the made-up results, but only after launching."""
    parameters = inspect.signature(OPERATIONS[op]).parameters
    options = required(OPERATIONS[op]) | options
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


@pytest.mark.parametrize(
    "op", [pytest.param(op, marks=[pytest.mark.full] * (op in FITS)) for op in PUBLIC]
)
def test_an_operation_launches_only_what_is_selected(op, launched, request):
    taken, is_full = 0, request.config.getoption("--full") and op not in FITS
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


@pytest.fixture
def chosen(monkeypatch):
    """The kernels that `tk.build` would compile."""

    def choose(*arguments, **options):
        asked = {}
        monkeypatch.setattr(modules, "build", lambda kernels, folder: asked.update(kernels))
        tk.build(*arguments, target=str(TARGET), **options)
        return set(asked[TARGET])

    return choose


def _calls_of_two_lines():
    """In other shapes, ranks, axes and layouts than any example has."""
    for n in (0, 1, 2, 50, 2**20 + 1):
        y = np.zeros(n, np.float32)
        cube = np.broadcast_to(y[:, None], (2, n, 3))[::-1]
        for keepdims in (False, True):
            yield (y, y), {"keepdims": keepdims}
            for w in (y, cube, cube[:1, :, ::-1], cube[:, :1]):
                yield (cube, w), {"axis": 1, "keepdims": keepdims}
        yield (cube.transpose(0, 2, 1), y), {}
    many = np.broadcast_to(np.float32(0), (3000, 50))
    yield (many, many[0]), {}
    yield (many.T, many.T), {"axis": 0}
    yield (np.zeros((0, 9), np.float32),) * 2, {}
    yield (da.zeros((4, 50), dtype="float32", chunks=(3, 20)), np.zeros(50, np.float32)), {}


def _checked_inside(y, w):
    return tk.opening(np.log(y) * w + 1, 15).sum(), np.histogram(y, 4, (0, 1))[0]


_QUICK = (_checked_inside, forms.extremes, forms.iterations)


@pytest.mark.parametrize(
    "function",
    [
        *_QUICK,
        *(pytest.param(x, marks=pytest.mark.full) for x in forms.FORMS[::3] if x not in _QUICK),
    ],
)
def test_a_kernel_launches_only_what_is_built(function, launched, chosen):
    f, draw = tk.kernel(function), random.Random(0)
    built = chosen(f, *[np.zeros((5, 37), np.float32)] * 2)
    launched.refuses = lambda kernel: kernel.family == "line" and draw.random() < share
    for share, launched.fails in ((0, True), (0.3, False)):  # noqa: B007
        for arrays, options in _calls_of_two_lines():
            with contextlib.suppress(ArithmeticError, IndexError, ValueError, tk.DeviceError):
                dask.compute(f(*arrays, **options), scheduler="sync")
    assert launched.kernels
    assert launched.kernels <= built


def test_the_shape_of_an_example_makes_no_difference(chosen):
    f = tk.kernel(lambda y, w: np.cumsum(y * w)[np.argmax(y)])
    x = np.zeros((5, 37), np.float32)
    built = chosen(f, x, x)
    assert chosen(f, x[0], x[0]) == built
    assert chosen(f, x.T, x[0], axis=0, keepdims=True) == built
    assert chosen(f, x[:0], tk.asarray(x[:0], "cpu")) == built
    assert chosen(f, *[da.zeros((10**6, 2**21), dtype="float32", chunks=2**18)] * 2) == built
    cube = xr.DataArray(x.T, {"shift": x[0]}, ("shift", "y"))
    assert chosen(f, cube, cube["shift"], dim="shift") == built


def test_an_operations_example_fixes_its_options_but_not_its_axes(launched, chosen):
    x = np.zeros((6, 20), np.float32)
    built = chosen(tk.white_tophat, x[0], 15, nan_policy="omit")
    assert built < set(select(["white_tophat"], ["float32"], TARGET))
    tk.white_tophat(x[::2], (3, 15), (0, 1), nan_policy="omit")
    tk.white_tophat(np.zeros(40_000, np.float32), 3, nan_policy="omit")
    assert launched.kernels <= built
    assert chosen(tk.nanstd, x, 0) == set(select(["nanstd"], ["float32"], TARGET))


@pytest.mark.parametrize(
    ("function", "others", "operate"),
    [
        (np.subtract, [np.ones(3, np.int16)], lambda a, b: a - tk.asarray(b, "cpu")),
        (np.multiply, [2.5], lambda a, b: a[::-1] * 7.0),
        (np.greater, [np.float64(0)], lambda a, b: a > b),
        (np.exp, [], np.exp),
        (np.clip, [0, None], np.clip),
        (np.astype, [np.uint8], lambda a, b: a.astype(b)),
    ],
)
def test_an_arrays_arithmetic_is_built_by_numpys_name(function, others, operate, launched, chosen):
    a = tk.asarray(np.ones((2, 3), np.float32), "cpu")
    operate(a, *others)
    assert launched.kernels
    assert launched.kernels <= chosen(function, a, *others)
