"""Sharing a CUDA device with PyTorch and CuPy: their memory, their streams and DLPack."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tvmkern as tk
from tests import reference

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
    for seed, view in product((0, 1), views):  # the second round may take shortcuts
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
