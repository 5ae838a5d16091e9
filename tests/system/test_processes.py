"""tvmkern leaves its process as it found it."""

import ctypes
import gc
import os
import signal
import sys
import threading
import time
import tracemalloc
import zlib

import numpy as np
import psutil
import pytest

import tvmkern as tk
from tvmkern.store.files import cache_folder

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's view of a process")


@on_linux
def test_importing_compiling_and_calling_change_nothing(sandbox):
    def main():
        def state():
            environ, variables = ctypes.POINTER(ctypes.c_char_p).in_dll(libc, "environ"), []
            while entry := environ[len(variables)]:
                variables.append(entry)
            with open("/proc/thread-self/status") as file:
                signals = [
                    line.split() for line in file if line.startswith(("SigB", "SigI", "SigC"))
                ]
            return (
                os.sched_getaffinity(0),
                sorted(variables),
                [(name, int(bits, 16) & 0x7FFFFFFF) for name, bits in signals],  # less libc's own
                [signal.getsignal(number) for number in signal.valid_signals()],
                ctypes.CDLL("libm.so.6").fegetround(),
                (np.float32([1e-38]) / 8 * 8).tobytes(),  # zero if subnormals are flushed
                np.geterr(),
                os.getcwd(),
            )

        libc = ctypes.CDLL(None)
        before = state()
        import tvmkern

        x = np.ones(1 << 24, np.uint8)
        assert tvmkern.saturating_add(x, x).min() == 2
        assert tvmkern.devices()
        assert state() == before, (before, state())
        heavy = {"tvm", "tvm_ffi", "torch", "cupy", "dask", "xarray", "scipy", "ml_dtypes"}
        assert not heavy & set(sys.modules)

    sandbox.env["TVMKERN_NUM_THREADS"] = "3"
    sandbox.call(main)


def test_import_starts_nothing_and_writes_nothing(sandbox):
    def main():
        assert tk.__version__
        assert not {"subprocess", "tvmkern.runtime.cpu", "tvmkern.runtime.cuda"} & set(sys.modules)
        assert threading.active_count() == 1

    sandbox.call(main)
    assert not sandbox.cache.exists()


@on_linux
def test_idle_threads_never_run(guest):
    def main():
        def activity():
            lines = []
            for thread in helpers:
                with open(f"/proc/self/task/{thread.native_id}/status") as file:
                    lines += [line for line in file if "ctxt_switches" in line or "State" in line]
            return lines

        assert tk.sum(np.ones(1 << 24, np.uint8)) == 1 << 24
        helpers = [thread for thread in threading.enumerate() if thread.name == "tvmkern"]
        assert len(helpers) == 2
        for _ in range(20):  # they may not have got as far as sleeping
            before = activity()
            time.sleep(0.3)
            if activity() == before and "".join(before).count("sleeping") == 2:
                return
        raise AssertionError(before)

    guest.call(main)


def test_sixteen_threads_share_one_pool(guest):
    def main():
        def work(value):
            x, rows = np.full(1 << 23, value, np.uint8), np.full((300, 999), value, np.float32)
            start.wait()
            for _ in range(5):
                assert tk.sum(x) == value << 23
                assert (tk.saturating_add(x, 245) == min(value + 245, 255)).all()
                rows[7, 5] = np.nan if value % 2 else value  # only odd threads may see the flag
                try:
                    assert (tk.moving_min(rows, 31) == value).all()
                except ValueError:
                    assert value % 2

        start = threading.Barrier(16)
        threads = [threading.Thread(target=work, args=(value,)) for value in range(16)]
        for action in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                action(thread)
        assert [thread.name for thread in threading.enumerate()].count("tvmkern") == 2

    guest.call(main)


def test_a_kernel_releases_the_gil(guest):
    def main():
        def watch():
            while not (out[0] and not out[-1]):
                time.sleep(0)
            seen.set()

        x, out, seen = np.ones(1 << 26, np.uint8), np.zeros(1 << 26, np.uint8), threading.Event()
        threading.Thread(target=watch, daemon=True).start()
        for _ in range(1000):  # the output is half written only while the kernel runs
            out[0] = out[-1] = 0
            tk.saturating_add(x, x, out=out)
            if seen.is_set():
                return
        raise AssertionError("no other thread ran during a kernel")

    guest.env["TVMKERN_NUM_THREADS"] = "1"
    guest.call(main)


@on_linux
@pytest.mark.parametrize("narrowed", ["before first use", "after first use"])
def test_one_allowed_cpu_means_no_helper(guest, narrowed):
    def main(narrowed):
        if narrowed == "after first use":
            tk.sum(np.ones(10, np.uint8))
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        assert tk.sum(np.ones(1 << 24, np.uint8)) == 1 << 24
        assert threading.active_count() == 1

    del guest.env["TVMKERN_NUM_THREADS"]
    guest.call(main, narrowed)


