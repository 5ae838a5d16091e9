"""Fork, spawn, and the life of the compiler process."""

import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings

import numpy as np
import psutil
import pytest

import tvmkern as tk

from . import programs
from .sandbox import ADD, finish, wait_until


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_children_work_while_the_parent_is_busy(guest, method):
    def main(method):
        def work():
            while True:
                tk.sum(x)

        warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, on fork with threads
        x = np.ones(1 << 23, np.uint8)
        tk.sum(x)
        threading.Thread(target=work, daemon=True).start()
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert pool.map(tk.sum, [x, x, x]) == [1 << 23] * 3

    guest.call(main, method)


@pytest.mark.posix
def test_a_gpu_is_refused_in_a_forked_child(sandbox, device):
    def main(name):
        warnings.simplefilter("ignore", DeprecationWarning)
        x = tk.asarray(np.uint8([1, 2]), name)
        if os.fork():
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
            assert x.numpy().tolist() == [1, 2]
            return
        for use in (x.numpy, lambda: tk.sum(x), lambda: tk.asarray([1], name)):
            try:
                use()
            except tk.DeviceError as error:
                print(error)
        sys.exit(7)

    if device.kind == "cpu":
        pytest.skip("the CPU works in a forked child")
    assert sandbox.call(main, str(device)).count("'spawn'") == 3


@pytest.mark.posix
def test_sixteen_threads_that_miss_share_one_compiler(sandbox):
    def main():
        def work(dtype):
            start.wait()
            results.append(tk.saturating_add(np.array([1], dtype), 2).tolist())

        start, results = threading.Barrier(16), []
        threads = [threading.Thread(target=work, args=(t,)) for t in ["uint8", "int8"] * 8]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert results == [[3]] * 16
        (compiler,) = psutil.Process().children(recursive=True)
        print(compiler.pid)

    assert not psutil.pid_exists(int(sandbox.call(main)))


@pytest.mark.full
@pytest.mark.posix
def test_a_forked_child_leaves_its_parents_compiler_alone(sandbox):
    def main():
        def add(dtype):
            assert tk.saturating_add(np.array([1], dtype), 2).tolist() == [3]

        warnings.simplefilter("ignore", DeprecationWarning)
        add("uint8")
        compilers = psutil.Process().children()
        if not (child := os.fork()):
            add("int8")
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        add("uint16")
        assert psutil.Process().children() == compilers

        compilers[0].kill()  # and one that dies between two requests is replaced
        while compilers[0].status() != psutil.STATUS_ZOMBIE or compilers[0].num_threads() > 1:
            time.sleep(0.01)
        add("int16")

    sandbox.call(main)


def _stall_once(event, arguments):
    if event == "import" and arguments[0] == "tvm" and not os.path.exists("stalled"):
        os.symlink(str(os.getpid()), "pid")
        os.mkdir("stalled")
        time.sleep(600)


def _stalled_compiler(sandbox):
    wait_until((sandbox.folder / "stalled").exists)
    return psutil.Process(int(os.readlink(sandbox.folder / "pid")))


@pytest.mark.posix
def test_ctrl_c_ends_the_compiler_and_the_next_call_works(sandbox):
    def main():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            tk.saturating_add(np.int8([1]), 2)
        except KeyboardInterrupt:
            assert not psutil.Process().children()
            print(tk.saturating_add(np.uint8([255]), 2))

    sandbox.audit(_stall_once)
    process = sandbox.begin(main)
    _stalled_compiler(sandbox)
    process.send_signal(signal.SIGINT)
    assert finish(process).stdout == "[255]\n"


@pytest.mark.posix
def test_ctrl_c_ends_a_build_quietly(sandbox):
    def main(*arguments):
        from tvmkern import cli

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it
        sys.exit(cli.main(arguments))

    sandbox.audit(_stall_once)
    process = sandbox.begin(main, "build", "--target", "cpu", *ADD, "-j", "1", "--out", "bundle")
    compiler = _stalled_compiler(sandbox)
    process.send_signal(signal.SIGINT)
    assert not finish(process, status=130).stderr
    assert not compiler.is_running()
    assert not (sandbox.folder / "bundle").exists()


@pytest.mark.posix
def test_the_compiler_does_not_outlive_a_killed_parent(sandbox):
    def main():
        tk.saturating_add(np.uint8([1]), 2)
        print(psutil.Process().children()[0].pid, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)

    def has_ended():
        try:
            return psutil.Process(compiler).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    compiler = int(finish(sandbox.begin(main), status=-signal.SIGKILL).stdout)
    wait_until(has_ended)


def test_a_crash_of_the_compiler_is_one_line(sandbox):
    def crash(event, arguments):
        if event == "import" and arguments[0] == "tvm":
            os.write(2, b"a long\nstory\nout of luck\n")
            os._exit(7)

    sandbox.audit(crash)
    (line,) = sandbox.call(programs.fail_to_add).splitlines()
    assert line.startswith("KernelNotBuiltError: cannot build saturating_add.uint8.uint8")
    assert "status 7 (out of luck)" in line


@pytest.mark.posix
def test_a_signal_handler_may_compile_during_a_compilation(sandbox):
    def main():
        signal.signal(signal.SIGUSR1, lambda *_: print(tk.saturating_add(np.uint8([255]), 2)))
        print(tk.saturating_add(np.int8([1]), 2))

    def interrupt_once(event, arguments):
        if event == "import" and arguments[0] == "tvm" and not os.path.exists("sent"):
            os.mkdir("sent")
            os.kill(os.getppid(), signal.SIGUSR1)

    sandbox.audit(interrupt_once)
    assert sandbox.call(main) == "[255]\n[3]"


@pytest.mark.posix
def test_a_terminal_is_told_of_a_long_compilation(sandbox):
    def main():
        reader, terminal = os.openpty()
        os.dup2(terminal, 2)
        for _ in range(2):
            tk.saturating_add(np.uint8([1]), 2)
        os.write(2, b"end\n")
        said = b""
        while b"end" not in said:
            said += os.read(reader, 1000)
        print(said.decode())

    def dawdle(event, arguments):
        if event == "import" and arguments[0] == "tvm":
            time.sleep(1.1)

    sandbox.audit(dawdle)
    notice, _ = sandbox.call(main).splitlines()
    assert notice.startswith("tvmkern: compiling saturating_add.uint8.uint8 for cpu:")
