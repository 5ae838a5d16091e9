"""Sharing a CUDA device with PyTorch and CuPy: their memory, their streams and DLPack."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tvmkern as tk
from tests import reference
from tests.system.sandbox import wait_until
from tests.vulkan_support import run
from tvmkern import cli
from tvmkern.runtime import devices

from . import data
from .harness import assert_matches, only_on, results
from .samples import SAMPLES, sample
from .test_array import Foreign

_BUSY_CYCLES = 100_000_000


@pytest.fixture
def torch(device):
    only_on(device, "cuda")
    torch = pytest.importorskip("torch")
    with torch.cuda.device(device.index):
        yield torch


@pytest.fixture
def cupy(device):
    only_on(device, "cuda")
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Device(device.index):
        yield cupy


@pytest.mark.parametrize("name", SAMPLES)
def test_a_cupy_array_gives_cupy_arrays(device, cupy, name):
    def read(found):
        assert (type(found), found.device.id) == (cupy.ndarray, device.index)
        return found.get()

    views = (lambda x: x, lambda x: x.swapaxes(0, 2), lambda x: x[::-1, ::2, 3:])
    for seed, view in product((0, 1), views):  # the second round may take cached plans
        x, args, kwargs = sample(name, seed)
        found = getattr(tk, name)(view(cupy.asarray(x)), *args, **kwargs)
        wanted = reference.expected(name, view(x), *args, **kwargs)
        for each, expectation in zip(results(found, read), wanted, strict=True):
            assert_matches(each, expectation)


def test_cupy_shares_memory_both_ways(cupy):
    x = cupy.asarray(np.uint8([1, 2, 255]))
    assert tk.saturating_add(x, 1, out=x) is x
    assert x.get().tolist() == [2, 3, 255]
    assert cupy.from_dlpack(tk.asarray(x)).data.ptr == x.data.ptr


def test_a_contiguous_tensor_is_not_copied(torch):
    x = torch.ones(1 << 24, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    assert tk.sum(x).item() == 1 << 24
    assert torch.cuda.max_memory_allocated() - before < 1 << 20


def test_any_dlpack_array_gives_a_tk_array(device, torch):
    x = data.noise((30, 40), "float32")
    tensor = torch.from_numpy(x).cuda()
    found = tk.max(Foreign(tensor.T), 1)
    assert (type(found), found.device) == (tk.Array, device)
    assert found.__dlpack_device__() == (2, device.index)
    assert_array_equal(found.numpy(), x.max(0))
    assert torch.from_dlpack(tk.asarray(Foreign(tensor))).data_ptr() == tensor.data_ptr()


def test_the_array_interface_shares_memory_both_ways(torch, cupy):
    x = cupy.arange(20, dtype=cupy.int16).reshape(4, 5)[:, 1::2]
    lent = SimpleNamespace(__cuda_array_interface__=x.__cuda_array_interface__)
    found = tk.max(lent, 1)
    assert cupy.asarray(found).get().tolist() == [3, 8, 13, 18]
    assert torch.as_tensor(found, device="cuda").data_ptr() == cupy.asarray(found).data.ptr
    tk.saturating_add(lent, 1, out=lent)
    assert x[0].get().tolist() == [2, 4]


def late_ones(torch, x):
    """Fill `x` on the current stream, so late that a kernel on any other would still see zeros."""
    torch.cuda._sleep(_BUSY_CYCLES)
    x.fill_(1)


@pytest.fixture
def zeros(torch):
    """Loading a module waits for every stream, so those that the tests use are loaded here."""
    x = torch.ones(1 << 20, device="cuda")
    torch.cuda._sleep(1)
    assert tk.sum(x).item() == 1 << 20
    x.fill_(0)
    torch.cuda.synchronize()
    return x


@pytest.mark.parametrize("wrap", [lambda x: x, tk.asarray, Foreign], ids=["tensor", "tk", "dlpack"])
def test_kernels_run_on_the_current_stream_of_pytorch(torch, zeros, wrap):
    with torch.cuda.stream(torch.cuda.Stream()):
        late_ones(torch, zeros)
        assert [float(tk.sum(wrap(zeros))) for _ in range(2)] == [1 << 20] * 2


def test_kernels_run_on_the_current_stream_of_cupy(torch, cupy, zeros):
    x, stream = cupy.from_dlpack(zeros), cupy.cuda.Stream(non_blocking=True)
    with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
        late_ones(torch, zeros)
    with stream:
        assert tk.sum(x).get() == 1 << 20
    stream.synchronize()


@pytest.mark.parametrize("consumer", ["numpy", "operation", "dlpack"])
def test_a_result_is_ready_on_any_other_stream(torch, zeros, consumer):
    with torch.cuda.stream(torch.cuda.Stream()):
        x = tk.asarray(zeros)
        total = tk.sum(x)
        late_ones(torch, zeros)
        tk.sum(x, out=total)
    read = {"numpy": tk.Array.numpy, "operation": tk.sum, "dlpack": torch.from_dlpack}[consumer]
    with torch.cuda.stream(torch.cuda.Stream()):
        assert float(read(total)) == 1 << 20


def test_a_borrowed_input_lives_until_it_has_been_read(torch, zeros):
    """The tensor's memory is reused in the order of a stream that the kernel is not on."""
    for wrap in (tk.asarray, Foreign):
        x = wrap(torch.ones_like(zeros))
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            tk.sum(x)
            torch.cuda._sleep(_BUSY_CYCLES)
            total = tk.sum(x)
        del x
        reused = [torch.zeros_like(zeros) for _ in range(4)]
        assert float(total) == 1 << 20
        del reused