@on_linux
def test_helpers_follow_a_narrowed_mask(guest):
    def main():
        x, mask = np.ones(1 << 24, np.uint8), {max(os.sched_getaffinity(0))}
        tk.sum(x)
        os.sched_setaffinity(0, mask)
        for _ in range(1000):
            assert tk.sum(x) == 1 << 24
            if all(os.sched_getaffinity(each.native_id) == mask for each in threading.enumerate()):
                return
        raise AssertionError("a helper kept the old mask")

    guest.call(main)


@pytest.mark.parametrize("setting", ["0", "-1", "many"])
def test_a_bad_thread_count_is_named(guest, setting):
    guest.env["TVMKERN_NUM_THREADS"] = setting
    assert "TVMKERN_NUM_THREADS must be" in guest.refusal("info")


@pytest.mark.posix
def test_calls_work_where_no_thread_can_start(guest):
    def main():
        threading.stack_size(1 << 60)
        assert tk.sum(np.ones(1 << 24, np.uint8)) == 1 << 24
        assert threading.active_count() == 1

    guest.call(main)


@pytest.mark.posix
def test_signal_handlers_may_interrupt_calls_and_make_their_own(guest):
    def main():
        def handle(*_):
            nonlocal handled
            handled += 1
            assert tk.sum(twos) == 2 << 23
            if handled % 2:
                raise KeyboardInterrupt

        ones, twos, handled = np.ones(1 << 23, np.uint8), np.full(1 << 23, 2, np.uint8), 0
        tk.sum(ones)
        signal.signal(signal.SIGALRM, handle)
        for turn in range(1, 201):
            try:
                signal.setitimer(signal.ITIMER_REAL, turn * 1e-5)
                while handled < turn:
                    assert tk.sum(ones) == 1 << 23
            except KeyboardInterrupt:
                pass

    guest.call(main)


def test_exit_is_clean_with_calls_in_flight(guest):
    def main():
        def work():
            while True:
                tk.saturating_add(x, x)
                busy.set()

        class Last:
            def __del__(self):
                print(sys.is_finalizing(), tk.sum(x))

        x, busy = np.ones(1 << 24, np.uint8), threading.Event()
        gc.disable()  # so that this cycle is collected only as Python shuts down
        last = Last()
        last.cycle = last
        tk.sum(x)
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        busy.wait()

    for _ in range(3):
        assert guest.call(main) == f"True {1 << 24}"


@pytest.mark.posix
def test_100000_calls_leak_nothing(guest):
    def main():
        def usage(rounds):
            for _ in range(rounds):
                for _ in range(2):
                    tk.sum(x), tk.saturating_add(x, 1), tk.sum(resident), tk.moving_min(row, 5)
                tk.saturating_add(x, x, out=out), tk.sum(resident[::2])
            gc.collect()
            return process.memory_info().rss, sys.getallocatedblocks(), process.num_fds()

        x, out, row = np.ones(100, np.uint8), np.ones(100, np.uint8), np.ones(100, np.float32)
        resident, process = tk.asarray(x, "cpu"), psutil.Process()
        before = usage(500)
        growth = np.subtract(usage(10_000), before)
        assert (growth <= (1 << 20, 500, 0)).all(), growth

    guest.call(main)


@pytest.mark.full
def test_what_is_remembered_of_past_shapes_is_bounded(guest):
    def main():
        def blocks(lengths):
            for length in lengths:
                tk.saturating_add(x[:length], x[:length])
            gc.collect()
            return sys.getallocatedblocks()

        x = np.ones(20_000, np.uint8)
        start, full, later = blocks([1]), blocks(range(1000, 5000)), blocks(range(5000, 13_000))
        assert later - start < 1.5 * (full - start), (start, full, later)

    guest.call(main)


def test_a_call_keeps_no_reference_to_its_arrays(guest):
    def main():
        tracemalloc.start()
        for _ in range(3):
            x = np.ones(1 << 24, np.uint8)
            tk.saturating_add(x, x), tk.sum(x), tk.sum(tk.asarray(x, "cpu"))
        del x
        assert tracemalloc.get_traced_memory()[0] < 1 << 23

    guest.call(main)


@pytest.mark.full
def test_the_number_of_threads_changes_no_bit(sandbox):
    def main():
        x = np.random.default_rng(0).random(3_000_000, np.float32)
        results = [tk.cumsum(x), tk.cumsum(x.reshape(2, -1), 1, exclusive=True), tk.stats(x).std]
        results += [tk.cumsum(x, dtype=np.float64), tk.cumsum(x.reshape(-1, 3000), 0)]
        for shape, axis in (((-1, 1000), 1), ((-1, 50_000), 1), ((20_000, -1), 0)):
            results += [tk.rolling_ball_baseline(x.reshape(shape), 301, axis)]
        print([zlib.crc32(np.ascontiguousarray(each)) for each in results])

    sandbox.env["TVMKERN_CACHE"] = str(cache_folder())
    found = set()
    for sandbox.env["TVMKERN_NUM_THREADS"] in ("1", "2", "7"):
        found.add(sandbox.call(main))
    assert len(found) == 1
