"""Bundles: written whole, checked before use, and enough on their own."""

import hashlib
import json
import os
import re
import shlex
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import tvmkern as tk
from tvmkern.store.targets import Target

from . import programs
from .sandbox import ADD, contents, finish

KERNEL = "saturating_add.uint8.uint8"


class Copy:
    """The small bundle, moved to a place where it may be damaged."""

    def __init__(self, source, folder):
        self.folder = shutil.copytree(source, folder)
        self.manifest = json.loads((folder / "manifest.json").read_text())
        ((self.target, self.entries),) = self.manifest["modules"].items()
        self.entry = self.entries[KERNEL]
        self.module = folder / self.target.replace(":", "-") / self.entry["file"]

    def save(self):
        (self.folder / "manifest.json").write_text(json.dumps(self.manifest))

    def replace_module(self, data):
        self.module.write_bytes(data)
        self.entry["sha256"] = hashlib.sha256(data).hexdigest()

    def link_out(self, path):
        path.symlink_to(path.rename(self.folder.parent / "outside"))

    def retarget(self, name):
        self.manifest["modules"] = {name: self.entries}


@pytest.fixture
def copy(sandbox, small_bundle):
    moved = Copy(small_bundle, sandbox.folder / "bündle copy")
    sandbox.env["TVMKERN_BUNDLE"] = str(moved.folder)
    return moved


def _newer_module(copy):
    body = copy.module.read_bytes().split(b"\n", 1)[1].replace(b'"format":1', b'"format":9', 1)
    copy.replace_module(hashlib.sha256(body).hexdigest().encode() + b"\n" + body)


def _flip_last_bit(copy):
    data = copy.module.read_bytes()
    copy.module.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


