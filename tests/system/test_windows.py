"""What Windows does differently. CI runs this under Wine, on the installed wheel.

Processes, and compilers above all, are slow to start there, so these tests start few.
"""

import ctypes
import json
import os
import shutil
import signal
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tvmkern as tk
from tvmkern import cli, system
from tvmkern.language.kernel import Kernel
from tvmkern.runtime import loading
from tvmkern.runtime.cpu import hardware, image
from tvmkern.runtime.cuda.driver import Driver
from tvmkern.store.files import replacing
from tvmkern.tuning import candidates

from . import programs
from .sandbox import ADD, contents, finish
from .test_targets import check_sample

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")

X = np.random.default_rng(0).random((37, 203), np.float32)
COPY, SATURATING_ADD = (Kernel(op, "uint8", "uint8") for op in ("convert", "saturating_add"))
ODD_NAME = "Messung 1 é 光"


@pytest.fixture(autouse=True)
def _in_an_oddly_named_folder(tmp_path, monkeypatch):
    (tmp_path / ODD_NAME).mkdir()
    monkeypatch.chdir(tmp_path / ODD_NAME)


def command(*arguments):
    return cli.main([*map(str, arguments)])


def lend(kernel, cpu, cache):
    """Copy a module from the suite's cache to another."""
    _, path = loading.find(kernel, cpu)
    (cache / "modules" / path.parent.name).mkdir(parents=True)
    shutil.copy(path, cache / "modules" / path.parent.name)


# Kernels and the tuner


def test_every_family_runs():
    check_sample("cpu")


def test_order_statistics_filters_and_fits_run():
    np.testing.assert_array_equal(tk.median(X, 1), np.median(X, 1))
    windows = sliding_window_view(X, 5, 1)
    np.testing.assert_array_equal(tk.moving_median(X, 5)[:, 2:-2], np.median(windows, -1))
    weights = np.array([1.0, -2, 3, 0.5, 1])
    np.testing.assert_allclose(tk.correlate1d(X, weights)[:, 2:-2], windows @ weights, atol=1e-5)
    differences = np.diff(np.eye(203), 2, axis=0)
    smooth = np.linalg.solve(np.eye(203) + 100 * differences.T @ differences, X.T).T
    np.testing.assert_allclose(tk.whittaker_smooth(X, 100), smooth, atol=1e-5)


def test_a_users_kernel_runs():
    def band(y, low, high):
        peaks = np.exp(y[low:high] - y.mean())
        return peaks / np.sqrt(np.sum(peaks * peaks))

    wanted = [band(row, 20, 90) for row in X.astype(float)]
    np.testing.assert_allclose(tk.kernel(band)(X, 20, 90), wanted, rtol=1e-5)


def test_c_long_is_int32_under_another_name():
    for dtype in (np.long, np.intc):
        x = np.array([2**31 - 1, 1], dtype)
        found = tk.sum(x, dtype(0))
        assert (x.itemsize, found, found.dtype) == (4, 2**31, np.int64)
        assert tk.asarray(x, "cpu").dtype == np.int32


def test_a_large_stack_frame_is_probed(monkeypatch):
    """Wine's stacks need no probing, so a stand-in for the probe notes the size asked for."""
    asked = ctypes.c_uint64()
    # mov r10, &asked; mov [r10], rax; ret
    probe = b"\x49\xba" + struct.pack("<Q", ctypes.addressof(asked)) + b"\x49\x89\x02\xc3"
    monkeypatch.setattr(image, "_IMPORTS", [*image._IMPORTS[:3], system.map_executable(probe)])
    monkeypatch.setattr(image, "_load", image._load.__wrapped__)
    for shape in ((301, 3001), (30_001, 3), (3, 30_001)):  # new shapes, and so new plans
        for axis in (0, 1):
            assert (tk.sum(np.ones(shape, np.float32), axis) == shape[axis]).all()
    assert asked.value >= 4096


def test_code_cannot_be_written_to_once_it_is_loaded():
    address, region = ctypes.c_void_p(system.map_executable(b"\xc3")), (ctypes.c_uint32 * 12)()
    assert ctypes.windll.kernel32.VirtualQuery(address, region, ctypes.c_size_t(48))
    assert region[9] == 0x20  # its Protect is PAGE_EXECUTE_READ


