"""The cache under contention, damage and a failing disk."""

import ast
import functools
import os
import re
import shutil
import signal
import stat
import sys
from pathlib import Path

import numpy as np
import pytest

import tvmkern as tk
from tvmkern import dispatch
from tvmkern.language.definition import Definition, Operand
from tvmkern.language.kernel import Kernel
from tvmkern.store import cache
from tvmkern.store.targets import Target

from . import programs
from .sandbox import ADD, contents, finish


def _modules(sandbox, pattern="*"):
    return sorted(sandbox.cache.glob(f"modules/*/{pattern}.tkm"))


@pytest.mark.posix
def test_eight_processes_compile_once_into_a_private_cache(sandbox):
    def note(event, arguments):
        os.umask(0)
        if event == "import" and arguments[0] == "tvm":
            os.makedirs(f"compiled-{os.getpid()}", exist_ok=True)

    sandbox.audit(note)
    processes = [sandbox.begin(programs.add) for _ in range(8)]
    assert len({finish(process).stdout for process in processes}) == 1
    assert len(list(sandbox.folder.glob("compiled-*"))) == 1
    folders = [sandbox.cache, *(path for path in sandbox.cache.rglob("*") if path.is_dir())]
    assert {stat.S_IMODE(folder.stat().st_mode) for folder in folders} == {0o700}


@pytest.mark.posix
def test_first_use_needs_no_toolchain_and_fills_the_users_cache(sandbox):
    del sandbox.env["TVMKERN_CACHE"]
    sandbox.env.pop("XDG_CACHE_HOME", None)
    sandbox.env |= {"PATH": "", "HOME": str(sandbox.folder)}
    assert Path(sandbox.call(programs.add)).is_relative_to(sandbox.folder.resolve())


@pytest.mark.posix
def test_a_build_killed_as_it_writes_leaves_nothing_in_use(sandbox):
    def kill(event, arguments):
        if event == "os.rename" and str(arguments[1]).endswith(".tkm"):
            os.truncate(arguments[0], 100)
            os.kill(os.getppid(), signal.SIGKILL)
            os.kill(os.getpid(), signal.SIGKILL)

    sandbox.audit(kill)
    finish(sandbox.begin(programs.add), status=-signal.SIGKILL)
    assert not _modules(sandbox)
    sandbox.stop_auditing()
    assert Path(sandbox.call(programs.add)).exists()  # so the lock has not stayed taken


@pytest.mark.posix
def test_a_full_disk_is_named_and_leaves_nothing(sandbox):
    def fill(event, arguments):
        if event == "open" and str(arguments[0]).endswith(".partial"):
            import resource

            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    sandbox.audit(fill)
    (line,) = sandbox.call(programs.fail_to_add).splitlines()
    assert "cannot write" in line
    assert "with room" in line
    assert not contents(sandbox.cache / "modules")


def test_a_cache_that_cannot_be_made_is_named(sandbox):
    sandbox.cache.write_text("a file")
    assert "TVMKERN_CACHE" in sandbox.call(programs.fail_to_add)


@pytest.mark.parametrize("damage", ["empty", "truncated", "altered", "swapped", "foreign"])
def test_a_damaged_module_is_never_loaded(warm, damage):
    (path,), (other,) = _modules(warm, "saturating_add.*"), _modules(warm, "sum.*")
    whole = path.read_bytes()
    if damage == "foreign":
        if os.name != "posix" or os.geteuid():
            pytest.skip("only root can give a file to another user")
        os.chown(path, 12345, -1)
    else:
        altered = whole[:9000] + bytes([whole[9000] ^ 1]) + whole[9001:]
        versions = {"empty": b"", "truncated": whole[:-1], "swapped": other.read_bytes()}
        path.write_bytes(versions.get(damage, altered))
    warm.env["TVMKERN_NO_COMPILE"] = "1"
    assert warm.call(programs.fail_to_add).startswith("KernelNotBuiltError")


def test_a_damaged_module_is_rebuilt(warm):
    (path,) = _modules(warm, "saturating_add.*")
    path.write_bytes(path.read_bytes()[:5000])
    assert warm.call(programs.add) == str(path)
    assert path.stat().st_size > 5000


