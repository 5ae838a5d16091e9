"""The tuner: its search, its stages, its logs, and how the runtime uses them."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tvmkern import system
from tvmkern.language.kernel import Kernel
from tvmkern.planning.planner import problem_for
from tvmkern.runtime import devices, loading
from tvmkern.schedules import parameters as declared
from tvmkern.store import logs
from tvmkern.store.module import Module
from tvmkern.store.targets import Target
from tvmkern.tuning import candidates, kit, meter, search, trial, workloads
from tvmkern.tuning.workloads import Workload

KERNEL = Kernel("saturating_add", "uint8", "uint8")
LOAD = Workload((100_000,), 0)
SELECTION = ["--device", "cpu", "--op", "saturating_add", "--dtype", "uint8", "--candidates", "2"]


def python(*arguments, **variables):
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1]), **variables}
    environment.pop("TVMKERN_BUNDLE", None)
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def tune(*arguments, **variables):
    return python("-m", "tvmkern", "tune", *arguments, **variables)


def record(**changes):
    fields = {
        "format": 1,
        "device": "Some CPU",
        "target": "cpu:x86-64-v3",
        "kernel": str(KERNEL),
        "regime": "dense",
    }
    return {
        **fields,
        "parameters": {"unroll": 4},
        "seconds": 1.0,
        "default_seconds": 2.0,
        **changes,
    }


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kit")
    done = tune(*SELECTION, "--prepare", folder)
    assert done.returncode == 0, done.stderr
    return folder


class ScriptedMeter:
    """Gives each candidate's scripted replies, one an attempt."""

    def __init__(self, **scripts):
        self.scripts = scripts

    def knows(self, workload, candidate):
        return False

    def measure(self, kernel, workload, default, candidate, attempt=0):
        reply = self.scripts[candidate.name][attempt]
        return (
            {"problem": reply} if isinstance(reply, str) else {"regime": "dense", "seconds": reply}
        )


@pytest.mark.parametrize(
    ("replies", "wins"),
    [
        ([0.8, 0.8, 0.81, 0.8], True),
        ([0.8, 1.0, 1.0, 1.0], False),  # a lucky first time
        ([0.8, 0.7, 0.9, 1.1], False),  # within its own noise
        ([0.99], False),
        (["wrong result"], False),
        ([0.8, 0.8, "crashed"], False),
    ],
)
def test_a_winner_must_beat_the_default_again_by_more_than_the_noise(replies, wins):
    tried = [
        search.Candidate(Path("default"), {}),
        search.Candidate(Path("other"), {"dense": {"unroll": 4}}),
    ]
    scripted = ScriptedMeter(default=[1.0] * 4, other=replies)
    (outcome,) = search.search(scripted, KERNEL, tried, [LOAD], lambda: True)
    assert outcome.parameters == ({"unroll": 4} if wins else {})
    assert bool(outcome.rejected) == isinstance(replies[-1], str)


@pytest.mark.skipif(system.machine() != "x86-64", reason="plants x86 instructions")
def test_candidates_that_crash_hang_or_write_nothing_are_survived(prepared, tmp_path, monkeypatch):
    default = kit.read(prepared)[1][KERNEL][0].path
    module = Module.decode(default.read_bytes())
    measuring = meter.Meter("cpu", tmp_path / "journal")
    for problem, instruction in {
        "wrong result": b"\xc3\x90",
        "crashed": b"\x0f\x0b",
        "hung": b"\xeb\xfe",
    }.items():
        code = bytearray(module.code)
        for entry in module.entries.values():
            code[entry["offset"] : entry["offset"] + 2] = instruction
        broken = tmp_path / problem
        broken.write_bytes(Module.encode(module.header, bytes(code), ""))
        assert measuring.measure(KERNEL, LOAD, default, default, len(problem))["seconds"] > 0
        with monkeypatch.context() as patch:
            patch.setattr(meter, "PATIENCE_SECONDS", 1 if problem == "hung" else 60)
            assert measuring.measure(KERNEL, LOAD, default, broken) == {"problem": problem}
    good = measuring.measure(KERNEL, LOAD, default, default)
    measuring.close()

    resumed = meter.Meter("no such device", tmp_path / "journal")
    assert resumed.measure(KERNEL, LOAD, default, default) == good