FAULTS = {
    "truncated": (lambda c: os.truncate(c.module, 5000), "checksum"),
    "altered": (_flip_last_bit, "checksum"),
    "altered, and listed so": (lambda c: c.replace_module(c.module.read_bytes()[:-9]), "checksum"),
    "missing": (lambda c: c.module.unlink(), "No such file"),
    "swapped": (lambda c: c.entry.update(c.entries["sum.uint8.uint64"]), "holds sum.uint8"),
    "newer": (lambda c: c.manifest.update(format=2), "format 2"),
    "newer module": (_newer_module, "format 9"),
    "no listing": (lambda c: c.manifest.update(modules=[1]), "damaged manifest"),
    "parent path": (lambda c: c.entry.update(file="../../outside.tkm"), "not a module's name"),
    "absolute path": (lambda c: c.entry.update(file=str(c.module)), "not a module's name"),
    "path as target": (lambda c: c.retarget("cpu:x/../.."), "not a known target"),
    "linked file": (lambda c: c.link_out(c.module), "outside"),
    "linked folder": (lambda c: c.link_out(c.module.parent), "outside"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_refused_by_name(sandbox, copy, fault):
    if fault.startswith("linked") and os.name != "posix":
        pytest.skip("Windows lets few users make links")
    damage, cause = FAULTS[fault]
    damage(copy)
    copy.save()
    error = sandbox.call(programs.fail_to_add)
    assert error.startswith(f"BundleError: the bundle {copy.folder.resolve()}")
    assert cause in error


def test_another_architecture_is_refused_by_name(sandbox, copy):
    foreign = "cpu:x86-64-v3" if "aarch64" in copy.target else "cpu:aarch64"
    copy.retarget(foreign)
    copy.save()
    message = rf"was built for {foreign}( \(.* only\))?, and this device is {copy.target}"
    assert re.search(message, sandbox.call(programs.fail_to_add))
    assert re.search(message, sandbox.command("info"))


@pytest.mark.parametrize(
    "text", [None, "", '{"format": 1, "modu', "[]", "[" * 100_000], ids=range(5)
)
def test_an_unreadable_manifest_is_refused(sandbox, copy, text):
    manifest = copy.folder / "manifest.json"
    manifest.unlink() if text is None else manifest.write_text(text)
    assert "manifest.json" in sandbox.call(programs.fail_to_add)


@pytest.mark.posix
def test_a_read_only_bundle_needs_only_numpy_and_no_home(sandbox, copy):
    sandbox.with_numpy_alone(copy.folder)
    for path in (*copy.folder.rglob("*"), copy.folder):
        path.chmod(0o555)
    before = contents(copy.folder)
    assert sandbox.call(programs.add) == str(copy.module.resolve())
    assert "4 modules from" in sandbox.command("info")
    np.save(sandbox.folder / "x.npy", np.uint8([1, 2]))
    assert sandbox.command("run", "sum", "x.npy") == "3\n"
    assert "run: tvmkern build" in sandbox.refusal("run", "max", "x.npy")
    assert contents(copy.folder) == before


@pytest.mark.posix
def test_a_bundle_with_no_product_still_sums_a_broadcast(guest):
    def main():
        print(*tk.sum(np.broadcast_to(np.uint8([1, 2]), (100_000, 2)), 0))

    assert guest.call(main).split() == ["100000", "200000"]


def test_the_bundle_comes_before_the_cache_which_fills_its_gaps(warm, copy):
    assert warm.call(programs.add) == str(copy.module.resolve())
    del copy.entries[KERNEL]
    copy.save()
    assert Path(warm.call(programs.add)).is_relative_to(warm.cache)


def test_building_again_repairs_a_bundle_and_then_does_nothing(warm, copy):
    build = ("build", "--target", "cpu", *ADD, "--out", copy.folder)
    copy.entry["file"] = copy.module.rename(copy.module.with_name("outdated.tkm")).name
    copy.save()
    os.truncate(next(copy.folder.glob("*/convert.*")), 10)
    warm.command(*build)
    assert not list(copy.folder.glob("*/outdated.tkm"))
    shutil.rmtree(warm.cache / "modules")
    before = contents(copy.folder)
    assert "0 built, 2 up to date" in warm.command(*build)
    assert contents(copy.folder) == before
    assert "4 modules from" in warm.command("info")


@pytest.mark.parametrize(
    "call",
    [
        "tk.white_tophat(np.uint8([1, 9, 1]), 3)",
        "tk.cumsum(np.uint8([1, 2]), dtype=np.int16)",
    ],
)
@pytest.mark.full
@pytest.mark.posix
def test_the_command_that_a_miss_names_mends_the_bundle_in_one_go(sandbox, make_bundle, cpu, call):
    def main(call):
        try:
            print(np.asarray(eval(call)))
        except tk.KernelNotBuiltError as error:
            print(error)

    oldest = cpu.targets[-1]
    folder = shutil.copytree(make_bundle([KERNEL], [oldest]), sandbox.folder / "my kernels")
    advice = sandbox.only(folder).call(main, call)
    _, *command = shlex.split(advice.split("run: ")[1])
    assert command[:5] == ["build", "--target", str(oldest), "--op", call[3 : call.index("(")]]
    sandbox.command(*command)
    shutil.rmtree(sandbox.cache)
    assert sandbox.call(main, call).startswith("[")


@pytest.mark.posix
def test_a_killed_build_leaves_the_bundle_as_it_was(warm, copy):
    def kill(event, arguments):
        if event == "os.rename" and str(arguments[1]).endswith("manifest.json"):
            os.kill(os.getpid(), signal.SIGKILL)

    old = copy.module.rename(copy.module.with_name("outdated.tkm"))
    copy.entry["file"] = old.name
    copy.save()
    warm.audit(kill)
    build = ("build", "--target", "cpu", *ADD, "--out", copy.folder)
    finish(warm.start(*warm.python, "-m", "tvmkern", *build), status=-signal.SIGKILL)
    assert warm.call(programs.add) == str(old.resolve())


def test_a_build_spares_another_programs_manifest(sandbox):
    (sandbox.folder / "manifest.json").write_text('{"name": "an app"}')
    assert "manifest.json" in sandbox.refusal("build", "--target", "cpu", *ADD, "--out", ".")
    assert (sandbox.folder / "manifest.json").read_text() == '{"name": "an app"}'


def test_a_stored_bundle_of_format_1_still_runs(sandbox, cpu):
    """Users keep bundles, so this one is never rebuilt once a release has read it."""

    def main():
        x = np.random.default_rng(0).integers(0, 256, (2000, 3001), np.uint8)
        for a in (x, x[:3, :50], x[::2, ::-3]):
            assert np.array_equal(tk.saturating_add(a, 100), np.minimum(a.astype(int) + 100, 255))
            for axis in (None, 0, 1):
                assert np.array_equal(tk.count_nonzero(a, axis), np.count_nonzero(a, axis))
        assert "define" in tk.explain(tk.count_nonzero, x).source()

    if Target("cpu", "x86-64-v2") not in cpu.targets:
        pytest.skip("the stored bundle is for x86-64 Linux and macOS")
    sandbox.only(Path(__file__).parent / "bundle_format_1").call(main)


def test_a_stored_bundle_with_modules_of_format_2_still_runs(sandbox, cpu):
    """It has a sum that reads strides and a user's kernel, and is never rebuilt."""

    def main():
        @tk.kernel
        def snv(y):
            return (y - y.mean()) / y.std()

        x = np.random.default_rng(0).random((301, 1015), np.float32)
        for a in (x, x[:, 200:], x[::2, ::-3]):
            for axis in (None, 0, 1):
                assert np.allclose(tk.sum(a, axis), a.sum(axis, np.float64), 1e-5)
            assert "convert" not in str(tk.explain(tk.sum, a, 1))
        wanted = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        assert np.allclose(snv(x), wanted, atol=1e-5)

    if Target("cpu", "x86-64-v2") not in cpu.targets:
        pytest.skip("the stored bundle is for x86-64 Linux and macOS")
    sandbox.only(Path(__file__).parent / "bundle_format_2").call(main)


def _try_stored_calls():
    """Prints "right", or the error, for each call."""
    x = np.tile(np.float32([2, 2, 9, 2, 2, 2]), (3, 50))
    padded = np.pad(x, ((0, 0), (0, 9)), constant_values=np.nan)
    for call, wanted in (
        (lambda: tk.white_tophat(x, 5), x - 2),
        (lambda: tk.mor_baseline(x, 5), 2),
        (lambda: tk.imor_baseline(x, 5), 2),
        (lambda: tk.rolling_ball_baseline(x, 5), 2),
        (lambda: tk.white_tophat(padded, 5, nan_policy="omit")[:, :-9], x - 2),
    ):
        try:
            print("right" if np.allclose(call(), wanted) else "wrong")
        except tk.KernelNotBuiltError as error:
            print(error)


@pytest.mark.full
def test_a_stored_bundle_of_baselines_runs_or_names_its_update(sandbox, cpu):
    """It has the first release's `white_tophat` and baselines, and is never rebuilt."""
    if Target("cpu", "x86-64-v2") not in cpu.targets:
        pytest.skip("the stored bundle is for x86-64 Linux and macOS")
    stored = Path(__file__).parent / "bundle_format_1_baselines"
    folder = shutil.copytree(stored, sandbox.folder.resolve() / "kernels")
    found = sandbox.only(folder).call(_try_stored_calls).splitlines()
    assert found[0] == "right"
    assert all(f"run: tvmkern build --update {folder} " in line for line in found[1:])
    sandbox.command("build", "--update", folder)
    shutil.rmtree(sandbox.cache)
    assert sandbox.call(_try_stored_calls).splitlines() == ["right"] * 5
    assert "0 built" in sandbox.command(*shlex.split(found[2].split("run: tvmkern ")[1]))
