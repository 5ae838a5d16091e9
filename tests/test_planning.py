"""Tracing, and the plans that are made from it: their cache, their memory and their slabs."""

import threading

import numpy as np
import pytest

import tvmkern as tk
from tvmkern import dispatch, plan_cache
from tvmkern.language.definition import ArrayType, Definition, Operand
from tvmkern.language.graph import halo
from tvmkern.operations.operation import definition_of, operation
from tvmkern.planning import lines, slab_sizes
from tvmkern.runtime import cpu, devices
from tvmkern.runtime.cpu import threads


def traced(function, shape=(50, 60), dtype="float32", **options):
    return definition_of(function).trace({"x": ArrayType(shape, dtype)}, options)


def plan_of(function, *args, **kwargs):
    return dispatch.dry_run(definition_of(function), args, kwargs)[1]


@pytest.mark.parametrize(
    ("function", "along"),
    [
        (tk.moving_mean, 2),
        (tk.opening, 4),
        (tk.white_tophat, 4),
        (tk.mor_baseline, 6),
        (tk.imor_baseline, None),
        (tk.rolling_ball_baseline, None),
    ],
)
def test_halos_follow_from_the_graph(function, along):
    outputs = traced(function, window=5).outputs
    assert (halo(outputs, -2), halo(outputs, -1)) == (0, along)


@pytest.mark.parametrize("a", ["bool", "uint8", "int16", "int64", "float16", "float32"])
@pytest.mark.parametrize("b", ["int8", "uint16", "float32", "float64", 3, 0.5])
def test_dtypes_are_numpys(a, b):
    for ufunc in (np.add, np.divide, np.maximum, np.greater):

        def apply(x: Operand, y: Operand, ufunc=ufunc):
            return ufunc(x, y)

        others = ({"y": ArrayType((), b)}, {}) if isinstance(b, str) else ({}, {"y": b})
        trace = Definition(apply).trace({"x": ArrayType((2,), a), **others[0]}, others[1])
        wanted = ufunc(np.ones(2, a), np.ones((), b) if isinstance(b, str) else b)
        assert trace.outputs[0].dtype == wanted.dtype


def test_what_cannot_be_traced_is_refused():
    for body in (lambda x: x if x > 0 else -x, np.arcsinh, np.sort):

        def function(x: Operand, body=body):
            return body(x)

        with pytest.raises(TypeError):
            operation(function, part_of="test")(np.ones(3))


@pytest.fixture
def counted():
    """An operation that lists the calls for which it was traced."""
    traces = []

    def largest(x: Operand, initial=None, *, out=None, device=None):
        traces.append(initial)
        return tk.max(x, -1, initial=initial)

    return operation(largest, part_of="test"), traces


def test_a_plan_serves_every_call_that_lies_alike(counted):
    largest, traces = counted
    x, out = np.arange(12.0).reshape(3, 4), np.empty(3)
    for shift in range(3):
        wanted = (x + shift).max(-1).tolist()
        assert largest(x + shift).tolist() == largest(x + shift, device="cpu").tolist() == wanted
        assert largest(x + shift, out=out).tolist() == wanted
    assert len(traces) == 2
    assert largest(x.T.copy().T).tolist() == x.max(-1).tolist()
    assert len(traces) == 3


def test_options_that_only_seem_alike_get_their_own_plans(counted):
    largest, _ = counted
    for zero in (0.0, -0.0, 0.0, -0.0):
        assert np.signbit(largest(-np.ones(3), zero)) == np.signbit(zero)
    initial = np.array(5.0)
    assert largest(np.ones(3), initial) == 5
    initial[()] = 7
    assert largest(np.ones(3), initial) == 7


def test_an_out_over_the_input_does_not_take_the_plan_of_one_beside_it():
    x = np.arange(40, dtype=np.float32)
    wanted = tk.moving_max(x, 5)
    tk.moving_max(x, 5, out=np.empty_like(x))
    assert tk.moving_max(x, 5, out=x).tolist() == wanted.tolist()


@pytest.fixture
def stage_by_stage(monkeypatch):
    """As for lines that are too long to fuse."""
    monkeypatch.setattr(lines, "LONGEST", 0)
    monkeypatch.setattr(plan_cache, "plans", {})


@pytest.mark.parametrize(
    "function", [tk.white_tophat, tk.mor_baseline, tk.imor_baseline, tk.rolling_ball_baseline]
)
@pytest.mark.parametrize("axis", [0, 1])
def test_a_baseline_is_one_launch(function, axis):
    assert tk.explain(function, np.ones((1000, 1015), np.float32), 101, axis).passes == 1


def test_a_last_map_works_in_place(stage_by_stage):
    x = np.ones((3000, 1000), np.float32)
    assert plan_of(tk.white_tophat, x, 5).scratch == ()
    assert plan_of(tk.white_tophat, x[:9], 5).scratch == ()
    assert len(plan_of(tk.mor_baseline, x[:9], 5).scratch) == 2


@pytest.mark.parametrize("function", [tk.mor_baseline, tk.imor_baseline, tk.rolling_ball_baseline])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_intermediates_stay_within_their_bound(function, axis, stage_by_stage):
    x = np.broadcast_to(np.float32(1), (301, 1001, 303))
    assert sum(plan_of(function, x, 5, axis).scratch) <= x.size * 4 // 20 + (16 << 20)