def test_a_borrowed_input_is_let_go_afterwards(device, torch, zeros):
    gc.collect()  # earlier tests' inputs must be let go before the count is taken
    background, is_idle = devices.resolve(device)._background, threading.Event()
    assert background.start()
    background.submit(is_idle.set)
    wait_until(is_idle.is_set)
    before = torch.cuda.memory_allocated()
    assert float(tk.sum(Foreign(torch.ones_like(zeros)))) == 1 << 20
    wait_until(lambda: torch.cuda.memory_allocated() == before)


def test_jax_may_go_on_working(device, monkeypatch):
    only_on(device, "cuda")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp = pytest.importorskip("jax.numpy")
    x = data.walk((2000, 9000), "float32")
    wanted, resident = tk.opening(2 * x, 3001, device=device), jnp.asarray(x)
    for _ in range(5):
        found = []
        for _ in range(8):
            found.append(tk.opening(resident * 2, 3001, nan_policy="propagate"))
            (resident * -3).block_until_ready()
        assert all(np.array_equal(each.numpy(), wanted) for each in found)


def test_each_thread_has_its_own_per_thread_stream(cupy):
    """A whole reduction keeps its parts in scratch memory between two launches."""

    def work(value):
        with cupy.cuda.Stream.ptds:
            x = cupy.full(1 << 22, value, cupy.uint8)
            return {int(total) for total in [tk.sum(x) for _ in range(300)]}

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [{value << 22} for value in range(8)]


def test_ptx_runs_where_the_machine_code_does_not(device, tmp_path):
    only_on(device, "cuda")
    options = ["--op", "sum", "--dtype", "float32", "--out", str(tmp_path)]
    assert not cli.main(["build", "--target", "cuda:sm_75", *options])
    script = f"print(tk.sum(np.ones(99_999, np.float32), device='{device}'))"
    assert run(script, TVMKERN_BUNDLE=str(tmp_path), TVMKERN_NO_COMPILE="1") == "99999.0\n"


def test_operands_on_the_host_and_the_device_do_not_mix(torch):
    x = torch.ones(4, dtype=torch.uint8)
    for mixed in (
        lambda: tk.saturating_add(x.cuda(), x),
        lambda: tk.sum(x.cuda(), device="cpu"),
        lambda: tk.saturating_add(x.cuda(), 1, out=x),
    ):
        with pytest.raises(tk.DeviceError, match="cuda"):
            mixed()


def test_running_out_of_memory_spoils_nothing(torch, cupy):
    """Each result would take 16 TiB."""
    one = torch.ones(1, dtype=torch.uint8, device="cuda")
    huge = one.expand(1 << 44)
    for x in (huge, tk.asarray(huge), cupy.broadcast_to(cupy.from_dlpack(one), (1 << 44,))):
        with pytest.raises(MemoryError):
            tk.saturating_add(x, 1)
        assert int(tk.saturating_add(x[:3], 1)[2]) == 2