@pytest.mark.parametrize("mode", [0o646, 0o664])
@pytest.mark.posix
def test_a_module_that_others_can_write_is_built_anew(warm, mode):
    (path,) = _modules(warm, "saturating_add.*")
    path.chmod(mode)
    warm.env["TVMKERN_NO_COMPILE"] = "1"
    assert warm.call(programs.fail_to_add).startswith("KernelNotBuiltError")
    del warm.env["TVMKERN_NO_COMPILE"]
    assert warm.call(programs.add) == str(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o644


@pytest.mark.posix
def test_an_unreadable_tuning_log_is_passed_over(warm):
    logs = warm.cache / "tuning_logs"
    (logs / "folder.jsonl").mkdir(parents=True)
    (logs / "link.jsonl").symlink_to("nowhere")
    (logs / "deep.jsonl").write_text("[" * 100_000)
    warnings = finish(warm.begin(programs.add)).stderr
    assert all(f"{name}.jsonl: passing over" in warnings for name in ("folder", "link", "deep"))


def test_the_command_that_a_miss_names_builds_it_once(sandbox):
    sandbox.env["TVMKERN_NO_COMPILE"] = "1"
    name, *arguments = sandbox.call(programs.fail_to_add).split("run: ")[1].split()
    assert name == "tvmkern"
    assert "2 built" in sandbox.command(*arguments, "-j", "1")
    sandbox.call(programs.add)
    before = contents(sandbox.cache)
    assert "0 built, 2 up to date" in sandbox.command(*arguments)
    assert contents(sandbox.cache) == before


def test_a_cross_build_serves_only_when_nothing_better_can_be_built(sandbox, cpu):
    if len(cpu.targets) < 2:
        pytest.skip("this CPU runs one instruction set")
    sandbox.command("build", "--target", cpu.targets[-1], *ADD, "-j", "1")
    sandbox.env["TVMKERN_NO_COMPILE"] = "1"
    assert cpu.targets[-1].folder in sandbox.call(programs.add)
    del sandbox.env["TVMKERN_NO_COMPILE"]
    assert cpu.targets[0].folder in sandbox.call(programs.add)


def test_a_warm_start_runs_no_compiler(warm):
    def main():
        assert tk.sum(np.uint8([1, 2])) == 3
        assert "subprocess" not in sys.modules

    warm.call(main)


def test_the_key_covers_parameters_target_and_tvm(monkeypatch):
    spec = cache.Spec(Kernel("sum", "bool", "int64"), Target("cpu", "aarch64"), {}, {})
    tuned = spec._replace(tuned={"rows": {"unroll": 2}})
    names = {each.file_name for each in (spec, tuned, spec._replace(target=Target("cpu", "x")))}
    monkeypatch.setattr(cache, "TVM_VERSION", "1.0")
    assert len({*names, spec.file_name}) == 4


@pytest.fixture
def sources(tmp_path, monkeypatch):
    """A copy of the files that shape modules, from which the keys are then made."""
    for folder in (cache._PACKAGE / "expressions", cache._SCHEDULES, cache._PACKAGE / "compiler"):
        shutil.copytree(folder, tmp_path / folder.name)
    monkeypatch.setattr(cache, "_PACKAGE", tmp_path)
    monkeypatch.setattr(cache, "_SCHEDULES", tmp_path / "schedules")
    return sorted(tmp_path.rglob("*.py"))


def digests():
    return [cache._source_digest.__wrapped__(k) for k in ("cpu", "cuda", "vulkan", "metal")]


def test_the_key_covers_every_source_that_shapes_a_module(sources, monkeypatch):
    monkeypatch.setattr(cache, "code_of", functools.cache(cache.code_of))
    for path in sources:
        before = digests()
        path.write_text(path.read_text() + "changed = 1\n")
        assert digests() != before or path.name in ("serve.py", "tools.py", "__init__.py"), path


def test_editing_comments_and_docstrings_rebuilds_nothing(sources):
    before = digests()
    for path in sources:
        text = path.read_text().replace('"""', '"""Reworded. ', 1)
        path.write_text(text.replace("annotations\n", "annotations  # why\n\n# A comment.\n", 1))
    assert digests() == before


def test_windows_line_endings_rebuild_nothing(sources):
    before = digests()
    for ending in (b"\r\n", b"\n"):
        for path in sources:
            path.write_bytes(re.sub(rb"\r?\n", ending, path.read_bytes()))
        assert digests() == before


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node):
        return None if isinstance(node.value, ast.Constant) else node


def test_the_key_leaves_out_nothing_but_comments_and_docstrings(sources):
    def tree(text):
        """A body may have been only its docstring, so each function gains a statement."""
        filled = re.sub(r"^( *)(def |class |\) -> ).*:$", r"\g<0>\n\1    ...", text, flags=re.M)
        return ast.dump(_WithoutDocstrings().visit(ast.parse(filled)))

    for path in sources:
        text = path.read_text()
        squeezed = re.sub(r"\n+", "\n", text)  # a blank line inside a string is left out too
        assert tree(cache.code_of(text)) == tree(squeezed), path


def test_an_operations_source_is_no_part_of_a_key():
    """Its graph is, so a definition that traces alike finds the same module."""

    def kernels(function):
        definition = Definition(function)
        _, plan = dispatch.dry_run(definition, [np.ones(3, np.float32)], {})
        return [run.launches.module for run, _ in plan.modules()]

    def first(x: Operand):
        return x * x + 1

    def renamed(y: Operand):
        square = y * y  # the same graph
        return square + 1

    def edited(x: Operand):
        return x * x + 2

    assert kernels(first) == kernels(renamed) != kernels(edited)
