"""What Dask's tasks launch, how often, and what they are called."""

import inspect
import os
import subprocess
import sys
import warnings

import dask
import dask.array as da
import numpy as np
import pytest

import tvmkern as tk
from tests.required import required
from tvmkern import dispatch, plan_cache, selection
from tvmkern.interop import partial_results
from tvmkern.language.definition import ArrayType
from tvmkern.operations.operation import OPERATIONS, definition_of
from tvmkern.runtime import loading
from tvmkern.store.advice import Miss
from tvmkern.store.targets import Target

from .chunkings import computed


@pytest.fixture
def launched(monkeypatch):
    """The kernels of every plan that is made."""
    kernels, find = set(), loading.find

    def noting(kernel, backend):
        kernels.add(kernel)
        return find(kernel, backend)

    monkeypatch.setattr(plan_cache, "plans", {})
    monkeypatch.setattr(loading, "find", noting)
    return kernels


def works_on_every_axis(name):
    parameter = inspect.signature(OPERATIONS[name]).parameters.get("axis")
    return parameter is not None and parameter.default is None


@pytest.mark.parametrize(
    "dtype",
    ["float32", *(pytest.param(each, marks=pytest.mark.full) for each in ("float16", "int32"))],
)
@pytest.mark.parametrize("name", [*filter(works_on_every_axis, OPERATIONS)])
def test_every_kernel_that_a_task_launches_is_foreseen(name, dtype, launched):
    dtype = "uint8" if name == "bincount" else dtype
    x = np.arange(24).reshape(4, 6).astype(dtype)
    options = required(OPERATIONS[name])
    dask.compute(OPERATIONS[name](da.from_array(x, (2, 4)), axis=-1, **options), scheduler="sync")
    trace = definition_of(OPERATIONS[name]).trace({"x": ArrayType(x.shape, dtype)}, options)
    built = selection.select([name], [dtype], Target.parse("cpu:aarch64"))
    assert launched
    assert launched <= {*built, *partial_results.kernels(trace)}


def test_advice_for_a_missing_module_names_the_call(monkeypatch):
    def missing(kernel, backend):
        raise Miss(kernel, backend.targets[0], None, "is not built").error()

    monkeypatch.setattr(plan_cache, "plans", {})
    monkeypatch.setattr(loading, "find", missing)
    with pytest.raises(tk.KernelNotBuiltError, match=r"--op nanstd --dtype float16$"):
        computed(tk.nanstd(da.ones(6, dtype="float16", chunks=2)))


def test_whole_slices_take_one_call_for_each_chunk(monkeypatch):
    calls, call = [], dispatch.call
    monkeypatch.setattr(
        dispatch, "call", lambda *given, **named: calls.append(given) or call(*given, **named)
    )
    computed(tk.stats(da.ones((6, 10), dtype="float32", chunks=(2, -1)), -1))
    assert len(calls) == 3


def test_a_warning_comes_once_and_at_the_call():
    with pytest.warns(UserWarning, match="pass axis=0") as given:
        lazy = tk.opening(da.ones((300, 2), dtype="float32", chunks=(100, 2)), 61)
    assert [each.filename for each in given] == [__file__]
    with warnings.catch_warnings(action="error"):
        assert computed(lazy).all()


def test_other_processes_give_the_same_names_and_merge_without_tvm():
    script = """
import sys, dask.array as da, tvmkern as tk
x = da.ones((6, 40), dtype="float32", chunks=(4, 9))
results = [tk.rolling_ball_baseline(x, 5), tk.imor_baseline(x, 5), tk.stats(x).std, tk.cumsum(x)]
print([each.name for each in (*results, tk.nanargmax(x), *tk.histogram(x))])
assert tk.std(x).compute() == 0 and not {"tvm", "tvm_ffi"} & set(sys.modules)
"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second
