"""Modules for another operating system are built anywhere, and run only on their own."""

import ast
import json
import shutil
from pathlib import Path

import pytest

from tvmkern import system
from tvmkern.cli import tune
from tvmkern.language.kernel import Kernel
from tvmkern.store import logs
from tvmkern.store.targets import Target
from tvmkern.tuning.search import Outcome

from . import programs
from .sandbox import ADD

KERNEL = Kernel("saturating_add", "uint8", "uint8")
POSIX, WINDOWS = Target("cpu", "x86-64-v2"), Target("cpu", "x86-64-v2-windows")
OWN, FOREIGN = (WINDOWS, POSIX) if system.TARGET_SUFFIX else (POSIX, WINDOWS)
on_x86 = pytest.mark.skipif(system.machine() != "x86-64", reason="Windows has only x86-64 targets")


@on_x86
def test_another_systems_bundle_is_refused_before_any_code_runs(sandbox, make_bundle, cpu):
    def forbid(event, arguments):
        if event == "ctypes.dlsym" and arguments[1] in ("mprotect", "VirtualProtect"):
            raise SystemExit("code was loaded")

    sandbox.audit(forbid)
    error = sandbox.only(make_bundle([KERNEL], [FOREIGN])).call(programs.fail_to_add)
    systems = "Windows" if FOREIGN == WINDOWS else "Linux and macOS"
    assert error.startswith("BundleError")
    assert f"built for {FOREIGN} ({systems} only), and this device is {cpu.targets[0]};" in error


@on_x86
def test_one_bundle_serves_both_systems_and_says_so(sandbox, make_bundle):
    folder = make_bundle([KERNEL], [WINDOWS, POSIX])
    assert json.loads((folder / "manifest.json").read_bytes())["systems"] == {
        "cpu:x86-64-v2": ["Linux", "macOS"],
        "cpu:x86-64-v2-windows": ["Windows"],
    }
    assert Path(sandbox.only(folder).call(programs.add)).parent.name == OWN.folder


def test_adding_windows_to_a_stored_bundle_keeps_its_modules(sandbox):
    stored = Path(__file__).parent / "bundle_format_1"
    folder = shutil.copytree(stored, sandbox.folder / "kernels")
    sandbox.command("build", "--target", WINDOWS, *ADD, "-j", "1", "--out", folder)
    old, new = (json.loads((each / "manifest.json").read_bytes()) for each in (stored, folder))
    assert (new["format"], [*new["modules"]]) == (1, [str(POSIX), str(WINDOWS)])
    assert new["modules"][str(POSIX)] == old["modules"][str(POSIX)]
    for path in stored.glob("*/*.tkm"):
        assert (folder / path.relative_to(stored)).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("name", ["cpu:aarch64-windows", "cuda:sm_90-windows", "cpu:windows"])
def test_only_x86_has_targets_for_windows(name):
    with pytest.raises(ValueError, match=r"unknown target.*cpu:x86-64-v3-windows"):
        Target.parse(name)


def test_what_is_tuned_on_windows_serves_either_system(tmp_path, monkeypatch, cpu):
    monkeypatch.setenv("TVMKERN_CACHE", str(tmp_path))
    winner = Outcome(KERNEL, "dense", [], {"unroll": 4}, 1.0, 2.0, [])
    logs.record(logs.user_log(cpu.name, WINDOWS), [tune._record(cpu, WINDOWS, winner)])
    for target in (POSIX, WINDOWS):
        assert logs.tuned(KERNEL, target, cpu.name)[0] == {"dense": {"unroll": 4}}


def test_each_system_defines_the_same_names():
    def interface(name):
        body = ast.parse(Path(system.__file__).with_name(name).read_text("utf-8")).body
        found = {x.name: ast.dump(x.args) for x in body if isinstance(x, ast.FunctionDef)}
        for statement in body:
            if isinstance(statement, ast.Assign | ast.AnnAssign):
                names = (x.id for x in ast.walk(statement) if isinstance(x, ast.Name))
                found |= dict.fromkeys(filter(str.isupper, names))
        return {name: each for name, each in found.items() if not name.startswith("_")}

    assert interface("posix.py") == interface("windows.py")