def test_the_tuner_measures_candidates(capsys, cpu):
    for spec in candidates.candidates(SATURATING_ADD, cpu.targets[0], 2):
        loading._builder().build(spec)  # by the compiler that is running already
    choice = ("--device", "cpu", *ADD, "--candidates", "2", "--shape", "300,1000")
    assert command("tune", *choice, "--log", "log.jsonl") == 0
    _, outcome, _ = capsys.readouterr().out.splitlines()  # a rejected candidate would add a line
    assert outcome.split()[:2] == [str(SATURATING_ADD), "dense"]


# Threads


def test_threads_call_at_once_and_share_the_helpers(cpu, monkeypatch):
    def work(value):
        x = np.full(1 << 22, value, np.uint8)
        start.wait()
        found[value] = {*np.concatenate([tk.saturating_add(x, x)[::4099] for _ in range(5)])}

    monkeypatch.setenv("TVMKERN_NUM_THREADS", "3")
    monkeypatch.setattr(cpu, "units", 3)
    start, found = threading.Barrier(4), {}
    threads = [threading.Thread(target=work, args=(value,)) for value in (1, 2, 100, 200)]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    assert found == {1: {2}, 2: {4}, 100: {200}, 200: {255}}
    assert [thread.name for thread in threading.enumerate()].count("tvmkern") >= 2


def test_the_affinity_mask_sets_the_number_of_threads(monkeypatch):
    monkeypatch.delenv("TVMKERN_NUM_THREADS", raising=False)
    process = psutil.Process()
    allowed = process.cpu_affinity()
    assert hardware.thread_count() == len(allowed)
    try:
        process.cpu_affinity(allowed[:1])
        assert hardware.thread_count() == 1
    finally:
        process.cpu_affinity(allowed)


# The cache and bundles


def test_a_call_and_a_build_that_miss_together_compile_once(sandbox, cpu):
    def note(event, arguments):
        if event == "import" and arguments[0] == "tvm":
            os.makedirs(f"compiled-{os.getpid()}", exist_ok=True)

    sandbox.audit(note)
    odd = str(Path.cwd())
    sandbox.env |= {"TVMKERN_CACHE": odd, "TMPDIR": odd, "PYTHONIOENCODING": "ascii:replace"}
    lend(COPY, cpu, Path(odd))
    build = sandbox.start(*sandbox.python, "-m", "tvmkern", "build", "--target", "cpu", *ADD)
    sandbox.call(programs.add)
    finish(build)
    assert len(list(sandbox.folder.glob("compiled-*"))) == 1
    assert len(list(Path(odd).glob("modules/cpu-*-windows/*.tkm"))) == 2


def test_a_bundle_that_is_built_and_moved_serves_the_command(sandbox, cpu):
    """Its output goes to a pipe, in a code page that lacks a letter of the bundle's name."""
    x = np.uint8([1, 200])
    for kernel in (COPY, SATURATING_ADD):
        loading.find(kernel, cpu)
    assert command("build", "--target", "cpu", *ADD, "--out", "kernels") == 0
    manifest = json.loads(Path("kernels/manifest.json").read_bytes())
    assert manifest["systems"] == {str(cpu.targets[0]): ["Windows"]}

    def main(*arguments):
        from tvmkern import cli

        assert cli.main(["run", "saturating_add", "x.npy", "x.npy"]) == 0
        sys.exit(cli.main(arguments))

    moved = Path("kernels").rename("moved").resolve()
    np.save(sandbox.folder / "x.npy", x)
    sandbox.only(moved).env["PYTHONIOENCODING"] = "cp1252"
    printed = sandbox.call(main, "build", "--target", "cpu", *ADD, "--out", str(moved))
    assert printed.startswith("[  2 255]\n")
    assert "0 built, 2 up to date" in printed
    assert "\\u5149" in printed
    assert not sandbox.cache.exists()


def test_a_bundle_built_on_linux_for_windows_runs(monkeypatch):
    folder = os.environ.get("TVMKERN_TEST_CROSS_BUILT") or pytest.skip("none is named")
    monkeypatch.setenv("TVMKERN_BUNDLE", folder)
    monkeypatch.setenv("TVMKERN_NO_COMPILE", "1")
    x = X.astype(np.float16)
    np.testing.assert_array_equal(tk.min(x, 0), x.min(0))
    assert Path(tk.explain(tk.min, x, 0).module).parent.name == "cpu-x86-64-v2-windows"