@pytest.mark.parametrize("function", [tk.mor_baseline, tk.imor_baseline, tk.rolling_ball_baseline])
def test_slabs_change_no_result(function, stage_by_stage, cores, monkeypatch):
    cores(2)  # many would take these arrays whole
    x = np.random.default_rng(0).random((5, 37, 43), np.float32)
    for image in (x, x.transpose(2, 0, 1), x[::-1, 3:]):
        for axis in range(3):
            whole = function(image, 5, axis)
            with monkeypatch.context() as patch:
                patch.setattr(slab_sizes, "BYTES_PER_THREAD", 1000)
                patch.setattr(plan_cache, "plans", {})
                assert plan_of(function, image, 5, axis).steps[0].action.offsets[1:]
                np.testing.assert_allclose(function(image, 5, axis), whole, atol=1e-6)


@pytest.fixture
def cores(monkeypatch):
    def pretend(count):
        monkeypatch.setattr("os.cpu_count", lambda: count)
        monkeypatch.setattr(devices.resolve("cpu"), "units", count)
        monkeypatch.setattr(plan_cache, "plans", {})

    return pretend


def kernels_scratch(plan):
    """The most that its kernels hold at once. One loop over slabs ends before the next begins."""
    loops = [step.action for step in plan.steps]
    return max(x.workers * run.launches.scratch_bytes for x in loops for run, _ in x.body.modules())


@pytest.mark.parametrize(("count", "length"), [(128, 1015), (128, 4501), (16, 1015), (16, 3001)])
def test_many_cores_leave_a_fit_on_its_vectors(cores, count, length):
    """Their scratch memory together would pass the bound, so some of 128 sit it out."""
    cores(count)
    x = np.zeros((20_001, length), np.float32)
    plan = plan_of(tk.asls_baseline, x)
    fits = [run.launches for run, _ in plan.modules() if run.kernel.is_fused]
    assert {each.regime for each in fits} == {"interleaved"}
    busy = [max(plan.workers, each.launches[0].workers) for each in fits]
    assert all(8 <= each < 128 for each in busy)
    own = kernels_scratch(plan)
    assert own < 64 << 20 and sum(plan.scratch) + own < x.nbytes // 20 + (64 << 20)


@pytest.mark.parametrize("length", [6007, 12_007])
@pytest.mark.parametrize("count", [1, 3, 16, 128])
def test_a_thread_setting_does_not_choose_the_kernels_of_a_long_fit(
    cores, monkeypatch, length, count
):
    """Not even eight threads' scratch memory fits beside a slab of such lines."""
    cores(128)
    monkeypatch.setattr(devices.resolve("cpu"), "units", count)
    x = np.zeros((40_320, length), np.float32)
    plan = plan_of(tk.asls_baseline, x)
    fits = [run.launches for run, _ in plan.modules() if run.kernel.is_fused]
    assert {each.regime for each in fits} == {"interleaved"}
    own = kernels_scratch(plan)
    assert sum(plan.scratch) + own < x.nbytes // 20 + (64 << 20)


@pytest.mark.parametrize(
    ("shape", "axis"), [((1091, 517), 1), ((517, 1091), 0), ((3, 401, 517), 2), ((41, 517, 29), 1)]
)
def test_threads_that_take_slabs_of_their_own_give_one_threads_bits(cores, shape, axis):
    x = np.random.default_rng(0).random(shape, np.float32)
    cores(1)
    alone = tk.asls_baseline(x, axis)
    cores(3)
    assert plan_of(tk.asls_baseline, x, axis).workers == 3
    assert tk.explain(tk.asls_baseline, x, axis).workgroup_size == 3
    assert np.array_equal(tk.asls_baseline(x, axis), alone)
    assert np.array_equal(tk.asls_baseline(x, axis, out=x), alone)


def test_a_last_lone_line_gives_one_threads_bits(cores):
    x = np.random.default_rng(0).integers(0, 1000, (1815, 353), np.uint16)
    cores(1)
    alone = tk.modpoly_baseline(x, axis=0, max_iter=9)
    cores(2)
    assert plan_of(tk.modpoly_baseline, x, axis=0, max_iter=9).workers == 2
    assert np.array_equal(tk.modpoly_baseline(x, axis=0, max_iter=9), alone)


@pytest.mark.parametrize("row", [0, 700, 1090])
def test_a_nan_in_any_threads_slab_is_found(cores, row):
    cores(3)
    x = np.ones((1091, 517), np.float32)
    x[row, 9] = np.nan
    with pytest.raises(ValueError, match=rf"nan at index \({row}, 9\)"):
        tk.asls_baseline(x)


def test_an_error_in_a_helpers_slab_reaches_the_caller(cores, monkeypatch):
    cores(3)
    x = np.ones((1120, 517), np.float32)
    (only,) = plan_of(tk.asls_baseline, x).steps
    assert only.action.workers == 3

    def on_helpers(function, arguments, tasks, workers):
        helper = threading.Thread(target=function, args=(arguments, 0, tasks, 1))
        helper.start()
        helper.join()

    def exhausted():
        raise MemoryError

    monkeypatch.setattr(threads, "share", on_helpers)
    monkeypatch.setattr(cpu, "_new_workspace", exhausted)
    devices.resolve("cpu")._idle.clear()
    with pytest.raises(MemoryError):
        tk.asls_baseline(x)
