"""`tk.explain` tells what a call would run, and runs nothing."""

from pathlib import Path

import numpy as np
import pytest

import tvmkern as tk

from .harness import host, put
from .samples import SAMPLES, sample


def test_the_plan_of_a_row_sum(device):
    plan = tk.explain(tk.sum, put(np.ones((2000, 500), np.float32), device), axis=1)
    assert (plan.device, plan.passes, plan.flops) == (device, 1, 1_000_000)
    assert plan.bytes_moved == 4 * (1_000_000 + 2000)
    assert plan.vector_width > 1
    assert plan.workgroup_size >= (1 if device.kind == "cpu" else 32)
    assert type(plan.tuned) is bool
    assert Path(plan.module).is_file()
    marks = {"cpu": "define ", "cuda": "__global__", "vulkan": "#version", "metal": "kernel "}
    assert marks[device.kind] in plan.source()
    fields = ("device", "module", "passes", "workgroup_size", "vector_width", "flops", "tuned")
    rows = dict(line.split(maxsplit=1) for line in str(plan).splitlines())
    assert all(str(getattr(plan, name)) in rows[name] for name in fields)


@pytest.mark.parametrize("name", SAMPLES)
def test_every_kind_of_call_has_a_plan(device, name):
    x, args, kwargs = sample(name)
    plan = tk.explain(getattr(tk, name), x, *args, **kwargs, device=device)
    assert plan.device == device
    assert plan.passes >= 1
    assert plan.bytes_moved >= x.nbytes


def test_one_read_of_the_data(device):
    x = put(np.ones((2000, 500), np.float32), device)
    for view in (x, x.T):
        assert tk.explain(tk.opening, view, 31).bytes_moved == 8 * x.size
        assert tk.explain(tk.opening, view, 31).passes == 1
        assert tk.explain(tk.minmax, view).bytes_moved == 4 * x.size + 8
        assert tk.explain(tk.stats, view).bytes_moved == 4 * x.size + 16


def test_nothing_runs(device):
    x, out = (put(np.full(50, value, np.float32), device) for value in (np.nan, 7))
    assert tk.explain(tk.opening, x, 3, out=out).passes == 1
    assert (host(out) == 7).all()
    terabytes = np.broadcast_to(np.uint8(1), (1 << 20, 1 << 21))
    assert tk.explain(tk.saturating_add, 1, terabytes, device=device).flops >= 1 << 41


def test_a_call_that_launches_nothing(device):
    plan = tk.explain(tk.sum, np.ones((0, 3), np.float32), 1, device=device)
    assert (plan.passes, plan.module, plan.source()) == (0, "", "")


def test_bad_calls_are_refused(device):
    with pytest.raises(TypeError, match=r"tk\.sum"):
        tk.explain(np.sum, [1])
    with pytest.raises(ValueError, match="window"):
        tk.explain(tk.opening, np.ones(3, np.float32), 0, device=device)