def test_measuring_needs_no_compiler_and_a_spent_budget_resumes(prepared, tmp_path):
    variables = {"TVMKERN_CACHE": str(tmp_path), "TVMKERN_NO_COMPILE": "1"}
    arguments = ["--device", "cpu", "--measure", prepared, "--shape", "300,1000"]
    assert "run the same command again" in tune(*arguments, "--budget", "0.01", **variables).stdout
    assert list((tmp_path / "tuning_progress").iterdir())
    done = tune(*arguments, **variables)
    assert done.returncode == 0, done.stderr
    assert [str(KERNEL), "dense"] == done.stdout.splitlines()[1].split()[:2]
    assert not list((tmp_path / "tuning_progress").iterdir())
    assert not (tmp_path / "modules").exists()


@pytest.mark.full
def test_the_general_schedule_of_a_fused_kernel_is_tuned(tmp_path):
    chosen = ["--op", "imor_baseline", "--dtype", "float32", "--candidates", "1"]
    done = tune("--device", "cpu", *chosen, "--prepare", tmp_path / "kit")
    assert done.returncode == 0, done.stderr
    measure = ["--measure", tmp_path / "kit", "--shape", "50,300", "--log", tmp_path / "log"]
    done = tune("--device", "cpu", *measure, TVMKERN_CACHE=str(tmp_path), TVMKERN_NO_COMPILE="1")
    assert done.returncode == 0, done.stderr
    assert re.search(r"^fused_\S+ +(kept|line) rows", done.stdout, re.MULTILINE)
    assert "rejected" not in done.stdout


ANALYSIS = """
import numpy as np
import tvmkern as tk

print("a module may print")

def snv(y, low):
    return (y[low:] - y.mean()) / y.std()

@tk.kernel
def peaks(y, window=5):
    return np.argmax(tk.white_tophat(y, window))
"""