def test_a_stored_bundle_for_linux_is_refused_before_any_code_runs(monkeypatch, cpu):
    folder = shutil.copytree(Path(__file__).parent / "bundle_format_1", Path("old").resolve())
    monkeypatch.setenv("TVMKERN_BUNDLE", str(folder))
    monkeypatch.setattr(system, "map_executable", lambda code: pytest.fail("code was loaded"))
    with pytest.raises(tk.BundleError) as refusal:
        loading.prebuilt(Kernel("count_nonzero", "uint8", "int64"), cpu)
    assert "built for cpu:x86-64-v2 (Linux and macOS only)" in str(refusal.value)
    assert str(refusal.value).endswith(f'--target {cpu.targets[0]} --out "{folder}"')


# Files


def test_a_file_is_replaced_once_its_reader_has_closed_it():
    path = Path("manifest.json")
    path.write_bytes(b"old")
    reader = path.open("rb")
    with replacing(path) as file:
        file.write(b"new")
        threading.Timer(0.3, reader.close).start()
    assert reader.closed
    assert path.read_bytes() == b"new"


def test_an_output_that_stays_open_is_named_and_kept(capsys):
    np.save("x.npy", X)
    Path("out.npy").write_text("precious")
    before = contents(Path())
    with open("out.npy"):
        assert command("run", "sum", "x.npy", "-o", "out.npy") == 1
    assert "out.npy: it is open in a program, or read-only" in capsys.readouterr().err
    assert contents(Path()) == before


@pytest.mark.parametrize("piece_bytes", [1 << 30, 1 << 20], ids=["whole", "in pieces"])
def test_the_output_may_be_a_mapped_input(monkeypatch, piece_bytes):
    monkeypatch.setattr(cli.run, "PIECE_BYTES", piece_bytes)
    x = np.random.default_rng(0).integers(0, 256, (5000, 1000), np.uint8)
    np.save("x.npy", x)
    assert command("run", "saturating_add", "x.npy", "--set", "b=x.npy", "-o", "X.NPY") == 0
    np.testing.assert_array_equal(np.load("x.npy"), np.minimum(2 * x.astype(int), 255))


# Commands


@pytest.mark.full
def test_info_names_the_processor_and_what_is_missing(capsys, cpu):
    assert command("info", "--json") == 0
    report = json.loads(capsys.readouterr().out)
    (found,) = (each for each in report["devices"] if each["kind"] == "cpu")
    assert found["arch"].endswith("-windows")
    assert found["name"] != system.machine()
    assert "macOS" in report["missing"]["metal"]


def test_cudas_driver_is_asked_for_by_its_windows_name(monkeypatch):
    def absent(name):
        asked.append(name)
        raise FileNotFoundError(name)

    asked = []
    monkeypatch.setattr(ctypes, "CDLL", absent)
    with pytest.raises(tk.DeviceError, match=r"nvcuda\.dll was not found"):
        Driver()
    assert asked == ["nvcuda.dll"]


# Ctrl-C


def test_ctrl_c_ends_a_compilation_and_a_build_and_later_calls_work(sandbox, cpu):
    """In a console of its own, to which it sends the very event that the keys do."""

    def stall(event, arguments):
        if event == "import" and arguments[0] == "tvm":
            os.mkdir(f"stalled-{os.getpid()}")
            time.sleep(600)

    def main(*build):
        from tvmkern import cli

        def stalled():
            return [int(name[8:]) for name in os.listdir() if name.startswith("stalled-")]

        def press_at(count):
            while len(stalled()) < count:
                time.sleep(0.02)
            os.kill(0, signal.CTRL_C_EVENT)

        ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)  # a parent may have ignored it
        for count in (1, 2):
            threading.Thread(target=press_at, args=(count,), daemon=True).start()
        try:
            tk.saturating_add(np.int8([1]), 2)
        except KeyboardInterrupt:
            print("interrupted")
        print(cli.main(build), tk.saturating_add(np.uint8([255]), 2))
        while any(map(psutil.pid_exists, stalled())):
            time.sleep(0.02)

    lend(SATURATING_ADD, cpu, sandbox.cache)
    sandbox.audit(stall)
    sandbox.options["creationflags"] = subprocess.CREATE_NO_WINDOW
    build = ("build", "--target", "cpu", "--op", "sum", "--dtype", "bool", "-j", "1", "--out", "b")
    assert sandbox.call(main, *build) == "interrupted\n130 [255]"
    assert not (sandbox.folder / "b").exists()