@pytest.fixture
def analysis(tmp_path, monkeypatch):
    (tmp_path / "tuned_analysis.py").write_text(ANALYSIS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return "tuned_analysis"


@pytest.mark.full
def test_a_users_kernel_is_tuned_and_its_record_is_used(analysis, tmp_path):
    cache = {"TVMKERN_CACHE": str(tmp_path / "cache")}
    chosen = ["--op", f"{analysis}:snv", "--set", "low=3", "--dtype", "float32"]
    done = tune("--device", "cpu", *chosen, "--candidates", "1", "--prepare", "kit", **cache)
    assert done.returncode == 0, done.stderr
    done = tune("--device", "cpu", "--measure", "kit", "--shape", "50,300", "900,20", **cache)
    assert done.returncode == 0, done.stderr
    assert "rejected" not in done.stdout
    (name, regime), (_, other) = re.findall(r"^(fused_\S+) +(\D+?) +\d", done.stdout, re.MULTILINE)
    assert (regime[-4:], other) == ("rows", "interleaved")

    target = str(kit.read(tmp_path / "kit")[0].hardware)
    Path("log").write_text(json.dumps(record(target=target, kernel=name, regime=regime)))
    assert tune("--merge", "log", **cache).returncode == 0
    code = (
        f"import numpy as np, tvmkern as tk, {analysis}\n"
        f"plan = tk.explain(tk.kernel({analysis}.snv), np.ones((9, 500), np.float32), 7)\n"
        "assert plan.tuned; print(plan)"
    )
    done = python("-c", code, **cache)
    assert "unroll=4" in done.stdout, done.stderr


@pytest.mark.full
@pytest.mark.parametrize("op", ["white_tophat", "{}:peaks"])
def test_the_default_workloads_reach_every_regime_of_a_fused_kernel(analysis, device, op):
    backend = devices.resolve(device)
    chosen = candidates.kernels([op.format(analysis)], ["float32"], backend.targets[0])
    ((kernel, origin),) = chosen.items()
    module, reached = loading.find(kernel, backend)[0], set()
    for load in workloads.defaults(kernel, "cpu"):
        if launch := trial._captured(backend, kernel, origin, load):
            # As on hardware: a software driver has no route for so many long lines.
            problem = problem_for(module, backend, *launch) | {"units": 132, "emulated": False}
            reached.add(getattr(module.plan(problem), "regime", None))
    # An operation is cut into its stages before its lines are long enough to stream.
    spared = {"line rows", "line columns", "radix", *["streaming"] * (":" not in op)}
    spared |= {"stepping", "stepping rows"}  # they serve only recurrences
    spared |= {"strips", "long rows"}  # and these only filters
    assert reached >= declared.space(backend.kind, "line").keys() - spared


def test_the_median_of_a_long_line_tunes_radix_selection():
    backend, long = devices.resolve("cpu"), Workload((1 << 20,), 0)
    chosen = candidates.kernels(["median"], ["float32"], backend.targets[0], loads=[long])
    (kernel,) = (k for k in chosen if [row.op for row in k.graph.rows][2:] == ["rank"])
    module, launch = (
        loading.find(kernel, backend)[0],
        trial._captured(backend, kernel, chosen[kernel], long),
    )
    assert module.plan(problem_for(module, backend, *launch)).regime == "radix"


@pytest.mark.parametrize("op", ["opening", "moving_max"])
def test_a_window_is_tuned_as_a_box_too(op):
    backend = devices.resolve("cpu")
    chosen = candidates.kernels([op], ["uint16"], backend.targets[0])
    (kernel,) = (each for each in chosen if each.family == "box")
    assert workloads.operation_for(kernel, "cpu") == chosen[kernel]
    for load in workloads.defaults(kernel, "cpu"):
        assert trial._captured(backend, kernel, chosen[kernel], load)


@pytest.mark.parametrize(
    ("op", "dtype", "forms"), [("histogram", "float32", 3), ("bincount", "uint8", 2)]
)
def test_counts_are_tuned_with_weights_and_edges_too(op, dtype, forms):
    backend = devices.resolve("cpu")
    chosen = candidates.kernels([op], [dtype], backend.targets[0])
    assert [kernel.family for kernel in chosen] == ["histogram"] * forms
    for kernel, origin in chosen.items():
        for load in workloads.defaults(kernel, "cpu"):
            assert trial._captured(backend, kernel, origin, load)


def test_a_fit_that_threads_take_in_slabs_is_tuned(monkeypatch):
    backend, load = devices.resolve("cpu"), Workload((1031, 1015), 1)
    monkeypatch.setattr(backend, "units", 2)
    chosen = candidates.kernels(["asls_baseline"], ["float32"], backend.targets[0], loads=[load])
    (fit,) = (kernel for kernel in chosen if kernel.is_fused)
    assert trial._captured(backend, fit, chosen[fit], load)


def test_the_stages_of_lines_too_long_to_fuse_are_tuned():
    long, target = Workload((4, 100_000), -1), Target("cpu", "aarch64")
    (fused,) = candidates.kernels(["white_tophat"], ["float32"], target)
    found = candidates.kernels(["white_tophat"], ["float32"], target, loads=[long])
    assert [kernel.op for kernel in found] == [fused.op, "opening", "subtract"]


def test_a_record_for_a_fused_kernel_is_used(tmp_path, monkeypatch):
    monkeypatch.setenv("TVMKERN_CACHE", str(tmp_path))
    target = Target("cpu", "x86-64-v3")
    fused = next(x for x in candidates.kernels(["imor_baseline"], [], target) if x.family == "line")
    logs.record(logs.user_log("Mine", target), [record(kernel=str(fused), regime="line rows")])
    assert logs.tuned(fused, target, "Mine")[0] == {"line rows": {"unroll": 4}}


def test_a_merged_log_is_used_and_explained(prepared, tmp_path):
    source, cache = tmp_path / "measured.jsonl", str(tmp_path / "cache")
    source.write_text(json.dumps(record(target=str(kit.read(prepared)[0].hardware))))
    assert tune("--merge", source, TVMKERN_CACHE=cache).returncode == 0
    code = (
        "import numpy as np, tvmkern as tk; x = np.full(999, 200, np.uint8)\n"
        "assert (tk.saturating_add(x, x) == 255).all()\n"
        "plan = tk.explain(tk.saturating_add, x, x); assert plan.tuned; print(plan)"
    )
    done = python("-c", code, TVMKERN_CACHE=cache)
    assert "unroll=4" in done.stdout, done.stderr
    assert "user log for Some CPU" in done.stdout


def test_precedence_of_logs(tmp_path, monkeypatch):
    monkeypatch.setenv("TVMKERN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(logs, "SHIPPED", tmp_path)
    target = Target("cpu", "x86-64-v3")

    def chosen(device):
        return logs.tuned(KERNEL, target, device)[0].get("dense")

    assert chosen("Mine") is None
    for device, unroll in (("Mine", 1), ("Other", 4)):
        logs.record(
            tmp_path / logs.file_name(device, target),
            [record(device=device, parameters={"unroll": unroll})],
        )
    assert (chosen("Mine"), chosen("Third")) == ({"unroll": 1}, {"unroll": 4})
    logs.record(logs.user_log("Mine", target), [record(device="Mine", parameters={"prefetch": 0})])
    assert chosen("Mine") == {"prefetch": 0}


@pytest.mark.parametrize(
    "stale",
    [
        record(parameters={"unroll": 3}),
        record(parameters={"gone": 1}),
        record(regime="gone"),
        record(kernel="gone.a.b"),
        record(format=2),
        [1],
        "{",
    ],
)
def test_a_record_that_no_longer_fits_is_passed_over_and_kept(tmp_path, stale):
    path, line = tmp_path / "log.jsonl", stale if isinstance(stale, str) else json.dumps(stale)
    path.write_text(f"{line}\r\n\r\n{json.dumps(record(seconds=9))}\r\n")
    logs.record(path, [record()])
    with pytest.warns(UserWarning, match="passing over 1 record"):
        assert list(logs.read(path)) == [record()]
    assert path.read_text().startswith(line)


def test_shipped_logs_fit_the_schedules():
    paths = list(logs.SHIPPED.glob("*.jsonl"))
    assert paths
    for path in paths:
        for each in map(json.loads, path.read_text().splitlines()):
            assert logs.misfit(each) is None
            assert path.name == logs.file_name(each["device"], Target.parse(each["target"]))
            assert each["seconds"] < each["default_seconds"]


@pytest.mark.parametrize("target", ["cpu:aarch64", "cuda:sm_90", "vulkan", "metal"])
def test_candidates_are_distinct_declared_choices(target):
    for kernel in candidates.kernels([], [], Target.parse(target)):
        specs = candidates.candidates(kernel, Target.parse(target), 6)
        assert specs[0].tuned == {}
        assert len({spec.file_name for spec in specs}) == len(specs) > 1
        for regime, parameters in (each for spec in specs for each in spec.tuned.items()):
            made = record(
                target=str(specs[0].target),
                kernel=str(kernel),
                regime=regime,
                parameters=parameters,
            )
            assert logs.misfit(made) is None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--op", "sort"], "sort"),
        (["--shape", "0,4"], "--shape"),
        (["--merge", "missing.jsonl"], "missing.jsonl"),
        (["--budget", "0"], "--budget"),
    ],
)
def test_bad_arguments_get_one_line(arguments, cause):
    done = tune("--device", "cpu", *arguments)
    assert done.returncode != 0
    assert len(done.stderr.splitlines()) == 1
    assert cause in done.stderr


def test_a_cpu_is_timed_on_memory_that_lies_as_numpys_does():
    backend, origin = devices.resolve("cpu"), workloads.Origin("saturating_add", "uint8")
    launch = trial._captured(backend, KERNEL, origin, LOAD)
    problem = trial._Problem(backend, KERNEL, launch, loading.find(KERNEL, backend)[0])
    assert [view.address % 64 for view in problem._operands] == [16] * 3
